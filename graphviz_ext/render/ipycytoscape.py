"""A view as an ``ipycytoscape.CytoscapeWidget``."""

import warnings

import ipycytoscape

from ..model import GraphWarning, Overlay
from ..view import View
from .cytoscape import to_cytoscape

#: Each node and edge is a widget there, and Jupyter's server drops messages past a rate of 1000 a second.
_MOST_ELEMENTS = 400


def to_ipycytoscape(view: View) -> ipycytoscape.CytoscapeWidget:
    elements = len(view.nodes) + len(view.edges) + len(view.loops)
    if elements > _MOST_ELEMENTS:
        warnings.warn(
            f"this view has {elements:,} boxes and edges, and ipycytoscape makes a widget of each; beyond about "
            f"{_MOST_ELEMENTS} it may hit Jupyter's message rate limit and never appear. Open fewer groups.",
            GraphWarning,
            stacklevel=3,
        )
    overlay = view.options.overlay
    content = to_cytoscape(view, overlay if isinstance(overlay, Overlay) else None)
    graph = ipycytoscape.Graph()
    # Its own `add_graph_from_json` takes quadratic time, and drops parallel edges.
    graph.nodes.extend(ipycytoscape.Node(**node) for node in content["elements"]["nodes"])
    graph.edges.extend(ipycytoscape.Edge(**edge) for edge in content["elements"]["edges"])
    widget = ipycytoscape.CytoscapeWidget(
        graph, cytoscape_style=content["style"], cytoscape_layout=content["layout"]
    )
    widget.layout.height = "640px"
    return widget
