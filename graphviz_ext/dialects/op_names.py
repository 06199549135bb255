"""Where an XLA operation was written: JAX's name stack as text, and the Python frames beside it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ..model import Frame, user_frame

# A slash inside brackets, as in "jvp(a/b)" or "gather[name=a/b]", does not part two names.
_PART = re.compile(r"(?:[^/(\[]++|\((?:[^()]++|\([^()]*+\)?)*+\)*+|\[[^\]]*+\]?)++")
_WRAPPED = re.compile(r"(\w+)\((.*)\)")
_CALLS = frozenset({"jit", "pjit", "pmap", "xla_computation"})
# Names that JAX adds for control flow. The graph has regions for them.
_STRUCTURE = re.compile(r"while|body|cond|body_pred|branch_\d+_fun|closed_call|checkpoint|shard_map")


class Place(NamedTuple):
    """The fields of a node that say where it was written, in the node's order."""

    source: Frame | None = None
    stack: tuple[Frame, ...] = ()
    scope: tuple[str, ...] = ()
    transforms: tuple[str, ...] = ()


def without_jax(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    """A stack, outermost first, without the frames of JAX and Python or any that called this package."""
    kept: list[Frame] = []
    for frame in frames:
        if frame.library == "graphviz_ext":
            kept.clear()
        elif frame.library not in ("jax", "python") and frame not in kept[-1:]:
            kept.append(frame)
    return tuple(kept)


def place_of(op_name: str, stack: tuple[Frame, ...]) -> Place:
    """The place of an operation that has a name such as ``jit(f)/transpose(jvp(Model))/Dense_0/add``."""
    first = op_name.partition(";")[0]  # XLA joins the names of operations that it merges.
    path = first.rpartition("/")[0] if first[-1:] not in (")", "]") else "/".join(_PART.findall(first)[:-1])
    return Place(user_frame(stack), stack, *_split(path))


@lru_cache(maxsize=4096)
def _split(path: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    scope: list[str] = []
    transforms: list[str] = []
    for part in _PART.findall(path[:4096]):
        while (found := _WRAPPED.fullmatch(part)) and found[1] not in _CALLS:
            transforms.append(found[1])
            part = found[2]
        if part and not found and not _STRUCTURE.fullmatch(part):
            scope.append(part)
    return tuple(scope), tuple(transforms)
