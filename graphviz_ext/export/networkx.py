"""Graphs and views as networkx graphs, with attributes that GraphML can hold: text, numbers and booleans."""

from __future__ import annotations

import networkx as nx

from ..model import Graph
from ..view import View
from .text import printable


def graph_to_networkx(graph: Graph) -> nx.MultiDiGraph[str]:
    """A node's parameters are the attributes ``attr.NAME``, as text."""
    result: nx.MultiDiGraph[str] = nx.MultiDiGraph(name=printable(graph.name), dialect=graph.dialect)
    for node in graph.nodes:
        texts = {"kind": node.kind, "op": node.op, "name": node.name, "types": ", ".join(node.types)}
        texts |= {"region": node.region, "calls": " ".join(call.region for call in node.calls)}
        texts |= {"scope": "/".join(node.scope), "source": str(node.source or "")}
        texts |= {f"attr.{name}": str(value) for name, value in node.attrs.items()}
        result.add_node(node.id, **{printable(name): printable(text) for name, text in texts.items()})
    for node in graph.nodes:
        for operand, port in enumerate(node.inputs):
            result.add_edge(port.id, node.id, kind="data", result=port.result, operand=operand)
        for earlier in node.after:
            result.add_edge(earlier, node.id, kind="order")
    return result


def view_to_networkx(view: View) -> nx.MultiDiGraph[str]:
    """The view's ``nodes`` and ``edges``. The ``members`` of each are joined by blanks."""
    result: nx.MultiDiGraph[str] = nx.MultiDiGraph(
        name=printable(view.graph.name), dialect=view.graph.dialect
    )
    for box in view.nodes:
        texts = {
            "label": box.label,
            "detail": box.detail,
            "category": box.category,
            "parent": box.parent or "",
            "members": " ".join(box.members),
        }
        result.add_node(box.id, group=box.group, **{name: printable(text) for name, text in texts.items()})
    for edge in view.edges:
        texts = {"label": edge.label, "kind": edge.kind, "members": " ".join(edge.members)}
        result.add_edge(edge.source, edge.target, **{name: printable(text) for name, text in texts.items()})
    return result
