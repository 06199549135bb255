"""Links parsed HLO instructions into a graph: one node for each, one region for each computation.

A tuple is one value, as it is in HLO. So a computation has one output, which takes its root; only the entry has
an output for each element of a root ``tuple``.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...model import Call, Graph, Node, Port, Region, Type, in_bulk
from ...model.node import Kind
from ..op_names import NOWHERE, Place, place_of
from ..text import ParseError, check_calls, constant_attrs, plain_value, truncation, unquote
from .attribution import attributed
from .elements import with_elements
from .metadata import Stacks, fields_of
from .syntax import Computation, Instruction, Module, parse, split_attributes

# The attributes that name computations, in the order in which their calls are listed.
_CALL_KEYS = (
    *("condition", "body", "true_computation", "false_computation", "branch_computations"),
    *("calls", "to_apply", "select", "scatter", "called_computations"),
)
_ROLES = {"condition": "cond", "body": "body", "true_computation": "true", "false_computation": "false"}
_APPLIED_AS = {"sort": "comparator", "map": "", "scatter": "update", "custom-call": "", "scan": ""}
_KINDS: dict[str, Kind] = {"parameter": "input", "constant": "constant"}
_NAMES = re.compile(r"[\w.$#-]+")
_LAYOUT = re.compile(r"\{[^{}]*+\}")


class _Details(NamedTuple):
    """All that an instruction's type and attributes say. Many instructions share theirs."""

    types: tuple[Type, ...]
    attrs: dict[str, Any]
    place: Place
    callees: tuple[tuple[str, str], ...]
    """Pairs of an attribute and a computation that it names."""
    after: tuple[str, ...]


@in_bulk()
def read_hlo(
    text: str,
    prefix: str = "hlo",
    *,
    name: str | None = None,
    file: str = "",
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    attribute: bool = True,
) -> Graph:
    """The graph of one HLO module. Raises ``ParseError``; warns if the text is truncated.

    The names are the pytree paths of the entry's parameters and results, used if there are as many as those.
    Without ``attribute`` each instruction has the line that XLA names, for a caller that knows more.
    """
    module = parse(text)
    entry = module.entry or module.computations[-1]
    name = name or module.name or entry.name
    reader = _Reader(module, prefix)
    reader.read(entry, (input_names, output_names))
    for computation in module.computations:
        if computation is not entry:
            reader.read(computation)
    check_calls(reader.callees, {each.name: each.line for each in module.computations}, recursion=False)
    cut = module.truncated or _lost_entry(module, entry, reader.callees)
    graph = Graph(name, "hlo", reader.nodes, reader.regions, [truncation(file or name, cut)] if cut else ())
    return attributed(graph) if attribute else graph


def _lost_entry(module: Module, last: Computation, callees: dict[str, list[str]]) -> str:
    """What shows that a text was cut between two computations. Only hand-written ones go without ``ENTRY``."""
    if module.entry:
        return ""
    called = {name for names in callees.values() for name in names} | {last.name}
    printed = "entry_computation_layout" in module.attributes or "is_scheduled" in module.attributes
    return "it has no ENTRY computation" if printed or len(called) < len(callees) else ""


class _Reader:
    def __init__(self, module: Module, prefix: str) -> None:
        self.nodes: list[Node] = []
        self.regions: list[Region] = []
        self.callees: dict[str, list[str]] = {}
        self._prefix, self._truncated = f"{prefix}:", bool(module.truncated)
        self._stacks = Stacks(module.tables)
        self._arity: dict[str, int] = {}
        for computation in module.computations:
            if computation.name in self._arity:
                raise ParseError(computation.line, f"expected a new name, found {computation.name} again")
            self._arity[computation.name] = sum(each.op == "parameter" for each in computation.instructions)
        self._taken: set[str] = set()
        self._details: dict[tuple[str, str], _Details] = {}
        self._types: dict[str, tuple[tuple[Type, ...], dict[str, str]]] = {}
        self._values: dict[str, Any] = {}

    def read(
        self, computation: Computation, paths: tuple[Sequence[str], Sequence[str]] | None = None
    ) -> None:
        """Add a computation. The entry comes with the paths of its inputs and outputs."""
        region = f"{self._prefix}%{computation.name}"
        self.callees[computation.name] = []
        input_names = paths[0] if paths and len(paths[0]) == self._arity[computation.name] else ()
        nodes: dict[str, Node] = {}
        for instruction in with_elements(computation.instructions):
            node = self._node(instruction, computation.name, region, nodes, input_names if paths else None)
            nodes[instruction.name] = node
        root = nodes[computation.root or computation.instructions[-1].name]
        outputs = _entry_outputs(root, nodes, paths[1]) if paths else [_output(root, 0, "", root)]
        inputs = sorted(
            (node for node in nodes.values() if node.kind == "input"), key=lambda n: n.attrs["number"]
        )
        self.nodes += (*nodes.values(), *outputs)
        ids = (tuple(node.id for node in border) for border in (inputs, outputs))
        self.regions.append(Region(region, computation.name, next(ids), next(ids), ordered=False))

    def _node(
        self,
        instruction: Instruction,
        computation: str,
        region: str,
        earlier: dict[str, Node],
        input_names: Sequence[str] | None,
    ) -> Node:
        name, type_, op, operands, attributes, line = instruction
        if name in earlier:
            raise ParseError(line, f"expected a new name, found {name} again")
        # XLA's own names are unique in a module; hand-written ones only in their computation.
        id = f"{self._prefix}{computation}/{name}" if name in self._taken else self._prefix + name
        self._taken.add(name)
        key = type_, attributes
        types, attrs, place, callees, before = self._details.get(key) or self._describe(key)
        kind = _KINDS.get(op, "op")
        try:
            inputs = tuple([Port(earlier[operand].id) for operand in operands]) if kind == "op" else ()
            after = tuple(earlier[other].id for other in before) if before else ()
        except KeyError as missing:
            found = repr(missing.args[0][:60])
            raise ParseError(line, f"expected the name of an earlier instruction, found {found}") from None
        if kind == "constant":
            attrs = {**constant_attrs(operands[0], type_.startswith(("f", "bf"))), **attrs}
        elif kind == "input":
            digits = operands[0].strip()
            if not (digits.isdecimal() and len(digits) <= 20):
                raise ParseError(line, f"expected a parameter's number, found {operands[0][:60]!r}")
            number = int(digits)
            attrs = {**attrs, "number": number}
            if input_names is not None:
                attrs["instruction"] = name
                name = input_names[number] if number < len(input_names) else _path_of(attrs) or name
                place = place._replace(scope=(), transforms=())
        calls = self._calls(instruction, callees, computation) if callees else ()
        return Node(
            id, kind, op, region, name, inputs, types, attrs, *place, "", calls, after, text_line=line
        )

    def _describe(self, key: tuple[str, str]) -> _Details:
        types, layout = self._types.get(key[0]) or self._types.setdefault(key[0], _type_and_layout(key[0]))
        attrs: dict[str, Any] = {}
        place = NOWHERE
        after: tuple[str, ...] = ()
        for name, text in split_attributes(key[1]):
            if name == "metadata":
                fields = fields_of(text)
                place = place_of(fields.get("op_name", ""), self._stacks.of(fields))
                attrs.update(item for item in fields.items() if not item[0].startswith(("source_", "stack_")))
            elif name == "control-predecessors":
                after = tuple(_NAMES.findall(text))
            elif name in _CALL_KEYS:
                attrs[name] = ", ".join(_NAMES.findall(text))
            elif text in self._values:
                attrs[name] = self._values[text]
            else:
                value = unquote(text) if text[0] == '"' == text[-1] else plain_value(" ".join(text.split()))
                attrs[name] = self._values[text] = value
        callees = tuple(
            (name, c) for name in _CALL_KEYS if name in attrs for c in _NAMES.findall(attrs[name])
        )
        details = self._details[key] = _Details(types, attrs | layout, place, callees, after)
        return details

    def _calls(
        self, instruction: Instruction, callees: tuple[tuple[str, str], ...], caller: str
    ) -> tuple[Call, ...]:
        calls = []
        for position, (key, callee) in enumerate(callees):
            if callee in self._arity:
                self.callees[caller].append(callee)
                calls.append(
                    _bind(instruction, key, position, f"{self._prefix}%{callee}", self._arity[callee])
                )
            elif not self._truncated:
                raise ParseError(
                    instruction.line, f"expected the name of a computation, found {callee[:60]!r}"
                )
        return tuple(calls)


def _bind(instruction: Instruction, key: str, position: int, region: str, arity: int) -> Call:
    """How an instruction calls the computation that one of its attributes names."""
    op, count = instruction.op, len(instruction.operands)
    role = _ROLES.get(key, f"branch {position}")
    if op == "while" and count == arity == 1:
        return (
            Call(region, role, (0,), (0,), ((0, 0),)) if key == "body" else Call(region, role, (0,), (None,))
        )
    if op == "conditional" and arity == 1 and position + 1 < count:
        return Call(region, role, (position + 1,), (0,))
    if op.removesuffix("-start") in ("fusion", "call", "async") and count == arity:
        # What an asynchronous start gives is a handle, not the computation's result.
        return Call(region, "", tuple(range(count)), (None if op.endswith("-start") else 0,))
    role = (
        _APPLIED_AS.get(op, "reducer") if key == "to_apply" else key if key in ("select", "scatter") else ""
    )
    return Call(region, role, (None,) * arity, (None,))


def _type_and_layout(text: str) -> tuple[tuple[Type, ...], dict[str, str]]:
    text = "".join(text.split())
    type_ = re.sub(r"(?<=[\])]),", ", ", _LAYOUT.sub("", text)).replace("token[]", "token")
    layouts = _LAYOUT.findall(text)
    return (Type(type_ or "unknown"),), {"layout": ", ".join(layouts)} if layouts else {}


def _path_of(attrs: dict[str, Any]) -> str:
    """JAX gives a parameter of the entry its pytree path as ``op_name``; other producers give it other things."""
    name = str(attrs.get("op_name", ""))
    return "" if "op_type" in attrs or name == "XLA_Args" or "/" in name.partition("[")[0] else name


def _entry_outputs(root: Node, nodes: dict[str, Node], names: Sequence[str]) -> list[Node]:
    by_id = {node.id: node for node in nodes.values()}
    values = [by_id[port.id] for port in root.inputs] if root.op == "tuple" and root.inputs else [root]
    if len(names) != len(values):
        names = ["result"] if values == [root] else [f"result[{k}]" for k in range(len(values))]
    return [_output(root, k, name, value) for k, (name, value) in enumerate(zip(names, values))]


def _output(root: Node, position: int, name: str, value: Node) -> Node:
    id, inputs = f"{root.region}>{position}", (Port(value.id),)
    return Node(id, "output", "output", root.region, name, inputs, value.types, text_line=root.text_line)
