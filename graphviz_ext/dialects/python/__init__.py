"""Reads a function's Python source as a dataflow graph, for display only. Nothing in it is run.

Each expression is a node, and a variable is the edge from the expression last assigned to it. Branches, loop
bodies, comprehensions and functions are regions, which take values from the regions around them directly.
"""

from .functions import NoSource, loop_around, shapes_read
from .links import link
from .reader import read_python

__all__ = ["NoSource", "link", "loop_around", "read_python", "shapes_read"]
