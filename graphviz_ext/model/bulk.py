"""Building many small objects at once."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_postponed: ContextVar[ExitStack | None] = ContextVar("postponed", default=None)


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


def tidy_up(free: Callable[[], object]) -> None:
    """Free working data: now, or at the end of the ``tidying_last`` block that this is called in."""
    if (stack := _postponed.get()) is None:
        free()
    else:
        stack.callback(free)


@contextmanager
def tidying_last() -> Iterator[None]:
    """For while a user waits: freeing a view's working data takes a tenth as long as building the view."""
    with ExitStack() as stack:
        token = _postponed.set(stack)
        try:
            yield
        finally:
            _postponed.reset(token)
