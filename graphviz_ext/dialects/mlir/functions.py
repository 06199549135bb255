"""The functions of a module, with the names and attributes of their arguments and results."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .nested import items, outline
from .operation import SYMBOL, Aliases, Argument, arguments, describe, dictionary, symbol_name, typed
from .syntax import Operation

_MODULE = re.compile(r"(?:\w+\.)?module")
_FUNCTION = re.compile(r"(?:\w+\.)?func(?:_v\d+)?")


class Function(NamedTuple):
    name: str
    public: bool
    operation: Operation
    arguments: list[Argument]
    results: list[dict[str, Any]]
    """The attributes of each result."""


def is_function(operation: Operation) -> bool:
    """Whether an operation in a module is one. Any that has a body and no results is drawn as such."""
    return bool(_FUNCTION.fullmatch(operation.name) or (operation.regions and not operation.results))


def contents(operations: Sequence[Operation]) -> Iterator[Operation]:
    """The operations that stand in modules, however those are nested."""
    for operation in operations:
        if _MODULE.fullmatch(operation.name):
            for region in operation.regions:
                yield from contents([inner for block in region for inner in block.operations])
        else:
            yield operation


def declared_name(operation: Operation, aliases: Aliases) -> str:
    """The name of a function, a module or a mesh."""
    if operation.generic:
        return str(describe(operation.name, True, operation.text, 0, aliases)[1].get("sym_name", ""))
    found = SYMBOL.match(operation.text.lstrip().removeprefix("public").removeprefix("private").lstrip())
    return symbol_name(found[1]) if found else ""


def read_function(operation: Operation, aliases: Aliases) -> Function:
    name, text = declared_name(operation, aliases) or operation.name, operation.text
    if operation.generic:
        attrs = describe(operation.name, True, text, 0, aliases)[1]
        declared = arguments(operation.regions[0][0].arguments or "", aliases) if operation.regions[0] else []
        given, results = (
            [dictionary(item, aliases) for item in items(str(attrs.get(key, ""))[1:-1])]
            for key in ("arg_attrs", "res_attrs")
        )
        if len(given) == len(declared):
            declared = [argument._replace(attrs=attrs) for argument, attrs in zip(declared, given)]
        return Function(name, attrs.get("sym_visibility") != "private", operation, declared, results)
    found = re.search(r"->\s*\((_*+)\)", outline(text))
    listed = items(text[found.start(1) : found.end(1)]) if found else []
    results = [typed(item, aliases)[1] for item in listed]
    declared = arguments(text[: found.start()] if found else text, aliases)
    return Function(name, not text.lstrip().startswith("private"), operation, declared, results)
