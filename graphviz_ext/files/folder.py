"""The modules of an ``--xla_dump_to`` folder, told from the names of its files. None is read until it is shown.

XLA writes ``module_0007.jit_step.before_optimizations.txt``, the same ``after_optimizations``, and between them
a numbered snapshot for each pass. Any other file that begins like a program is a module by itself.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from ..model import Error, Graph
from ..pipeline import Kind, Stored
from ..pipeline.base_run import Fixed
from . import bytecode
from .content import decode, read_head, read_path
from .modules import Contents, Module
from .pieces import Piece, has_module
from .program import graph_of, modules_in, pieces_in

_ENDING = r"(?:\.txt|\.hlo)(?:\.gz)?"
_OF_MODULE = re.compile(r"(?:\d+[.-])?module_\d+")
_BEFORE = re.compile(rf"(.*)\.before_optimizations{_ENDING}")
_AFTER = re.compile(rf"(.*?)\.(?:(?:sm_[\d.]+a?_|gfx\w+_)?[a-z]+_)?after_optimizations{_ENDING}")
_SNAPSHOT = re.compile(rf"(.*?)\.(\d{{4,}})\.([^.]*)\.after_(.*?)(?:\.before_.*)?{_ENDING}")
_BUFFERS = ("buffer-assignment", "live-range")
_HEAD = 1 << 14
_DEPTH = 3


def modules_in_folder(folder: Path) -> list[Module]:
    modules = _modules(folder, "", _DEPTH)
    if not modules:
        raise Error(
            f"{folder}: expected a folder with HLO or MLIR files, such as --xla_dump_to makes; found none"
        )
    return modules


def buffers_beside(path: Path) -> Callable[[], str] | None:
    """Reads XLA's listing of the buffers of this optimized module, if it lies in the same folder."""
    stem = re.sub(f"{_ENDING}$", "", path.name)
    names = (f"{stem}-{kind}.txt{packed}" for kind in _BUFFERS for packed in ("", ".gz"))
    found = [path.with_name(name) for name in names if os.path.isfile(path.with_name(name))]
    return (lambda: "\n".join(decode(read_path(each), str(each)) for each in found)) if found else None


def _modules(folder: Path, prefix: str, depth: int) -> list[Module]:
    """The modules in a folder; if it has none, those in the folders below it, such as one for each host."""
    try:
        entries = sorted(
            (entry for entry in os.scandir(folder) if entry.name[0] != "."), key=lambda e: e.name
        )
    except OSError as error:
        raise Error(f"{folder}: cannot be read: {error.strerror}") from None
    dumped: dict[str, list[str]] = defaultdict(list)
    others: list[str] = []
    for entry in entries:
        if entry.is_file():
            found = _OF_MODULE.match(entry.name)
            (dumped[found[0]] if found else others).append(entry.name)
    modules = []
    for names in dumped.values():
        if module := _dumped_module(folder, names):
            modules.append(module)
        else:
            others += names
    modules += [_lone_module(folder / name) for name in others if _begins_like_a_program(folder / name)]
    if not modules and depth:
        below = [entry for entry in entries if entry.is_dir()]
        modules = [module for entry in below for module in _modules(Path(entry), f"{entry.name}/", depth - 1)]
    return [module._replace(name=prefix + module.name) for module in modules]


def _begins_like_a_program(path: Path) -> bool:
    head = read_head(path, _HEAD)
    try:
        return head.startswith(bytecode.MAGIC) or has_module(decode(head, path.name))
    except Error:
        return False


def _lone_module(path: Path) -> Module:
    def open_() -> Contents:
        return max(modules_in(read_path(path), str(path)), key=lambda module: module.size).open()

    return Module(path.name, path.stat().st_size, open_)


def _matching(pattern: re.Pattern[str], names: Iterable[str]) -> list[re.Match[str]]:
    return [found for found in map(pattern.fullmatch, names) if found]


def _dumped_module(folder: Path, names: Sequence[str]) -> Module | None:
    snapshots = sorted(_matching(_SNAPSHOT, names), key=lambda found: int(found[2]))
    # A compilation that crashed has no last file, but its snapshots lead up to the crash.
    first, last = _matching(_BEFORE, names) or snapshots, _matching(_AFTER, names)
    ends = {kind.value: found[0] for kind, found in ((Kind.HLO, first), (Kind.COMPILED, last)) if found}
    if not ends:
        return None
    paths = {stage: folder / found[0] for stage, found in ends.items()}
    name = next(iter(ends.values()))[1]

    def open_() -> Contents:
        stages = {stage: _program(path) for stage, path in paths.items()}
        short_name = _OF_MODULE.sub("", name, count=1)[1:] or name
        buffers = buffers_beside(paths[Kind.COMPILED.value]) if last else None
        return Contents(short_name, Fixed(stages, partial(_passes, folder, snapshots)), buffers)

    return Module(name, max(path.stat().st_size for path in paths.values()), open_)


def _program(path: Path, changed: bool | None = None) -> Stored:
    def piece() -> Piece:
        return pieces_in(read_path(path), str(path))[0]

    def graph(prefix: str) -> Graph:
        return graph_of(piece(), str(path), prefix)

    return Stored(graph, lambda: piece().text, changed=changed)


def _passes(folder: Path, snapshots: Sequence[re.Match[str]]) -> list[tuple[str, Stored]]:
    passes = []
    before: Path | None = None
    for snapshot in snapshots:
        path, pipeline, name = folder / snapshot[0], snapshot[3], snapshot[4]
        changed = _differ(before, path) if before else None
        # The start of a pipeline is no pass, but shows what XLA did between two pipelines.
        if name != "pipeline-start" or changed:
            passes.append((pipeline if name == "pipeline-start" else name, _program(path, changed)))
        before = path
    return passes


def _differ(one: Path, other: Path) -> bool:
    if ".gz" not in (one.suffix, other.suffix) and os.path.getsize(one) != os.path.getsize(other):
        return True
    return read_path(one) != read_path(other)
