"""What a failed step leaves: the program as far as it got, with the error on it."""

from ..model import Graph, Overlay, Text
from .program import empty_graph
from .stage import Stage


def explain(error: Exception, step: str, before: Stage) -> tuple[Graph, Overlay]:
    """Called straight after the failure. The graph's ids have the step's name as their prefix."""
    message = f"{type(error).__name__}: {error}"
    overlay = Overlay("error", message.partition("\n")[0], blocks=(Text(message, code=True),))
    return empty_graph(before.run.name, "jaxpr", step), overlay
