"""Links parsed MLIR operations into a graph: a region for each function and for each region of an operation.

Each operation in a function is a node, terminators too. Block arguments are added as inputs, and an output for
each value that a region returns. Ids follow position, and so are alike in the custom and the generic form.
"""

import re
from collections import ChainMap
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...model import Call, Graph, Node, Port, Region, Type, in_bulk
from ..op_names import Place
from ..text import STRING, ParseError, check_calls, warn_truncated
from .functions import Function, contents, declared_name, is_function, read_function
from .locations import Locations, split_location
from .operation import SYMBOL, Aliases, Argument, arguments, describe, symbol_name
from .syntax import VALUE, Block, File, Operation, parse
from .types import UNKNOWN, read_type

_USE = re.compile(rf"{STRING}|({VALUE})(?:#(\d{{1,6}}))?(\s*+=|:)?")
_VALUE = re.compile(rf"{VALUE}(?:#\d++)?")
_TERMINATOR = re.compile(r".*[._](?:return|yield)(?:_v\d+)?")
_LAST = re.compile(r".*(?:return|yield|br|switch|unreachable)")
_MESH = re.compile(r"<(?:@([\w$.-]++))")
_PASSING = frozenset({"call", "composite", "manual_computation", "named_computation"})
_ROLES = {
    "while": ("cond", "body"),
    "if": ("true", "false"),
    "sort": ("comparator",),
    "scatter": ("update",),
    "select_and_scatter": ("select", "scatter"),
    **dict.fromkeys(("reduce", "reduce_window", "all_reduce", "reduce_scatter"), ("reducer",)),
}
_PRINTED_ELEMENTS = 1024

Scope = ChainMap[str, Sequence[Port]]


class _Step(NamedTuple):
    """An operation whose results are defined, and whose operands are yet to be looked up."""

    id: str
    operation: Operation
    text: str
    location: str
    types: tuple[Type, ...]
    attrs: dict[str, Any]


@in_bulk()
def read_mlir(module: Any, prefix: str = "lower", *, name: str | None = None, file: str = "") -> Graph:
    """The graph of a module or its text. Raises ``ParseError``; warns if the text is truncated."""
    if not isinstance(module, str):
        module = module.operation.get_asm(enable_debug_info=True, large_elements_limit=_PRINTED_ELEMENTS)
    parsed = parse(module)
    reader = _Reader(parsed, prefix)
    declared = (
        declared_name(parsed.operations[0], reader.aliases) if "module" in parsed.operations[0].name else ""
    )
    graph = Graph(name or declared or reader.regions[0].name, "mlir", reader.nodes, reader.regions)
    if parsed.truncated:
        warn_truncated(file or graph.name, parsed.truncated)
    elif missing := reader.locations.missing:
        warn_truncated(
            file or graph.name, f"it ends before {missing} is defined, so source lines are missing"
        )
    return graph


class _Reader:
    def __init__(self, file: File, prefix: str) -> None:
        self.nodes: list[Node] = []
        self.regions: list[Region] = []
        types: dict[str, Type] = {}
        for name, text in file.aliases.items():
            if name.startswith("!"):
                types[name] = read_type(text.removeprefix("type "), types)
        self.aliases = Aliases(types, file.aliases)
        self._prefix, self._truncated = prefix, bool(file.truncated)
        self.locations = Locations(file.aliases)
        self._described: dict[tuple[str, str, int], tuple[tuple[Type, ...], dict[str, Any]]] = {}
        self._types: dict[str, tuple[Type, ...]] = {}

        members = list(contents(file.operations))
        self._meshes = {declared_name(op, self.aliases): _axes(op) for op in members if op.name == "sdy.mesh"}
        self._declared = {declared_name(op, self.aliases) for op in members if is_function(op)}
        functions = [read_function(op, self.aliases) for op in members if is_function(op) and op.regions]
        if not functions:
            functions = [_around(members, file)]
        entry = max(functions, key=lambda function: (function.name == "main", function.public))
        self._functions: dict[str, Function] = {}
        for function in sorted(functions, key=lambda function: function is not entry):
            taken = function.name in self._functions  # in another of several nested modules
            self._functions[f"{function.name}.{len(self._functions)}" if taken else function.name] = function
        self._callees: dict[str, list[str]] = {}
        for name, function in self._functions.items():
            self._caller = self._callees[name] = []
            blocks = function.operation.regions[0] or [Block(None, [], function.operation.line)]
            ends = function.operation.name == "func.func"
            self._region(f"{prefix}:@{name}/", name, blocks, function.arguments, ChainMap(), function, ends)
        check_calls(self._callees, {name: f.operation.line for name, f in self._functions.items()}, True)

    def _region(
        self,
        region: str,
        name: str,
        blocks: Sequence[Block],
        declared: Sequence[Argument],
        outer: Scope,
        function: Function | None = None,
        ends: bool = False,
    ) -> Region:
        """Add a region, and those inside it. ``declared`` are the arguments of its first block.

        ``ends`` says that it must have a terminator. A missing one shows that text has been lost.
        """
        position = len(self.regions)
        self.regions.append(Region(region))
        scope = outer.new_child()
        is_entry = position == 0
        line = function.operation.line if function else blocks[0].line
        inputs = [self._input(region, k, each, is_entry, line, scope) for k, each in enumerate(declared)]
        later = [
            (each, block) for block in blocks[1:] for each in arguments(block.arguments or "", self.aliases)
        ]
        for k, (argument, block) in enumerate(later, len(inputs)):
            self._input(region, k, argument, False, block.line, scope)

        # Results are defined first, as a block or a graph region may use a value above its definition.
        operations = [operation for block in blocks for operation in block.operations]
        steps = [self._define(f"{region}{k}", operation, scope) for k, operation in enumerate(operations)]
        nodes = [self._link(step, region, scope) for step in steps]
        returned = next((node for node in reversed(nodes) if _TERMINATOR.fullmatch(node.op)), None)
        if ends and not self._truncated and not (nodes and _LAST.fullmatch(nodes[-1].op)):
            raise ParseError(
                operations[-1].line if operations else line, "expected a 'return' at the region's end"
            )
        outputs = self._outputs(returned, function) if returned else []
        self.regions[position] = Region(region, name, tuple(inputs), tuple(outputs))
        return self.regions[position]

    def _input(self, region: str, k: int, argument: Argument, is_entry: bool, line: int, scope: Scope) -> str:
        id, attrs = f"{region}in{k}", self._with_sharding(argument.attrs)
        name, place = self.locations.of(argument.location)
        # JAX names the entry's arguments by their pytree paths. Elsewhere a location is the caller's.
        path = attrs.get("jax.arg_info") or (
            name if not place.stack and "/" not in name.partition("[")[0] else ""
        )
        name = str(path or argument.name) if is_entry else ""
        types = self._types[id] = (argument.type,)
        attrs = {**attrs, "instruction": argument.name} if is_entry else attrs
        self.nodes.append(Node(id, "input", "argument", region, name, (), types, attrs, text_line=line))
        scope[argument.name] = [Port(id)]
        return id

    def _outputs(self, returned: Node, function: Function | None) -> list[str]:
        count = len(returned.inputs)
        described = function.results if function and len(function.results) == count else [{}] * count
        for k, (port, attrs) in enumerate(zip(returned.inputs, described)):
            name = str(attrs.get("jax.result_info") or "")
            if returned.region == self.regions[0].id and not name[:1].isalpha():
                name = f"result{name}" if name or count == 1 else f"result[{k}]"
            id, types = f"{returned.region}out{k}", (self._types[port.id][port.result],)
            attrs, line = self._with_sharding(attrs), returned.text_line
            self.nodes.append(
                Node(id, "output", "output", returned.region, name, (port,), types, attrs, text_line=line)
            )
        return [node.id for node in self.nodes[len(self.nodes) - count :]]

    def _define(self, id: str, operation: Operation, scope: Scope) -> _Step:
        text, location = split_location(operation.text)
        count = 0
        for name, values in operation.results:
            if name in scope.maps[0]:
                raise ParseError(operation.line, f"expected a new name, found {name} again")
            if count + values > max(len(text), 1):
                raise ParseError(operation.line, f"expected a type for each of the results {name}")
            scope[name] = [Port(id, count + k) for k in range(values)]
            count += values
        key = operation.name, _VALUE.sub("%", text) if '"' not in text else _USE.sub(_blank, text), count
        if key not in self._described:
            types, attrs = describe(operation.name, operation.generic, key[1], count, self.aliases)
            self._described[key] = tuple(types), self._with_sharding(attrs)
        self._types[id] = self._described[key][0]
        return _Step(id, operation, text, location, *self._described[key])

    def _link(self, step: _Step, region: str, scope: Scope) -> Node:
        id, operation, text, location, types, attrs = step
        op = operation.name if "." in operation.name else f"func.{operation.name}"
        short = op.rpartition(".")[2]
        if operation.regions and short in ("return", "yield"):
            raise ParseError(operation.line, f"expected '}}' after {op}, found another region")
        inputs, carried = self._operands(step, scope)
        op_name, place = self.locations.of(location) if location else ("", Place())
        position = len(self.nodes)
        self.nodes.append(Node(id, "op", op, region))  # An operation stands before the nodes of its regions.
        calls = (
            self._regions(step, short, inputs, carried, scope)
            if operation.regions or short == "reduce"
            else []
        )
        if ("@" in text and short != "custom_call") or "called_computations" in attrs:
            calls += self._function_calls(step, short, len(inputs))
        name = operation.results[0][0] if operation.results else ""
        attrs = {**attrs, "op_name": op_name} if op_name else attrs
        kind: Any = "constant" if short == "constant" else "op"
        line = operation.line
        node = Node(
            id, kind, op, region, name, inputs, types, attrs, *place, "", tuple(calls), (), None, line
        )
        self.nodes[position] = node
        return node

    def _operands(self, step: _Step, scope: Scope) -> tuple[tuple[Port, ...], list[Argument]]:
        """The operands, and the loop variables that are declared as ``%name = %operand``."""
        operation = step.operation
        declares = bool(operation.regions) and not operation.generic
        ports: list[Port] = []
        carried: list[Argument] = []
        for name, index, suffix in _USE.findall(step.text):
            if declares and suffix.endswith("="):
                carried.append(Argument(name, UNKNOWN, {}, ""))
            elif name and not (declares and suffix):
                values = scope.get(name, ())
                if int(index or 0) >= len(values):
                    found = f"{name}#{index}" if index else name
                    raise ParseError(operation.line, f"expected a value that is defined, found {found}")
                ports.append(values[int(index or 0)])
                if carried and carried[-1].type is UNKNOWN:
                    carried[-1] = carried[-1]._replace(type=self._types[ports[-1].id][ports[-1].result])
        if operation.name.endswith("hlo.reduce") and not operation.generic:  # (%a init: %b), (%c init: %d)
            ports = ports[::2] + ports[1::2]
        return tuple(ports), carried

    def _regions(
        self, step: _Step, short: str, inputs: Sequence[Port], carried: list[Argument], scope: Scope
    ) -> list[Call]:
        operation = step.operation
        declared = carried or (arguments(step.text, self.aliases) if not operation.generic else [])
        if short == "reduce":  # reducer(%a: f32, %c: f32) (%b: i32, %d: i32)
            declared = declared[::2] + declared[1::2]
        regions = operation.regions
        if "applies" in step.attrs and inputs:
            declared, regions = _reducer(step, self._types[inputs[-1].id][inputs[-1].result], self.aliases)
        calls = []
        for k, blocks in enumerate(regions):
            if blocks:
                own = (
                    declared if blocks[0].arguments is None else arguments(blocks[0].arguments, self.aliases)
                )
                region = self._region(
                    f"{step.id}.{k}/", "", blocks, own, scope, ends="hlo." in operation.name
                )
                calls.append(_bind(step, short, k, region, len(inputs)))
        return calls

    def _function_calls(self, step: _Step, short: str, operands: int) -> list[Call]:
        text = str(step.attrs["called_computations"]) if "called_computations" in step.attrs else step.text
        names = [name for name in map(symbol_name, SYMBOL.findall(text)) if name in self._functions]
        callee = step.attrs.get("callee")
        if short == "call" and callee not in self._declared and not self._truncated:
            raise ParseError(step.operation.line, f"expected the name of a function, found @{callee}")
        self._caller += names
        calls = []
        for name in names:
            count = len(self._functions[name].arguments)
            passes = short in _PASSING and count == operands
            bound = (tuple(range(count)), tuple(range(len(step.types)))) if passes else ((None,) * count, ())
            calls.append(Call(f"{self._prefix}:@{name}/", "", *bound))
        return calls

    def _with_sharding(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """The attributes with any sharding as ``sharding``, and the axes of the mesh that it names."""
        key = next((key for key in ("sdy.sharding", "mhlo.sharding") if attrs.get(key)), None)
        if key:
            attrs = {"sharding" if name == key else name: value for name, value in attrs.items()}
        found = _MESH.search(str(attrs.get("sharding") or attrs.get("out_shardings") or ""))
        return {**attrs, "mesh": self._meshes[found[1]]} if found and found[1] in self._meshes else attrs


def _blank(found: re.Match[str]) -> str:
    return "%" + (found[3] or "") if found[1] else found[0]


def _axes(mesh: Operation) -> str:
    found = re.search(r"<\[[^>]*>", mesh.text)
    return found[0] if found else ""


def _around(operations: list[Operation], file: File) -> Function:
    """A function around operations that stand in none."""
    line = file.operations[0].line if file.operations else 1
    if not any(operation.results for operation in operations):
        raise ParseError(line, "expected a function with a body, found none")
    return Function(
        "main", True, Operation("", False, [], "", [[Block(None, operations, line)]], line), [], []
    )


def _reducer(step: _Step, type_: Type, aliases: Aliases) -> tuple[list[Argument], list[list[Block]]]:
    """The region that ``applies stablehlo.add`` stands for."""
    operation, alias = step.operation, f"!reduced.{type_}".replace("[]", "")
    aliases.types[alias] = type_
    location = f" loc({step.location})"
    applied = Operation(
        step.attrs["applies"], False, [("%result", 1)], f" %lhs, %rhs : {alias}{location}", [], operation.line
    )
    returned = applied._replace(
        name=operation.name.replace("reduce", "return"), results=[], text=f" %result{location}"
    )
    declared = [Argument(name, type_, {}, "") for name in ("%lhs", "%rhs")]
    return declared, [[Block(None, [applied, returned], operation.line)]]


def _bind(step: _Step, short: str, position: int, region: Region, operands: int) -> Call:
    """How an operation calls one of its regions."""
    roles = _ROLES.get(short, ())
    role = roles[position] if position < len(roles) else f"branch {position}" if short == "case" else ""
    inputs, outputs = len(region.inputs), len(region.outputs)
    passes = inputs == operands and (short in _PASSING or short == "while")
    gives = outputs == len(step.types) and (short in _PASSING or short in ("if", "case") or role == "body")
    carries = tuple((k, k) for k in range(inputs)) if role == "body" and passes and inputs == outputs else ()
    taken = tuple(range(inputs)) if passes else (None,) * inputs
    return Call(region.id, role, taken, tuple(range(outputs)) if gives else (None,) * outputs, carries)
