"""The modules of an ``--xla_dump_to`` or profile folder, told from the names of its files.

None is read until it is shown. XLA writes ``module_0007.jit_step.before_optimizations.txt``, the same
``after_optimizations``, and between them a numbered snapshot for each pass. Any other file that begins like a
program is a module by itself.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial

from ..model import Error, Graph
from ..pipeline import Kind, Stored
from ..pipeline.base_run import Fixed
from . import bytecode, protos
from .content import decode
from .modules import Contents, Module
from .pieces import Piece, has_module
from .program import graph_of, modules_in, pieces_in
from .tree import Entry, Folder

_ENDING = r"(?:\.txt|\.hlo|\.hlo\.pb)(?:\.gz|\.zst)?"
_PROFILE = re.compile(r".*\.xplane\.pb(?:\.gz|\.zst)?")
_OF_MODULE = re.compile(r"(?:\d+[.-])?module_\d+")
_BEFORE = re.compile(rf"(.*)\.before_optimizations{_ENDING}")
_AFTER = re.compile(rf"(.*?)\.(?:(?:sm_[\d.]+a?_|gfx\w+_)?[a-z]+_)?after_optimizations{_ENDING}")
_SNAPSHOT = re.compile(rf"(.*?)\.(\d{{4,}})\.([^.]*)\.after_(.*?)(?:\.before_.*)?{_ENDING}")
_BUFFERS = ("buffer-assignment", "live-range")
_HEAD = 1 << 14
_DEPTH = 8


def modules_in_folder(folder: Folder) -> list[Module]:
    modules = _modules(folder, _DEPTH)
    if not modules:
        raise Error(
            f"{folder.label}: expected a folder with HLO or MLIR files, such as --xla_dump_to makes, or with a "
            "profile; found none"
        )
    return modules


def buffer_names(name: str) -> list[str]:
    """What the files with XLA's listing of the buffers of this optimized module may be called."""
    stem = re.sub(f"{_ENDING}$", "", name)
    return [f"{stem}-{kind}.txt{packed}" for kind in _BUFFERS for packed in ("", ".gz", ".zst")]


def buffers_beside(name: str, files: Mapping[str, Entry]) -> Callable[[], str] | None:
    found = [files[other] for other in buffer_names(name) if other in files]
    return (lambda: "\n".join(decode(each.read(), each.label) for each in found)) if found else None


def _modules(folder: Folder, depth: int) -> list[Module]:
    """The modules in a folder; if it has none, those in the folders below it, such as one for each host."""
    dumped: dict[str, list[str]] = defaultdict(list)
    others: list[str] = []
    for name in folder.files:
        found = _OF_MODULE.match(name)
        (dumped[found[0]] if found else others).append(name)
    modules = []
    for names in dumped.values():
        if module := _dumped_module(folder.files, names):
            modules.append(module)
        else:
            others += names
    if profiles := list(filter(_PROFILE.fullmatch, others)):
        # The other hosts ran the same programs, and the protos beside a profile are copies of its own.
        first = folder.files[profiles[0]]
        modules += modules_in(first.read(), first.label)
        modules += [_lone_module(name, folder.files[name])._replace(size=0) for name in profiles[1:]]
        others = [name for name in others if name not in profiles and not name.endswith(".hlo_proto.pb")]
    modules += [
        _lone_module(name, folder.files[name]) for name in others if _is_program(name, folder.files[name])
    ]
    if modules or not depth:
        return modules
    below = {name: _modules(inner(), depth - 1) for name, inner in folder.folders.items()}
    return [
        module._replace(name=f"{name}/{module.name}") for name, found in below.items() for module in found
    ]


def _is_program(name: str, entry: Entry) -> bool:
    if name.endswith(".hlo_proto.pb"):
        return True
    head = entry.head(_HEAD)
    try:
        return head.startswith(bytecode.MAGIC) or protos.is_hlo_proto(head) or has_module(decode(head, name))
    except Error:
        return False


def _lone_module(name: str, entry: Entry) -> Module:
    def open_() -> Contents:
        return max(modules_in(entry.read(), entry.label), key=lambda module: module.size).open()

    return Module(name, entry.size, open_)


def _matching(pattern: re.Pattern[str], names: Iterable[str]) -> list[re.Match[str]]:
    """Protos count only where there is no text."""
    found = [found for found in map(pattern.fullmatch, names) if found]
    return [each for each in found if ".hlo.pb" not in each[0]] or found


def _dumped_module(files: Mapping[str, Entry], names: Sequence[str]) -> Module | None:
    snapshots = sorted(_matching(_SNAPSHOT, names), key=lambda found: int(found[2]))
    # A compilation that crashed has no last file, but its snapshots lead up to the crash.
    first, last = _matching(_BEFORE, names) or snapshots, _matching(_AFTER, names)
    ends = {kind.value: found[0] for kind, found in ((Kind.HLO, first), (Kind.COMPILED, last)) if found}
    if not ends:
        return None
    name = next(iter(ends.values()))[1]

    def open_() -> Contents:
        stages = {stage: _program(files[found[0]]) for stage, found in ends.items()}
        short_name = _OF_MODULE.sub("", name, count=1)[1:] or name
        buffers = buffers_beside(last[0][0], files) if last else None
        return Contents(short_name, Fixed(stages, partial(_passes, files, snapshots)), buffers)

    return Module(name, max(files[found[0]].size for found in ends.values()), open_)


def _program(entry: Entry, changed: bool | None = None) -> Stored:
    def read() -> Piece:
        return pieces_in(entry.read(), entry.label)[0]

    piece = cache(read) if ".pb" in entry.label[-7:] else read  # Turning a proto into text takes a process.

    def graph(prefix: str) -> Graph:
        return graph_of(piece(), entry.label, prefix)

    return Stored(graph, lambda: piece().text, changed=changed)


def _passes(files: Mapping[str, Entry], snapshots: Sequence[re.Match[str]]) -> list[tuple[str, Stored]]:
    passes = []
    before: Entry | None = None
    for snapshot in snapshots:
        entry, pipeline, name = files[snapshot[0]], snapshot[3], snapshot[4]
        changed = _differ(before, entry) if before else None
        # The start of a pipeline is no pass, but shows what XLA did between two pipelines.
        if name != "pipeline-start" or changed:
            passes.append((pipeline if name == "pipeline-start" else name, _program(entry, changed)))
        before = entry
    return passes


def _differ(one: Entry, other: Entry) -> bool:
    packed = any(entry.label.endswith((".gz", ".zst")) for entry in (one, other))
    return (not packed and one.size != other.size) or one.read() != other.read()
