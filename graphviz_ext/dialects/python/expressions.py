"""Expressions, and the targets that they are assigned to."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...model import Call, Port
from . import names
from .functions import MISSING, Definition, attribute, unwrap
from .writer import Writer

#: For each operator, its name in the ``operator`` module and its spelling.
OPERATORS: dict[type, tuple[str, str]] = {
    ast.Add: ("add", "+"), ast.Sub: ("sub", "-"), ast.Mult: ("mul", "*"), ast.MatMult: ("matmul", "@"),
    ast.Div: ("truediv", "/"), ast.FloorDiv: ("floordiv", "//"), ast.Mod: ("mod", "%"), ast.Pow: ("pow", "**"),
    ast.LShift: ("lshift", "<<"), ast.RShift: ("rshift", ">>"), ast.BitOr: ("or_", "|"), ast.BitXor: ("xor", "^"),
    ast.BitAnd: ("and_", "&"), ast.USub: ("neg", "-"), ast.UAdd: ("pos", "+"), ast.Invert: ("invert", "~"),
    ast.Not: ("not", "not"), ast.And: ("and", "and"), ast.Or: ("or", "or"), ast.Eq: ("eq", "=="),
    ast.NotEq: ("ne", "!="), ast.Lt: ("lt", "<"), ast.LtE: ("le", "<="), ast.Gt: ("gt", ">"), ast.GtE: ("ge", ">="),
    ast.Is: ("is", "is"), ast.IsNot: ("is_not", "is not"), ast.In: ("in", "in"), ast.NotIn: ("not_in", "not in"),
}  # fmt: skip
_COLLECTIONS = {ast.Tuple: "tuple", ast.List: "list", ast.Set: "set"}


class Expressions(Writer):
    def function_region(self, definition: Definition, name: str) -> Call:
        """A function's parameters and body; the reader of statements knows how."""
        raise NotImplementedError

    def value(self, node: ast.expr) -> Port:
        if _is_literal(node):
            return self.add("constant", node, kind="constant", value=_clipped(ast.unparse(node)))
        match node:
            case ast.Name() | ast.Attribute():
                return self._name(node)
            case ast.Subscript(value=owner, slice=index):
                return self.add(
                    "getitem", node, [self.value(owner), *self._index(index)], index=_index_text(index)
                )
            case ast.BinOp(left, op, right):
                return self.operator(op, node, [left, right])
            case ast.UnaryOp(op, operand):
                return self.operator(op, node, [operand])
            case ast.BoolOp(op, parts):
                return self.operator(op, node, parts)
            case ast.Compare(left, ops, rest):
                return self._comparison(node, ops, [left, *rest])
            case ast.Call():
                return self._call(node)
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                slots = tuple(_clipped(ast.unparse(part), 24) for part in parts)
                return self.add(_COLLECTIONS[type(node)], node, [*map(self.value, parts)], slots=slots)
            case ast.Dict(keys, parts):
                slots = tuple("**" if key is None else ast.unparse(key) for key in keys)
                computed = [key for key in keys if key is not None and not _is_literal(key)]
                return self.add("dict", node, [self.value(part) for part in (*parts, *computed)], slots=slots)
            case ast.Starred(value=inner):
                return self.value(inner)
            case ast.IfExp(test, body, otherwise):
                tested = self.value(test)
                with self.narrowed(test, True, [body]):
                    first = self.value(body)
                with self.narrowed(test, False, [otherwise]):
                    return self.add(
                        "if_else",
                        node,
                        [first, tested, self.value(otherwise)],
                        operands=_spelled([body, test, otherwise]),
                    )
            case ast.NamedExpr(target, inner):
                self.bind(target.id, self.value(inner))
                return self.variables[target.id]
            case ast.Lambda():
                return self.define(node, "lambda", "lambda")
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                return self._comprehension(node, node.generators, [node.elt])
            case ast.DictComp():
                return self._comprehension(node, node.generators, [node.key, node.value])
        return self.opaque(node, names.read([node]))

    def operator(
        self, op: ast.AST, at: ast.AST, parts: Sequence[ast.expr], ports: Sequence[Port] = ()
    ) -> Port:
        name, symbol = OPERATORS[type(op)]
        ports = ports or [self.value(part) for part in parts]
        return self.add(name, at, ports, symbol=symbol, operands=_spelled(parts))

    def _comparison(self, node: ast.expr, ops: Sequence[ast.cmpop], parts: list[ast.expr]) -> Port:
        """``a < b < c`` is ``a < b and b < c``, with one ``b``."""
        ports = [self.value(part) for part in parts]
        tests = [self.operator(op, node, parts[k : k + 2], ports[k : k + 2]) for k, op in enumerate(ops)]
        pairs = [ast.Compare(parts[k], [op], [parts[k + 1]]) for k, op in enumerate(ops)]
        return tests[0] if len(tests) == 1 else self.operator(ast.And(), node, pairs, tests)

    def define(self, node: Definition, op: str, name: str) -> Port:
        defaults = [self.value(part) for part in (*node.args.defaults, *node.args.kw_defaults) if part]
        return self.add(
            op, node, defaults, name=name if op == "def" else "", calls=[self.function_region(node, name)]
        )

    @contextmanager
    def narrowed(self, test: ast.expr, holds: bool, users: Sequence[ast.AST]) -> Iterator[None]:
        """While a test is known to hold or fail, the variables that it tests with ``isinstance`` have that type."""
        before, made = dict(self.variables), {}
        for name, type_ in _narrowings(test, holds):
            if name in self.variables and name in names.read(users):
                made[name] = self.variables[name] = self.add("narrow", test, [before[name]], type=type_)
        yield
        self.variables.update(
            {name: before[name] for name, port in made.items() if self.variables[name] == port}
        )

    def assign(self, target: ast.expr, value: Port) -> None:
        match target:
            case ast.Name(id=name):
                self.bind(name, value)
            case ast.Starred(value=inner):
                self.assign(inner, value)
            case ast.Tuple(parts) | ast.List(parts):
                for part, index in zip(parts, unpacking([isinstance(part, ast.Starred) for part in parts])):
                    if not (isinstance(part, ast.Name) and part.id == "_"):
                        self.assign(part, self.add("getitem", part, [value], index=index))
            case ast.Subscript(value=owner, slice=index):
                operands = [self.value(owner), value, *self._index(index)]
                self.change(owner, self.add("setitem", target, operands, index=_index_text(index)))
            case ast.Attribute(value=owner, attr=attr):
                self.change(owner, self.add("setattr", target, [self.value(owner), value], index=f".{attr}"))

    def change(self, owner: ast.expr, changed: Port) -> None:
        """A container that was changed in place is a new value from here on."""
        name = names.base_name(owner)
        if name is None or name not in self.variables:
            return
        if not isinstance(owner, ast.Name):
            self.assign(owner, changed)
            return
        self.objects[changed] = self.objects.get(self.variables[name], MISSING)
        self.bind(name, changed)

    def _name(self, node: ast.expr, refers: bool = True) -> Port:
        """A name or attribute. A function that is only passed on, and not called here, ``refers`` to its source."""
        if not isinstance(node, ast.Name | ast.Attribute):
            return self.value(node)
        if isinstance(node, ast.Name) and node.id in self.variables:
            return self.variables[node.id]
        if isinstance(node, ast.Attribute) and not inspect.ismodule(self._global(node.value)):
            owner = self._name(node.value, refers=False)
            found = attribute(self.objects.get(owner, MISSING), node.attr)
            port = self.add("getattr", node, [owner], index=f".{node.attr}")
        else:
            found, text = self._global(node), ast.unparse(node)
            op = "free_variable" if text in self.function.function.__code__.co_freevars else "global"
            calls = self._reference(found, None) if refers else []
            port = self.add(op, node, kind="constant", name=text, calls=calls, value=text)
        self.objects[port] = found
        return port

    def _global(self, node: ast.expr) -> Any:
        """The object behind a global name, or behind a dotted name that leads through modules; else ``MISSING``."""
        if isinstance(node, ast.Name) and node.id not in self.variables:
            return self.function.lookup(node.id)
        if isinstance(node, ast.Attribute) and inspect.ismodule(owner := self._global(node.value)):
            return attribute(owner, node.attr)
        return MISSING

    def _index(self, index: ast.expr) -> list[Port]:
        """The parts of a subscript that are computed."""
        if isinstance(index, ast.Slice | ast.Tuple):
            parts = index.elts if isinstance(index, ast.Tuple) else (index.lower, index.upper, index.step)
            return [port for part in parts if part is not None for port in self._index(part)]
        return [] if _is_literal(index) else [self.value(index)]

    def _call(self, node: ast.Call) -> Port:
        if (tested := _isinstance(node)) and "isinstance" not in self.variables:
            return self.add("isinstance", node, [self.value(tested[0])], type=tested[1])
        parts = [*node.args, *(keyword.value for keyword in node.keywords)]
        callee = self._name(node.func, refers=False)
        ports = [callee, *map(self.value, parts)]
        keywords = ["*" if isinstance(part, ast.Starred) else "" for part in node.args]
        keywords += [f"{keyword.arg}=" if keyword.arg else "**" for keyword in node.keywords]
        target = self.objects.get(callee, MISSING)
        calls = self._reference(target, keywords)
        port = self.add(
            "call", node, ports, calls=calls, keywords=tuple(keywords), operands=_spelled([node.func, *parts])
        )
        if inspect.isclass(target) and inspect.isfunction(method := attribute(target, "__call__")):
            self.objects[port] = method.__get__(target)  # The class stands in for the instance, as `self`.
        return port

    def _reference(self, target: Any, keywords: Sequence[str] | None) -> list[Call]:
        """The user's own function as a sub-program. ``keywords`` tells how it is called, if it is."""
        found = unwrap(target)
        region = self.sheet.refer(found) if found is not None and found.is_users else None
        if found is None or region is None:
            return []
        code = found.function.__code__
        given = {word.removesuffix("="): k for k, word in enumerate(keywords or (), 1) if word.endswith("=")}
        positional = code.co_varnames[len(found.args) : code.co_argcount]
        for k, (word, name) in enumerate(zip(keywords or (), positional), 1):
            if word:
                break
            given[name] = k
        parameters = [self.sheet.nodes[id].name for id in self.sheet.regions[region].inputs]
        result = None if keywords is None else 0
        results = (result,) * len(self.sheet.regions[region].outputs)
        return [Call(region, "reference", tuple(map(given.get, parameters)), results)]

    def _comprehension(
        self, node: ast.expr, clauses: Sequence[ast.comprehension], parts: list[ast.expr]
    ) -> Port:
        clause, *rest = clauses
        items, target = self.value(clause.iter), self.text(clause.target)
        with self.region(f"for {target}") as block:
            self.assign(clause.target, self.parameter(target, clause.target))
            for test in clause.ifs:
                self.output("if", self.value(test), test)
            if rest:
                self.output("items", self._comprehension(node, rest, parts), node)
            else:
                for name, part in zip(("key", "item")[-len(parts) :], parts):
                    self.output(name, self.value(part), part)
        results = tuple(None if k < len(clause.ifs) else 0 for k in range(len(block.outputs)))
        return self.add(
            "comprehension", node, [items], calls=[Call(block.id, "", (0,), results)], target=target
        )


def unpacking(starred: Sequence[bool]) -> list[str]:
    """The subscript that each target of an unpacking amounts to."""
    if not any(starred):
        return [f"[{k}]" for k in range(len(starred))]
    before = starred.index(True)
    after = len(starred) - before - 1
    rest = f"[{before or ''}:{-after or ''}]"
    return [*(f"[{k}]" for k in range(before)), rest, *(f"[{k}]" for k in range(-after, 0))]


def _is_literal(node: ast.AST) -> bool:
    if isinstance(node, ast.Tuple | ast.List):
        return all(map(_is_literal, node.elts))
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.operand, ast.Constant)
    return isinstance(node, ast.Constant) or (isinstance(node, ast.Dict) and not node.keys)


def _spelled(parts: Sequence[ast.expr]) -> tuple[str, ...]:
    """How each operand is written. Literals are left blank, and so is a computed one if it is the only one."""
    bare = [part.value if isinstance(part, ast.Starred) else part for part in parts]
    computed = [part for part in bare if not names.base_name(part) and not _is_literal(part)]

    def spell(part: ast.expr) -> str:
        if _isinstance(part):  # Its edge comes from the tested value, whose name would stand for the answer.
            return _clipped(ast.unparse(part), 48)
        if _is_literal(part) or computed == [part]:
            return ""
        text = _clipped(ast.unparse(part), 24 if part in computed else 48)
        return f"({text})" if isinstance(part, ast.BinOp | ast.BoolOp | ast.Compare | ast.IfExp) else text

    return tuple(map(spell, bare))


def _clipped(text: str, longest: int = 60) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _index_text(index: ast.expr) -> str:
    return ast.unparse(ast.Subscript(ast.Name(""), index))


def _isinstance(node: ast.expr) -> tuple[ast.expr, str] | None:
    match node:
        case ast.Call(ast.Name("isinstance"), [tested, types], []):
            return tested, ast.unparse(types)
    return None


def _narrowings(test: ast.expr, holds: bool) -> Iterator[tuple[str, str]]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _narrowings(test.operand, not holds)
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And if holds else ast.Or):
        for part in test.values:
            yield from _narrowings(part, holds)
    elif holds and (tested := _isinstance(test)) and isinstance(tested[0], ast.Name):
        yield tested[0].id, tested[1]
