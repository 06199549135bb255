"""The warnings that JAX gives during a step, each with the place in the program that it was given at."""

import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any, NamedTuple

from ..model import library_of


class Warned(NamedTuple):
    message: str
    calls: tuple[tuple[str, int], ...]
    """The file and line of each of the user's frames, innermost first."""


@contextmanager
def noting_warnings() -> Iterator[list[Warned]]:
    """They are shown as ever, under the user's own filters."""
    noted: list[Warned] = []
    show, thread = warnings.showwarning, get_ident()

    def note(message: Any, *rest: Any) -> None:
        if get_ident() == thread:
            frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None)]
            owners = [library_of(file) for file, _ in frames]
            start = next((k for k, owner in enumerate(owners) if owner not in ("python", "graphviz_ext")), 0)
            if owners[start] == "jax" and "graphviz_ext" in owners[start:]:
                inside = range(start, owners.index("graphviz_ext", start))
                noted.append(Warned(str(message), tuple(frames[k] for k in inside if owners[k] is None)))
        show(message, *rest)

    with warnings.catch_warnings():  # Makes Python forget which it has shown once, in an earlier call.
        pass
    warnings.showwarning = note  # type: ignore[assignment]
    try:
        yield noted
    finally:
        if warnings.showwarning is note:
            warnings.showwarning = show
