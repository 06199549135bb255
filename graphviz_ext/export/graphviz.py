"""Laying out and drawing DOT with the Graphviz in pygraphviz's wheels."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..model import Error

_LOCK = threading.Lock()  # Graphviz keeps global state.


def draw(dot: str, *formats: str) -> list[bytes]:
    """The graph in each of Graphviz's output formats, laid out once."""
    with _LOCK, _quiet():
        import pygraphviz

        graph = pygraphviz.AGraph(string=dot)
        try:
            if len(formats) == 1:
                return [graph.draw(format=formats[0], prog="dot")]
            graph.layout("dot")
            return [graph.draw(format=format) for format in formats]
        except (ValueError, OSError) as error:
            raise Error(f"Graphviz could not draw the graph: {error}") from error
        finally:
            graph.close()


@contextmanager
def _quiet() -> Iterator[None]:
    """Fontconfig and Graphviz write warnings of no consequence straight to the process's standard error."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
