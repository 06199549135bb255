"""The passes in the files that XLA dumps for one module. Needs no JAX."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from ..model import Graph
from .program import Stored
from .run import Passes

_SNAPSHOT = re.compile(r"(.*)\.(\d{4,})\.([^.]*)\.after_(.*)\.before_.*")
Files = Mapping[str, Callable[[], str]]


class DumpName(NamedTuple):
    """The parts of a snapshot's file name."""

    module: str
    number: int
    pipeline: str
    after: str
    file: str


def parse_names(files: Iterable[str]) -> list[DumpName]:
    """Those of the files that are snapshots, in order."""
    matches = filter(None, map(_SNAPSHOT.fullmatch, files))
    return sorted(DumpName(m[1], int(m[2]), m[3], m[4], m[0]) for m in matches)


def snapshots(files: Files) -> Iterator[tuple[str, str, str, bool]]:
    """Each pass's name, file and text, and whether it changed anything. One text is held at a time."""
    last = None
    for name in parse_names(files):
        text = files[name.file]()
        is_start = name.after == "pipeline-start"
        changed = not is_start if last is None else text != last
        last = text
        # The start of a pipeline is no pass, but may show what XLA did between two pipelines.
        if changed or not is_start:
            yield name.pipeline if is_start else name.after, name.file, text, changed


def passes_of(files: Files, read: Callable[[str, str], Graph]) -> Passes:
    """``read`` takes a text and a prefix, and is called only for the passes that are looked at."""

    def graph(file: str, prefix: str) -> Graph:
        return read(files[file](), prefix)

    return [
        (name, Stored(partial(graph, file), files[file], changed=changed))
        for name, file, _, changed in snapshots(files)
    ]
