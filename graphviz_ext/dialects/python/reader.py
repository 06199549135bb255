"""Reads the explored function, and the user's other functions that it refers to, each once."""

import textwrap
from typing import Any

from ...model import Graph
from .functions import NoSource, Unwrapped, definition_of, unwrap
from .statements import Statements
from .writer import Sheet

#: References are followed no further, so that a big code base costs no more than a small one.
MOST_FUNCTIONS = 100
DEEPEST_REFERENCE = 8


def read_python(target: Any, prefix: str = "parse", name: str | None = None) -> tuple[Graph, str]:
    """The graph of a callable's source, and the text of the functions in it. May raise ``NoSource``."""
    function = unwrap(target)
    if function is None:
        raise NoSource(f"there is no Python source for {name or target!r}: it is not a Python function")
    reader = _Reader(prefix)
    try:
        reader.read(function, f"{prefix}:")
    except RecursionError:
        raise NoSource(f"the source of {function.function.__name__} is nested too deeply to draw") from None
    sheet = reader.sheet
    graph = Graph(name or function.function.__name__, "python", sheet.nodes.values(), sheet.regions.values())
    return graph, "\n".join(reader.lines)


class _Reader:
    def __init__(self, prefix: str) -> None:
        self.sheet = Sheet(prefix, self._refer)
        self.lines: list[str] = []
        #: By code object; ``None`` while a function is being read, so that recursion is a plain call.
        self._regions: dict[Any, str | None] = {}
        self._depth = 0

    def read(self, function: Unwrapped, id: str | None = None) -> str:
        code = function.function.__code__
        self._regions[code] = None
        definition, lines = definition_of(function.function)
        if self.lines:
            self.lines.append("")
        shift = len(self.lines) + 1 - code.co_firstlineno
        own = "".join(lines[code.co_firstlineno - 1 : definition.end_lineno])
        self.lines += textwrap.dedent(own).removesuffix("\n").split("\n")
        self._depth += 1
        call = Statements(self.sheet, function, lines, shift).function_region(
            definition, code.co_qualname.rpartition("<locals>.")[2], id
        )
        self._depth -= 1
        self._regions[code] = call.region
        return call.region

    def _refer(self, function: Unwrapped) -> str | None:
        if function.function.__code__ in self._regions:
            return self._regions[function.function.__code__]
        if len(self._regions) >= MOST_FUNCTIONS or self._depth > DEEPEST_REFERENCE:
            return None
        try:
            return self.read(function)
        except NoSource:
            return None
