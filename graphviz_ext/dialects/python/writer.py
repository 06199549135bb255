"""What the readers of expressions and statements share: the graph so far, and the variables at this point."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ...model import Call, Frame, Node, Port, Region, Type
from ...model.node import Kind
from .functions import Unwrapped

_LONGEST_TEXT = 400


@dataclass
class Sheet:
    """The graph of the explored function and of those that it refers to."""

    prefix: str
    refer: Callable[[Unwrapped], str | None]
    """Reads another function, once, and gives its region."""
    nodes: dict[str, Node] = field(default_factory=dict)
    regions: dict[str, Region] = field(default_factory=dict)


@dataclass
class Block:
    """A region that is being written."""

    id: str
    name: str
    variables: dict[str, Port]
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


class Writer:
    """Writes the nodes of one function. ``shift`` leads from a line of its file to a line of the stage's text."""

    def __init__(self, sheet: Sheet, function: Unwrapped, lines: Sequence[str], shift: int) -> None:
        self.sheet, self.function = sheet, function
        self.block = Block("", "", {})
        #: The Python objects that are known to be behind some values: globals, ``self`` and their attributes.
        self.objects: dict[Port, Any] = {}
        self._lines, self._shift = lines, shift

    @property
    def variables(self) -> dict[str, Port]:
        return self.block.variables

    @contextmanager
    def region(self, name: str, id: str | None = None) -> Iterator[Block]:
        """A region inside the present one. What it assigns does not outlive it."""
        outer = self.block
        block = self.block = Block(
            id or f"{self.sheet.prefix}:r{len(self.sheet.regions)}", name, dict(outer.variables)
        )
        self.sheet.regions[block.id] = Region(block.id, name)
        yield block
        self.sheet.regions[block.id] = Region(block.id, name, tuple(block.inputs), tuple(block.outputs))
        self.block = outer

    def add(
        self,
        op: str,
        at: Any,
        inputs: Sequence[Port] = (),
        *,
        kind: Kind = "op",
        name: str = "",
        calls: Sequence[Call] = (),
        results: int = 1,
        **attrs: Any,
    ) -> Port:
        """A node for the syntax ``at``."""
        code, id = self.function.function.__code__, f"{self.sheet.prefix}:{len(self.sheet.nodes)}"
        source = Frame(
            code.co_filename, at.lineno, code.co_name, at.col_offset, at.end_lineno, at.end_col_offset
        )
        self.sheet.nodes[id] = Node(
            id,
            kind,
            op,
            self.block.id,
            name,
            tuple(inputs),
            (Type("object"),) * results,
            attrs,
            source,
            calls=tuple(calls),
            text_line=at.lineno + self._shift,
        )
        return Port(id)

    def parameter(self, name: str, at: Any) -> Port:
        port = self.add("parameter", at, kind="input", name=name)
        self.block.inputs.append(port.id)
        return port

    def output(self, name: str, value: Port, at: Any) -> None:
        self.block.outputs.append(self.add("output", at, [value], kind="output", name=name).id)

    def bind(self, name: str, value: Port) -> None:
        """Assign a variable. An operation is named after the first variable that holds it."""
        self.variables[name] = value
        node = self.sheet.nodes[value.id]
        if node.kind == "op" and not node.name and len(node.types) == 1:
            self.sheet.nodes[value.id] = replace(node, name=name)

    def text(self, at: Any) -> str:
        """The source of a piece of syntax as it was written. Columns count bytes."""
        lines = [line.encode() for line in self._lines[at.lineno - 1 : at.end_lineno]]
        lines[-1] = lines[-1][: at.end_col_offset]
        indent = at.col_offset
        parts = [lines[0][indent:], *(line.removeprefix(b" " * indent) for line in lines[1:])]
        text = b"".join(parts).decode(errors="replace")
        return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"

    def opaque(self, at: ast.AST, reads: Sequence[str], results: int = 1) -> Port:
        """What is not modelled: one node with its source text, which takes the variables that it reads."""
        inputs = [self.variables[name] for name in reads if name in self.variables]
        return self.add("opaque", at, inputs, results=results, text=self.text(at))
