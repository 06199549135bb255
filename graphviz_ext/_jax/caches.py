"""Work that JAX must do from the start, though its caches hold the answer."""

import itertools
from contextlib import AbstractContextManager
from typing import Any

from . import private

_unused = itertools.count(1_000_000)


def past_caches() -> AbstractContextManager[Any]:
    """In this block and thread, no trace or lowering that was cached is found, and none made here is found later.

    Every cache is keyed by the flags. This one is among them, and only a call of a jitted function reads it.
    """
    return private("Tracing past JAX's caches", "jax._src.config:pgle_profiling_runs")(next(_unused))
