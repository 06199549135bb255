"""Subscripts, put together again from slices, gathers, scatters and their index arithmetic."""

import re
from collections.abc import Sequence
from itertools import accumulate

from ...model.paths import leaf_name
from ..draft import DraftBox, Formula, Wire
from .spelling import constant_text, index_text, slice_text

_UPDATES = {
    "scatter": "set",
    "scatter-add": "add",
    "scatter-sub": "subtract",
    "scatter-mul": "multiply",
    "scatter-min": "min",
    "scatter-max": "max",
}
SCATTERS = (*_UPDATES, *(op.replace("-", "_") for op in _UPDATES))


def static_slice(box: DraftBox) -> None:
    starts, stops = box.attrs["start_indices"], box.attrs["limit_indices"]
    shape = box.operand_type().shape or ()
    steps = box.attrs["strides"] or (1,) * len(starts)
    dropped = _take_squeeze(box)
    axes = [
        str(start) if axis in dropped else slice_text(start, stop, step, size)
        for axis, (start, stop, step, size) in enumerate(zip(starts, stops, steps, shape))
    ]
    draw_subscript(box, index_text(axes), dropped)


def split(box: DraftBox) -> None:
    """Each piece of a split or unstacked array is a subscript."""
    axis, shape = box.attrs["axis"], box.operand_type().shape or ()
    if box.op == "unstack":
        box.to_edge(lambda result: index_text([":"] * axis + [str(result)]))
    elif len(box.node.types) == 1:
        box.to_edge("")
    elif all(isinstance(size, int) for size in box.attrs["sizes"]):
        cuts = [0, *accumulate(box.attrs["sizes"])]
        box.to_edge(lambda k: index_text([":"] * axis + [slice_text(cuts[k], cuts[k + 1], 1, shape[axis])]))


def reverse(box: DraftBox) -> None:
    axes = range(len(box.type.shape or ()))
    draw_subscript(box, index_text(["::-1" if axis in box.attrs["dimensions"] else ":" for axis in axes]), ())


def dynamic_slice(box: DraftBox) -> None:
    shape = box.operand_type().shape or ()
    if len(box.node.inputs) != 1 + len(shape):
        return
    starts = index_names(box, range(1, 1 + len(shape)))
    dropped = _take_squeeze(box)
    sizes = box.attrs["slice_sizes"]
    axes = [
        start if k in dropped else window_text(start, sizes[k], shape[k]) for k, start in enumerate(starts)
    ]
    draw_subscript(box, index_text(axes), dropped)


def dynamic_update(box: DraftBox) -> None:
    shape, sizes = box.type.shape or (), box.operand_type(1).shape or ()
    if len(box.node.inputs) == 2 + len(shape):
        starts = index_names(box, range(2, 2 + len(shape)))
        draw_update(box, index_text(list(map(window_text, starts, sizes, shape))), "set", 1)


def gather(box: DraftBox) -> None:
    """A gather that takes whole slices at some indices, as ``x[i]`` and ``x[:, i]`` do."""
    attrs, shape = box.attrs, box.operand_type().shape or ()
    indexed = attrs["start_index_map"]
    whole = all(size == shape[axis] for axis, size in enumerate(attrs["slice_sizes"]) if axis not in indexed)
    simple = whole and indexed == attrs["collapsed_slice_dims"] and not attrs.get("operand_batching_dims")
    if simple and (text := _index_arrays(box, indexed, len(shape))):
        draw_subscript(box, text, ())


def scatter(box: DraftBox) -> None:
    """``x.at[i].set(y)``"""
    attrs, shape, update = box.attrs, box.type.shape or (), box.operand_type(2).shape or ()
    indexed = attrs["scatter_dims_to_operand_dims"]
    if attrs.get("operand_batching_dims") or (box.op == "scatter" and box.bodies):
        return
    kept = [axis for axis in range(len(shape)) if axis not in attrs["inserted_window_dims"]]
    windows = {axis: update[dim] for axis, dim in zip(kept, attrs["update_window_dims"])}
    if text := _index_arrays(box, indexed, len(shape), windows):
        box.collapse()
        draw_update(box, text, _UPDATES[box.op.replace("_", "-")], 2)


def ref_access(box: DraftBox) -> None:
    """A read as ``[i]`` on the edge, unless its order matters; a write as ``ref[i] = value``."""
    first = 1 if box.op == "get" else 2
    ref, value = box.operand(0), box.operand(1)
    if "index" not in box.attrs or ref is None:
        return
    names = index_names(box, range(first, len(box.node.inputs)))
    text = re.sub(r"\{(\d+)\}", lambda match: names[int(match[1])], box.attrs["index"]) or "[...]"
    if box.op == "get":
        if not box.to_edge(text):
            box.label = Formula((ref, text))
    elif value is not None:
        box.label = Formula((ref, text, " = " if box.op == "swap" else " += ", value))


def dma(box: DraftBox) -> None:
    """``dma_start src[i] → dst[j]``, and the semaphores that it signals."""
    if len(refs := box.attrs.get("refs", ())) < 2:
        return
    wires = {wire.slot: wire for wire in box.inputs}

    def spell(ref: str) -> Formula:
        pieces = re.split(r"\{(\d+)\}", ref)
        return Formula(
            tuple(wires.get(int(piece), "?") if k % 2 else piece for k, piece in enumerate(pieces))
        )

    box.label = Formula((f"{box.op} ", spell(refs[0]), " → ", spell(refs[1])))


def draw_subscript(box: DraftBox, text: str, dropped: Sequence[int]) -> None:
    if not box.to_edge(text) and (array := box.operand()):
        box.label = Formula((array, text))
        if dropped:
            box.detail = box.draft.graph[box.members[-1]].types[0]


def draw_update(box: DraftBox, text: str, method: str, slot: int) -> None:
    array, value = box.operand(0), box.operand(slot)
    if array and value:
        box.label = Formula((array, f".at{text}.{method}(", value, ")"))


def window_text(start: str, size: int | str, whole: int | str) -> str:
    if size == whole:
        return ":"
    if start.isdecimal() and isinstance(size, int) and isinstance(whole, int):
        first = min(int(start), whole - size)  # A window that sticks out is moved back in.
        return slice_text(first, first + size, 1, whole)
    return f"{start}:{start}+{size}"


def _take_squeeze(box: DraftBox) -> tuple[int, ...]:
    """Absorb the squeeze that turns a slice into an index, and give the axes that it drops."""
    user = box.only_user
    if user is None or user.op != "squeeze" or user.body is not box.body or len(user.members) > 1:
        return ()
    box.absorb(user)
    return user.attrs["dimensions"]


def _index_arrays(
    box: DraftBox, indexed: Sequence[int], rank: int, windows: dict[int, int | str] | None = None
) -> str | None:
    """The subscript for the index operand of a gather or scatter, which stacks one array for each axis."""
    stacked = box.operand(1)
    if stacked is None:
        return None
    joiner = stacked.source
    if len(indexed) == 1:
        wires = [stacked]
    elif joiner and joiner.op == "concatenate" and joiner.only_user and len(joiner.inputs) == len(indexed):
        if joiner.body is not box.body or joiner.attrs["dimension"] != len(joiner.type.shape or ()) - 1:
            return None
        wires = list(joiner.inputs)
        box.absorb(joiner)
    else:
        return None
    names = dict(zip(indexed, _name_indices(wires)))
    shape = box.operand_type().shape or ()
    for axis, size in (windows or {}).items():
        names[axis] = window_text(names.get(axis, "0"), size, shape[axis])
    return index_text([names.get(axis, ":") for axis in range(rank)])


def index_names(box: DraftBox, slots: range) -> list[str]:
    return _name_indices([wire for slot in slots if (wire := box.operand(slot))])


def _name_indices(wires: Sequence[Wire]) -> list[str]:
    letters = iter("ijklmnopqrstuvwxyzabcdefgh" * (len(wires) // 26 + 1))
    names = []
    for wire in wires:
        _strip(wire)
        if wire.source is not None:
            named = wire.value.kind == "input" and wire.value.name and not wire.marks
            wire.operand = leaf_name(wire.value.name) if named else next(letters)
        names.append(wire.operand or re.sub(r"^\[(-?\d+)\]$", r"\1", wire.constant) + "".join(wire.marks))
    return names


def _strip(wire: Wire) -> None:
    """Fold into a wire the casts, reshapes and wrapping of negative indices that made its value an index."""
    while (box := wire.source) is not None and box.body is wire.target.body:
        # What a subscript computed for itself may also be used by its derivative.
        if len(box.uses) > 1 and box.node.api != "getitem":
            return
        if box.node.kind == "constant" and (text := constant_text(box.node)) is not None:
            done = box.to_constant(text)
        elif box.op in ("convert_element_type", "broadcast_in_dim", "reshape"):
            before = box.operand_type()
            same = before.size == box.type.size and (before.dtype or "f")[0] in "iu"
            done = same and box.to_edge("")
        else:
            done = box.op == "select_n" and _take_wrapping(box) and box.to_edge("", slot=1)
        if not done:
            return


def _take_wrapping(select: DraftBox) -> bool:
    """Absorb the rest of ``where(i < 0, i + n, i)``."""
    if [wire.slot for wire in select.inputs] != [0, 1, 2]:
        return False
    test, index, wrapped = select.inputs[0].source, select.inputs[1], select.inputs[2].source
    if not (test and wrapped and (test.op, wrapped.op) == ("lt", "add")):
        return False
    if any(box.only_user is not select or len(box.inputs) != 2 for box in (test, wrapped)):
        return False
    for wire in (*test.inputs, *wrapped.inputs, index):
        if wire.source is not None and wire.source.op in ("literal", "convert_element_type"):
            _strip(wire)
    return absorb_wrapping(select, test, wrapped, index)


def absorb_wrapping(select: DraftBox, test: DraftBox, wrapped: DraftBox, index: Wire) -> bool:
    """Absorb a select's comparison and addition, if they are ``i < 0`` and ``i + n`` of its own index."""
    copies = test.inputs[0], wrapped.inputs[0]
    same = all(
        (copy.source, copy.constant, copy.marks) == (index.source, index.constant, index.marks)
        for copy in copies
    )
    if not same or test.inputs[1].constant != "0" or wrapped.inputs[1].source is not None:
        return False
    select.absorb(test, wrapped)
    for copy in copies:
        copy.detach()
    return True
