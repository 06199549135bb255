"""Since JAX 0.11, XLA prints a tuple's element in the operand, as ``%while.5#1``, in place of an instruction."""

import re
from collections.abc import Iterator

from ..text import ParseError
from .syntax import Instruction, split_attributes

_ELEMENT = re.compile(r"(?<![\w.$#-])[\w.$-]++(?:#\d{1,9}+)++")
_PUNCTUATION = re.compile(r"[(\[{,}\])]")


def with_elements(instructions: list[Instruction]) -> Iterator[Instruction]:
    """The instructions, with a ``get-tuple-element`` named ``while.5#1`` ahead of the first use of each."""
    known: dict[str, Instruction] = {}
    types: dict[str, list[str]] = {}
    for user in instructions:
        named = (
            [] if user.op in ("parameter", "constant") else [name for name in user.operands if "#" in name]
        )
        if "#" in user.attributes:
            named += _ELEMENT.findall(dict(split_attributes(user.attributes)).get("control-predecessors", ""))
        for name in filter(_ELEMENT.fullmatch, named):
            whole, *indices = name.split("#")
            for index in indices if whole in known else ():
                element, source = f"{whole}#{index}", known[whole]
                if element not in known:
                    parts = types.get(whole) or types.setdefault(whole, _element_types(source.type))
                    if int(index) >= len(parts):
                        raise ParseError(user.line, f"expected an element that {whole} has, found {element}")
                    attributes = f", index={index}{_metadata(source)}"
                    known[element] = Instruction(
                        element, parts[int(index)], "get-tuple-element", [whole], attributes, user.line
                    )
                    yield known[element]
                whole = element
        known[user.name] = user
        yield user


def _element_types(type_: str) -> list[str]:
    inside = type_.strip()[1:-1] if type_.lstrip().startswith("(") else ""
    parts, depth, start = [], 0, 0
    for mark in _PUNCTUATION.finditer(inside):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if mark[0] == "," and depth == 0:
            parts.append(inside[start : mark.start()])
            start = mark.end()
    return [*parts, inside[start:]] if inside.strip() else []


def _metadata(source: Instruction) -> str:
    """An element of an operation's result was written where the operation was."""
    found = None if source.op == "parameter" else dict(split_attributes(source.attributes)).get("metadata")
    return f", metadata={found}" if found else ""
