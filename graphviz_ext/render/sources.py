"""The user's source lines that go with a graph."""

import linecache
import sys
from collections.abc import Iterable
from pathlib import PureWindowsPath

from ..pipeline import Run
from .packets import ReadFile
from .schema import SourceFile

_CONTEXT = 3


def file_reader(run: Run) -> ReadFile:
    """Reads the lines near those asked for. A run from a file has its own: the paths in it are never opened."""
    stored = getattr(run, "source_lines", None)

    def read(path: str, lines: Iterable[int]) -> SourceFile:
        near = sorted({n for line in lines for n in range(line - _CONTEXT, line + _CONTEXT + 1)})
        known = (stored or {}).get(path, {})
        if near and stored is None:
            known = dict(enumerate(linecache.getlines(path), 1))
        return {"name": _name(path), "lines": [(n, known[n].rstrip()) for n in near if n in known]}

    return read


def _name(path: str) -> str:
    """The file's bare name, or for a notebook cell its prompt."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell.compile.format_code_name(path) if shell else None
    return cell[1] if cell else PureWindowsPath(path).name
