"""Reads a user's own networkx graph.

A node's ``label`` (or ``op``) names its box, ``type`` is its second line, and ``group``, a path such as
``"encoder/attention"``, puts it in groups. An edge's ``label`` is drawn on it. An undirected edge is drawn once.
"""

from typing import Any

from ..model import Graph, Node, Port, Region, Type


def read_networkx(graph: Any, prefix: str = "graph") -> Graph:
    import networkx as nx

    directed: Any = nx.MultiDiGraph()
    directed.add_nodes_from(graph.nodes(data=True))
    directed.add_edges_from(graph.edges(data=True))
    # 1 and "1" are different nodes.
    unique = len(set(map(str, directed))) == len(directed)
    ids = {key: f"{prefix}:{key if unique else k}" for k, key in enumerate(directed)}
    position = {key: k for k, key in enumerate(directed)}

    cycles: Any = nx.condensation(directed)
    members = {part: sorted(keys, key=position.__getitem__) for part, keys in cycles.nodes(data="members")}
    order = nx.lexicographical_topological_sort(cycles, key=lambda part: position[members[part][0]])
    nodes = []
    for key in (key for part in order for key in members[part]):
        data = directed.nodes[key]
        edges = list(directed.in_edges(key, data=True))
        attrs = {
            str(name): value if type(value) in (bool, int, str) else str(value)
            for name, value in data.items()
        }
        if any("label" in edge for _, _, edge in edges):
            attrs["edge labels"] = tuple(str(edge.get("label", "")) for _, _, edge in edges)
        nodes.append(
            Node(
                ids[key],
                "op",
                str(data.get("op", key)),
                prefix,
                name=str(key),
                inputs=tuple(Port(ids[source]) for source, _, _ in edges),
                types=(Type(data["type"]),) if "type" in data else (),
                attrs=attrs,
                scope=tuple(filter(None, str(data.get("group", "")).split("/"))),
            )
        )
    name = str(graph.name or "graph")
    return Graph(name, "networkx", nodes, [Region(prefix, name, ordered=False)])
