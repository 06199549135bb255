"""A view as an ``ipycytoscape.CytoscapeWidget``."""

import warnings

import ipycytoscape

from ..model import GraphWarning, Overlay
from ..view import View
from .cytoscape import to_cytoscape

#: Each node and edge is a widget there, and Jupyter's server drops messages past a rate of 1000 a second.
_MOST_ELEMENTS = 400
_TALLEST = 860
_LEGIBLE_ZOOM = 0.8


def to_ipycytoscape(view: View) -> ipycytoscape.CytoscapeWidget:
    elements = len(view.nodes) + len(view.edges) + len(view.loops)
    if elements > _MOST_ELEMENTS:
        warnings.warn(
            f"this view has {elements:,} boxes and edges, and ipycytoscape makes a widget of each; beyond about "
            f"{_MOST_ELEMENTS} it may hit Jupyter's message rate limit and never appear. Open fewer groups.",
            GraphWarning,
            stacklevel=4,
        )
    overlay = view.options.overlay
    content = to_cytoscape(view, overlay if isinstance(overlay, Overlay) else None)
    graph = ipycytoscape.Graph()
    # Its own `add_graph_from_json` takes quadratic time, and drops parallel edges.
    graph.nodes.extend(ipycytoscape.Node(**node) for node in content["elements"]["nodes"])
    graph.edges.extend(ipycytoscape.Edge(**edge) for edge in content["elements"]["edges"])
    # It would fit the picture to the height that it has before ours is applied.
    placed = [node for node in content["elements"]["nodes"] if "position" in node]
    height = max((node["position"]["y"] + node["data"]["height"] for node in placed), default=0) + 30
    zoom = max(_LEGIBLE_ZOOM, min(1, _TALLEST / height))
    layout = {**content["layout"], "fit": False, "zoom": zoom, "pan": {"x": 0, "y": 0}}
    widget = ipycytoscape.CytoscapeWidget(
        graph, cytoscape_style=content["style"], cytoscape_layout=layout, zoom=zoom
    )
    widget.layout.height = f"{min(_TALLEST, round(height * zoom))}px"
    return widget
