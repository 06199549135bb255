"""A run that was read from a file or a folder."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ..model import Error
from ..pipeline import Run

_LISTED = 12


class Module(NamedTuple):
    """One of the programs that a file or folder offers."""

    name: str
    size: int
    """The length of its text, or of its file."""
    open: Callable[[], FileRun]


class FileRun(Run):
    """The stages of one module. ``modules`` names all that the file or folder holds, and ``open`` reads one."""

    #: The name of this module, and those of all.
    module = ""
    modules: Sequence[str] = ()
    #: In a saved run, the user's source: for each file, the text of the lines that nodes point to.
    source_lines: Mapping[str, Mapping[int, str]] = {}
    #: Gives XLA's listing of buffers and their live ranges, where the files have one.
    buffer_listing: Callable[[], str] | None = None
    _offered: Sequence[Module] = ()

    def open(self, module: str | int) -> FileRun:
        """Another module of the same file or folder: by name, by a part of its name, or by index."""
        return choose(self._offered, module)

    def __repr__(self) -> str:
        others = f"; {self.module} is one of {len(self.modules)} modules" if len(self.modules) > 1 else ""
        return f"{super().__repr__()[:-1]}{others}>"


def choose(offered: Sequence[Module], wanted: str | int | None) -> FileRun:
    """Read the module that is wanted, by default the largest."""
    names = _distinct([module.name for module in offered])
    fitting = _fitting(names, wanted)
    if not fitting:
        listed = ", ".join(names[:_LISTED]) + (", …" if len(names) > _LISTED else "")
        raise Error(f"there is no module {wanted!r}; the modules are {listed}")
    chosen = max(fitting, key=lambda k: offered[k].size)
    run = offered[chosen].open()
    _ = run[run.current].graph  # What is wrong with the file shows now, not when the graph is first used.
    run.module, run.modules, run._offered = names[chosen], names, offered
    return run


def _fitting(names: Sequence[str], wanted: str | int | None) -> Sequence[int]:
    """The closest fits: ``jit_f`` and ``f`` mean ``module_0001.jit_f`` rather than ``module_0002.jit_f_2``."""
    if wanted is None:
        return range(len(names))
    if isinstance(wanted, int):
        return [wanted] if -len(names) <= wanted < len(names) else []
    part = re.escape(str(wanted))
    for pattern in (rf"^{part}$", rf"(?:^|[./])(?:jit_)?{part}(?:$|[./])", part):
        if fitting := [k for k, name in enumerate(names) if re.search(pattern, name)]:
            return fitting
    return []


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    seen: dict[str, int] = {}
    distinct = []
    for name in names:
        seen[name] = seen.get(name, 0) + 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(distinct)
