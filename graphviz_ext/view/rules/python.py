"""Cosmetic rules for Python source. Each draws a construct the way that it is written."""

from ..draft import DraftBox, Formula, Term, Wire
from . import common
from .rule import table
from .spelling import apply

_ARITHMETIC = "add sub mul truediv pow lshift rshift or_ xor and_ neg invert eq ne lt le gt ge".split()
_OTHER_OPERATORS = "matmul floordiv mod pos not and or is is_not in not_in".split()
_BRACKETS = {"tuple": "(...)", "list": "[...]", "set": "{...}", "dict": "{...}"}
_HEADINGS = {
    "if": "if {test}",
    "match": "match {test}",
    "for": "for {test}",
    "while": "while {test}",
    "comprehension": "[… for {target}]",
    "lambda": "lambda",
    "first_return": "whichever returns first",
}


def _operands(box: DraftBox) -> list[str | Wire]:
    """Each operand as the source names it, or else its wire."""
    wires = [wire for wire in box.inputs if wire.slot >= 0]
    return [text or wire for text, wire in zip(box.attrs["operands"], wires)]


def _joined(parts: list[tuple[str | Wire, ...]], between: str) -> list[str | Wire]:
    return [piece for part in parts for piece in (between, *part)][1:]


def statement(box: DraftBox) -> None:
    """A block's heading, or the text of what is not modelled. Under any operation stands its variable."""
    box.detail = box.node.name if box.node.kind == "op" and box.op != "def" else ""
    if box.op in _HEADINGS:
        box.label, box.category = " ".join(_HEADINGS[box.op].format(**box.attrs).split()), "control"
    elif box.op == "def":
        box.label, box.category = f"def {box.node.name}", "control"
    elif box.op == "opaque":
        first, *rest = box.attrs["text"].splitlines()
        box.label = first + (" …" if rest else "")
    elif box.op in ("setitem", "setattr") and (value := box.operand(1)):
        box.label, box.category = Formula((f"{box.attrs['index']} = ", value)), "movement"


def subscript(box: DraftBox) -> None:
    """``[i]`` or ``.w`` on the edge; after a constant, part of its text."""
    index, owner = box.attrs["index"], box.operand(0)
    box.label, box.category = index, "movement"
    if owner is not None and owner.source is None and len(box.inputs) == 1 and not owner.marks:
        box.to_constant(owner.constant + index)
    elif box.op == "getitem" or not _is_only_called(box):
        box.to_edge(index)


def _is_only_called(box: DraftBox) -> bool:
    return all(use.slot == 0 and use.target.op == "call" for use in box.uses)


def resolve_name(box: DraftBox) -> None:
    """A global, such as ``jnp.tanh``, is written where it is used; one that can be opened stays a box."""
    box.label = box.node.name
    if box.draft.duplicate_constants or _is_only_called(box):
        box.to_constant(box.node.name)


def call(box: DraftBox) -> None:
    """``jnp.sum(x, axis=1)``, ``x.sum()``, or ``Dense(4)(x)`` in one box."""
    name, *arguments = _operands(box)
    callee: str | Wire | Formula = name
    wire = box.inputs[0]
    made = wire.source if wire.source and wire.source.only_user is box and not wire.marks else None
    if box.bodies:
        box.label = name if isinstance(name, str) else box.bodies[0].region.name
        return
    if made is not None and made.op == "getattr":
        callee = name if isinstance(name, str) else Formula((made.inputs[0], made.attrs["index"]))
        box.absorb(made)
    elif made is not None and made.op == "call" and not made.bodies and not made.node.name:
        callee = made.label
        box.absorb(made)
    listed = _joined(list(zip(box.attrs["keywords"], arguments)), ", ")
    box.label, box.category = Formula((callee, "(", *listed, ")")), "other"


def operator(box: DraftBox) -> None:
    symbol, operands = box.attrs["symbol"], _operands(box)
    if box.op in _ARITHMETIC:
        box.label, box.category = apply(symbol, *operands), "elementwise"
        box.term = Term(symbol, tuple(operands), (box,))
    elif len(operands) == 1:
        box.label = Formula((f"{symbol} ", operands[0]))
    else:
        box.label = Formula(tuple(_joined([(part,) for part in operands], f" {symbol} ")))


def conditional(box: DraftBox) -> None:
    first, test, second = _operands(box)
    box.label, box.category = Formula((first, " if ", test, " else ", second)), "control"


def collection(box: DraftBox) -> None:
    """``(...)``, with a slot for each element."""
    slots = box.attrs["slots"]
    box.label = Formula((_BRACKETS[box.op],))  # A plain label would list its constants.
    box.category = "movement"
    if box.op == "dict":
        for wire, key in zip(box.inputs, slots):
            wire.operand = key
    box.slots = slots if len(slots) <= common.MOST_SLOTS else (*slots[:3], "…", slots[-1])


def type_test(box: DraftBox) -> None:
    box.label = f"?{box.attrs['type']}"
    box.to_edge(box.label)


def narrowing(box: DraftBox) -> None:
    box.label = f"!{box.attrs['type']}"
    box.to_edge(box.label)


RULES = table(
    "python",
    ("resolve", "*", statement),
    ("distributed_constant", "constant", common.constant_in_place),
    ("resolve", ("global", "free_variable"), resolve_name),
    ("resolve", _ARITHMETIC + _OTHER_OPERATORS, operator),
    ("resolve", "if_else", conditional),
    ("record_getitem", "getattr", subscript),
    ("getitem", "getitem", subscript),
    ("hastag", ("isinstance", "case"), type_test),
    ("casttag", "narrow", narrowing),
    ("resolve", "call", call),
    ("make_tuple", tuple(_BRACKETS), collection),
    ("array_map", _ARITHMETIC, common.chain),
)
