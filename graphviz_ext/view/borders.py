"""Leads the wires of a call on to the inputs and outputs of its sub-programs."""

from collections import defaultdict

from ..model.paths import short_path, split_path
from .draft import Draft, DraftBox, Wire


def connect(draft: Draft) -> None:
    """After this, a box with sub-programs keeps only the wires that are bound to nothing inside."""
    for box in draft.boxes:
        if box.alive and box.bodies:
            _operands(box)
            _results(box)
            _carries(box)


def _operands(box: DraftBox) -> None:
    receivers = defaultdict(list)
    for body in box.bodies:
        for input, slot in zip(body.inputs, body.call.operands if body.call else ()):
            if input.current.alive:
                receivers[slot].append(
                    (input.current, short_path(split_path(box.draft.path_of(input.node))[1]))
                )
    bound = [wire for wire in box.inputs if wire.slot in receivers]
    box.inputs = [wire for wire in box.inputs if wire.slot not in receivers]
    for wire in bound:
        for input, key in receivers[wire.slot]:
            wire.copy_to(input).operand = key if len(input.members) > 1 else wire.operand
        wire.detach()


def _results(box: DraftBox) -> None:
    givers = defaultdict(list)
    for body in box.bodies:
        for output, result in zip(body.outputs, body.call.results if body.call else ()):
            if output.current.alive:
                givers[result].append(output.current)
    for use in list(box.uses):
        if use.kind == "data" and use.value is box.node and use.result in givers:
            first, *others = givers[use.result]
            use.attach(first)
            for output in others:
                use.copy_to(use.target).attach(output)


def _carries(box: DraftBox) -> None:
    for body in box.bodies:
        carries = body.call.carries if body.call else ()
        pairs = {(body.outputs[out].current, body.inputs[back].current): None for out, back in carries}
        for output, input in pairs:
            if output.alive and input.alive:
                input.inputs.append(Wire(None, input, -1, output.node, kind="loop").attach(output))
