"""The ``parse`` step: the function's Python source as a graph, for display only."""

from typing import Any

from .program import Stored, empty_graph
from .stage import Stage


def parse(stage: Stage, resources: Any) -> Stored:
    """``stage.value`` is the user's function."""
    return Stored(lambda prefix: empty_graph(stage.run.name, "python", prefix), value=stage.value)
