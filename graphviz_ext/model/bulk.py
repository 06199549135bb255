"""Building many small objects at once."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def in_bulk() -> Iterator[None]:
    """Hold back Python's cycle collector, also as a decorator.

    Everything made while a graph or view is built stays alive, so a collection finds nothing, and each one
    walks JAX's whole heap: on a training step they take as long as the work itself.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
