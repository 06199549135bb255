"""A sparse array as one value, though a jaxpr holds its data and indices apart.

From the operation that takes both, the data is followed back to where the indices come from. The wires on that way
stand for the whole array, and those of the indices go.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...model import Node
from ..draft import Draft, DraftBox, Wire
from .spelling import apply

Shape = tuple[int | str, ...]
#: These give new data for the indices in these operands.
SAMPLERS = {"bcoo_dot_general_sampled": (2,), "bcoo_extract": (0,), "bcsr_extract": (0, 1)}


class SparseArray(NamedTuple):
    form: str
    shape: Shape
    nse: int | str

    def __str__(self) -> str:
        return f"{self.form} {'×'.join(map(str, self.shape))}, nse={self.nse}"


def known_arrays(draft: Draft) -> dict[tuple[Node, int], SparseArray]:
    """The arrays met so far, by the node and result that are their indices."""
    return draft.memo.setdefault(known_arrays, {})


def join(data: Wire, indices: Sequence[Wire], array: SparseArray) -> None:
    """Let the data's wire stand for the indices too. Where that cannot be, it at least says what they make."""
    known_arrays(data.target.draft)[indices[0].value, indices[0].result] = array
    way = way_back(data, indices)
    for wire in way:
        _through_transposition(wire, indices[0])
    if not (
        way or _as_sum(data, indices, array) or _as_constant(data, indices) or _meet_earlier(data, indices)
    ):
        data.marks += (str(array),)
        for wire in indices:
            wire.classes += ("index",)
        return
    for wire in indices:
        _drop(wire, data)
    for wire in way or [data]:
        _describe(wire, array, 1 + len(indices))


def _drop(wire: Wire, heir: Wire) -> None:
    heir.members += wire.members
    wire.detach()
    wire.target.inputs.remove(wire)


def _describe(wire: Wire, array: SparseArray, buffers: int) -> None:
    """Write the array's shape in the box that gives it, if that gives nothing else, and otherwise on the wire."""
    source = wire.source
    if source is None or "whole" in wire.classes:
        return
    wire.classes += ("whole",)
    marks = _riders(wire)
    if "record" in source.classes:
        alone = len(source.members) == buffers
    elif source.bodies:
        alone = False
    else:
        alone = _is_sparse_primitive(source) or source.node.kind == "constant" or len(source.uses) == 1
    if alone and all(mark.startswith("!") for mark in marks):
        source.detail, wire.marks = str(array), marks
    else:
        wire.marks = tuple(filter(None, (_path(wire), *marks, str(array))))


def _path(wire: Wire) -> str:
    """The keys that pick the array from its record. The last one on the wire picks a buffer of the array."""
    return wire.marks[0].rpartition("[")[0] if "field" in wire.classes else ""


def _riders(wire: Wire) -> tuple[str, ...]:
    """A wire's marks, without the one that picks its value from a record or from several results."""
    one_of_many = len(wire.value.types) > 1 and wire.marks[:1] == (f"[{wire.result}]",)
    return wire.marks[1:] if one_of_many or "field" in wire.classes else wire.marks


def way_back(data: Wire, indices: Sequence[Wire]) -> list[Wire]:
    """The wires on which elementwise operations brought the data here from where it had these indices."""
    if any(wire.source is None or _riders(wire) for wire in indices):
        return []
    behind, way, passed = [data], [], set()
    for wire in behind:
        maker = wire.source
        if all(_belong_together(wire, other) for other in indices):
            way.append(wire)
        elif maker is not None and maker.term is not None and maker not in passed:
            passed.add(maker)
            behind += maker.inputs
    # Forward again, which leaves out the dense operands.
    visited = set(behind)
    for wire in way:
        if wire.target in passed:
            passed.remove(wire.target)
            way += [use for use in wire.target.uses if use in visited]
    return way


def _belong_together(data: Wire, indices: Wire) -> bool:
    maker = data.source
    if maker is None:
        return False
    if data.value is indices.value:
        return 0 < indices.result - data.result < 3
    if maker is indices.source:
        return data.value.name.rpartition("[")[0] == indices.value.name.rpartition("[")[0]
    if maker.op in SAMPLERS:
        return any((wire.value, wire.result) == (indices.value, indices.result) for wire in maker.inputs)
    return _passes_by(data, indices.source)


def _passes_by(data: Wire, box: DraftBox | None) -> bool:
    """``sparsify`` takes only the indices from a transposition, and goes on with the data that went into it."""
    if box is None or box.op != "bcoo_transpose" or not _precedes(box, data.target):
        return False
    return box.node.inputs[0].id in (data.value.id, *data.members)


def _through_transposition(data: Wire, indices: Wire) -> None:
    box = indices.source
    if box is not None and data.source is not box and _passes_by(data, box):
        drawn = {mark for wire in box.inputs for mark in wire.marks}
        _reroute(data, indices, tuple(mark for mark in _riders(data) if mark not in drawn))


def _reroute(data: Wire, like: Wire, marks: tuple[str, ...]) -> None:
    data.attach(like.source)
    data.value, data.result, data.marks = like.value, 0, marks
    stale = ("field",) if marks else ("field", "narrowing")
    data.classes = tuple(name for name in data.classes if name not in stale)


def _as_sum(data: Wire, indices: Sequence[Wire], array: SparseArray) -> bool:
    """``m + n``, where the stored elements of two arrays are put end to end."""
    first, second = data.source, indices[0].source
    if array.form != "BCOO" or first is None or second is None or not _precedes(second, first):
        return False
    axis = len(second.type.shape or ()) - 2
    for box in (first, second):
        if (box.label, len(box.inputs), box.attrs.get("dimension")) != ("concatenate", 2, axis):
            return False
    if first.only_user is None or second.only_user is None:
        return False
    terms = list(zip(first.inputs, second.inputs))
    first.absorb(second)
    first.label, first.category = apply("+", *(term for term, _ in terms)), "elementwise"
    for slot, (term, its_indices) in enumerate(terms):
        join(term, [its_indices], array._replace(nse=(second.operand_type(slot).shape or ())[axis]))
    return True


def _as_constant(data: Wire, indices: Sequence[Wire]) -> bool:
    """One box for the buffers of an array that the function closes over."""
    first, *rest = boxes = [wire.source for wire in (data, *indices)]
    if first is None or any(_riders(wire) for wire in indices):
        return False
    if not all(box and box.node.kind == "constant" and box.body is first.body for box in boxes):
        return False
    first.absorb(*(box for box in rest if box and box is not first))
    return True


def _meet_earlier(data: Wire, indices: Sequence[Wire]) -> bool:
    """Where data and indices are computed apart, as for a slice, they meet in the box that comes last."""
    wires = [data, *indices]
    for last in wires:
        box, others = last.source, [wire for wire in wires if wire.source is not last.source]
        if box is None or box.node.kind != "op" or box.bodies or _is_sparse_primitive(box):
            continue
        if all(wire.source is not None and _precedes(wire.source, box) for wire in others):
            for wire in others:
                copy = wire.copy_to(box)
                if wire is not data:
                    copy.classes += ("index",)
            if last is not data:
                _reroute(data, last, _riders(last))
            return True
    return False


def _is_sparse_primitive(box: DraftBox) -> bool:
    return box.op.startswith(("bcoo_", "bcsr_"))


def _precedes(box: DraftBox, other: DraftBox) -> bool:
    """Whether a wire from the one to the other surely closes no cycle."""
    if box.body is other.body:
        return box.position < other.position
    return box.body.owner is None and box.node.kind != "op"
