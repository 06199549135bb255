"""Which variables a piece of syntax reads and writes."""

import ast
from collections.abc import Iterable, Iterator

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MUTATORS = frozenset({"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "sort"})
#: The variable that ``return`` assigns.
RESULT = "return"


def loads(trees: Iterable[ast.AST]) -> Iterator[ast.Name]:
    for tree in trees:
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                yield node
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                yield node.target


def read(trees: Iterable[ast.AST]) -> list[str]:
    return list(dict.fromkeys(name.id for name in loads(trees)))


def written(trees: Iterable[ast.AST]) -> list[str]:
    """The variables that are assigned, or whose contents are changed, in order."""
    return list(dict.fromkeys(name for tree in trees for name in _written(tree)))


def _written(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)) | ast.MatchMapping(rest=str(name)):
            yield name
        case ast.alias(name=name, asname=alias):
            yield alias or name.partition(".")[0]
        case ast.Return():
            yield RESULT
        case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            yield from filter(None, [base_name(node)])
        case ast.Expr() if container := mutated(node):
            yield from filter(None, [base_name(container)])
    if not isinstance(node, _SCOPES + _COMPREHENSIONS):
        for child in ast.iter_child_nodes(node):
            yield from _written(child)


def base_name(node: ast.expr) -> str | None:
    """The ``x`` of ``x.a[0].b``."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def mutated(statement: ast.Expr) -> ast.expr | None:
    """The ``xs`` of a statement such as ``xs.append(x)``."""
    match statement.value:
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _MUTATORS:
            return owner
    return None
