"""A sparse array as one value, though a jaxpr holds its data and indices apart."""

from ..draft import DraftBox, Formula, Wire
from .common import dot
from .spelling import apply

# For each primitive: the operands that are one sparse array, and the parameter that has its shape.
_ARRAYS: dict[str, list[tuple[tuple[int, ...], str]]] = {
    "bcoo_dot_general": [((0, 1), "lhs_spinfo")],
    "bcsr_dot_general": [((0, 1, 2), "lhs_spinfo")],
    "bcoo_spdot_general": [((0, 1), "lhs_spinfo"), ((2, 3), "rhs_spinfo")],
    "bcoo_todense": [((0, 1), "spinfo")],
    "bcsr_todense": [((0, 1, 2), "spinfo")],
    "bcoo_transpose": [((0, 1), "spinfo")],
    "bcoo_sum_duplicates": [((0, 1), "spinfo")],
    "bcoo_sort_indices": [((0, 1), "spinfo")],
}
OPS = (*_ARRAYS, "bcoo_fromdense", "bcsr_fromdense")


def sparse(box: DraftBox) -> None:
    """``BCOO 16×16, nse=20`` on one edge. Follows the rule that gathers the leaves of an argument."""
    form = box.op[:4].upper()
    if box.op.endswith("fromdense"):
        box.label, box.detail = (
            f"{form}.fromdense",
            _describe(form, box.operand_type().shape or (), box.attrs["nse"]),
        )
        return
    shapes = []
    for slots, key in _ARRAYS[box.op]:
        shape, indices = box.attrs[key][0], box.operand_type(slots[1]).shape or ()
        shapes.append(shape)
        wires = [wire for slot in slots if (wire := box.operand(slot))]
        _join(wires, _describe(form, shape, indices[-2 if form == "BCOO" else -1]))
    left, right = box.operand(0), box.operand(len(_ARRAYS[box.op][0][0]))
    if "dot" in box.op:
        ranks = len(shapes[0]), len(shapes[1] if len(shapes) > 1 else box.operand_type(-1).shape or ())
        contracting, batch = box.attrs["dimension_numbers"]
        dot(box, contracting, batch, (left, right), ranks)
    elif left is not None:
        name = box.op[5:]
        box.label = apply(name, left) if name != "transpose" else Formula((left, ".T"))


def _describe(form: str, shape: tuple[object, ...], stored: object) -> str:
    return f"{form} {'×'.join(map(str, shape))}, nse={stored}"


def _join(wires: list[Wire], text: str) -> None:
    data, *indices = wires
    source = data.source
    whole = source is not None and all(wire.source is source and len(wire.marks) <= 1 for wire in wires)
    if not (source and whole):
        data.marks += (text,)
        for wire in indices:
            wire.classes += ("index",)
        return
    # The last key of the path picks a buffer of the array; what comes before picks the array.
    path = data.marks[0].rpartition("[")[0] if data.marks and "field" in data.classes else ""
    alone = "record" in source.classes and len(source.members) == len(wires)
    if alone or source.op in OPS:
        source.detail = text
    data.marks = () if alone or source.op in OPS else tuple(filter(None, (path, text)))
    data.classes += ("whole",)
    for wire in indices:
        data.members += wire.members
        wire.detach()
        wire.target.inputs.remove(wire)
