"""The ``parse`` step: the function's Python source as a graph, for display only."""

import linecache
from collections.abc import Callable
from typing import Any

from ..dialects.python import NoSource, read_python
from ..model import Overlay
from ..model.source import file_name
from .kinds import Kind
from .pipeline import Resources
from .program import Stored, empty_graph
from .stage import Stage


class _Source(Stored):
    def function(self) -> Callable[..., Any]:
        return self.value


def parse(stage: Stage, resources: Resources) -> Stored:
    """``stage.value`` is the user's function. Having no source is no failure: the stage only says so."""
    function, name = stage.value, stage.run.name
    key = stage.run.name_of(Kind.SOURCE) or Kind.SOURCE.value
    try:
        graph, text = read_python(function, key, name)
        for file in {node.source.file for node in graph.nodes if node.source}:
            if stage.run.source_files.lines(file) != linecache.getlines(file):
                raise NoSource(f"{file_name(file)} has changed since {name} was loaded")
    except NoSource as reason:
        message = f"{str(reason)[0].upper()}{str(reason)[1:]}. The later stages do not need it."
        graph, text = empty_graph(name, "python", key), f"# {message}"
        return _Source(lambda prefix: graph, lambda: text, function, overlay=Overlay("no source", message))
    return _Source(lambda prefix: graph, lambda: text, function)
