"""The user's source lines that go with a graph."""

import linecache
import sys
from collections.abc import Iterable, Mapping

from ..model.source import file_name
from ..pipeline import Run
from ..pipeline.source_files import CHANGED
from .packets import ReadFile
from .schema import SourceFile

_CONTEXT = 3


def file_reader(run: Run) -> ReadFile:
    """Reads the lines near those that are asked for."""

    def read(path: str, lines: Iterable[int]) -> SourceFile:
        near = sorted({n for line in lines for n in range(line - _CONTEXT, line + _CONTEXT + 1)})
        known = _lines(run, path, near) if near else {}
        return {"name": file_name(path), "lines": [(n, known[n].rstrip()) for n in near if n in known]}

    return read


def _lines(run: Run, path: str, near: Iterable[int]) -> Mapping[int, str]:
    """A program from a file may name any path, so of those only code that this process has loaded is read."""
    if (stored := getattr(run, "source_lines", None)) is not None:
        return stored.get(path, {})
    loaded = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    if run.call is not None or path in linecache.cache or path in loaded:
        lines = run.source_files.lines(path)
        return dict.fromkeys(near, CHANGED) if lines is None else dict(enumerate(lines, 1))
    return {}
