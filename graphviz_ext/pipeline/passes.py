"""XLA's passes: compile once more with a dump after each, and keep the snapshots compressed in memory."""

from __future__ import annotations

import difflib
import os
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ..model import Error
from .dump import Files, parse_names, snapshots
from .jax_programs import HloText, Lowering
from .run import Passes

#: Above this many operations only the passes that report a change are dumped, to spare the disk.
_DUMP_ALL_UP_TO = 20_000


class Snapshot(HloText):
    """The module as one pass left it."""

    def __init__(self, packed: bytes, lowering: Lowering, changed: bool) -> None:
        super().__init__(partial(_unpack, packed), lowering)
        self.changed = changed


def dump_passes(lowering: Lowering, options: Mapping[str, Any]) -> Passes:
    passes: list[tuple[str, Snapshot]] = []
    small = lowering.tags is None or len(lowering.tags.ids) <= _DUMP_ALL_UP_TO
    with _dumped(lowering, options, everything=small) as files:
        packed = b""
        for name, _, text, changed in snapshots(files):
            if changed or not packed:
                packed = zlib.compress(text.encode(), 1)
            passes.append((name, Snapshot(packed, lowering, changed)))
    if not passes:
        raise Error(f"XLA dumped no passes on {jax.default_backend()}")
    return passes


def check_pass_names(names: Iterable[str], lowering: Lowering, options: Mapping[str, Any]) -> None:
    """XLA accepts any name in silence. A tiny program has most passes; the real one settles the rest."""
    unknown, known = set(names), set()
    tiny = Lowering(jax.jit(lambda x: -x).lower(np.float32(0)))
    for program in (tiny, lowering):
        with _dumped(program, options if program is lowering else {}, everything=True) as files:
            known |= {name for file in parse_names(files) for name in (file.pipeline, file.after)}
        unknown -= known
        if not unknown:
            return
    name = min(unknown)
    close = difflib.get_close_matches(name, known)
    hint = f"did you mean {' or '.join(map(repr, close))}?" if close else "`run.passes` has their names"
    raise Error(f"XLA runs no pass named {name!r} on this program; {hint}")


@contextmanager
def _dumped(lowering: Lowering, options: Mapping[str, Any], everything: bool) -> Iterator[Files]:
    with tempfile.TemporaryDirectory(prefix="graphviz_ext-") as folder:
        # XLA takes ".*" to mean the passes that changed something, and any other pattern literally.
        dump = {"xla_dump_to": folder, "xla_dump_hlo_pass_re": ".+" if everything else ".*"}
        lowering.compile({**options, **dump, "xla_dump_hlo_as_text": True})
        names = parse_names(os.listdir(folder))
        # A backend may compile small modules of its own on the way.
        main = Counter(name.module for name in names).most_common(1)
        paths = [Path(folder, name.file) for name in names if name.module == main[0][0]]
        yield {path.name: partial(path.read_text, "utf-8", "replace") for path in paths}


def _unpack(packed: bytes) -> str:
    return zlib.decompress(packed).decode()
