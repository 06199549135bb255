"""``gx.graph``: the graph of an object that is a program already."""

import sys

from .dialects.networkx import read_networkx
from .model import Graph
from .pipeline import Run, Stage, run_of


def graph(obj: object) -> Graph:
    """The graph of a jaxpr, a ``Traced``, ``Lowered`` or ``Compiled`` object, or a networkx graph."""
    if isinstance(obj, Graph):
        return obj
    if isinstance(obj, Stage):
        return obj.graph
    if isinstance(obj, Run):
        return obj[obj.current].graph
    networkx = sys.modules.get("networkx")
    if networkx is not None and isinstance(obj, networkx.Graph):
        return read_networkx(obj)
    return run_of(obj)[0].graph
