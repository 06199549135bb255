import networkx as nx
import pytest

import graphviz_ext as gx
from tests.view.helpers import boxes, check, marks


def drawn_edges(view):
    labels = {box.id: box.label for box in view.nodes}
    return sorted((labels[edge.source], labels[edge.target]) for edge in view.edges)


def test_labels_and_groups_are_used():
    graph = nx.DiGraph(name="mine")
    graph.add_node("b", label="Bee", group="hive/cell", type="f32[2]")
    graph.add_edge("a", "b", label="feeds")
    view = gx.graph(graph).view()
    check(view)
    assert (boxes(view), marks(view)) == (["a", "hive", "cell", "Bee"], ["feeds"])
    assert view.nodes[-1].detail == "f32[2]"


@pytest.mark.parametrize(
    "graph",
    [
        nx.cycle_graph(5, nx.DiGraph),
        nx.DiGraph([(1, 1), (1, 2)]),
        nx.MultiDiGraph([(1, 2), (1, 2)]),
        nx.karate_club_graph(),
        nx.gnp_random_graph(150, 0.02, seed=0, directed=True),
        nx.DiGraph([(1, "1"), ("1", (0, 1))]),
        nx.DiGraph(),
    ],
)
def test_every_node_and_edge_is_drawn(graph):
    view = gx.graph(graph).view(expand="all")
    assert sorted(box.label for box in view.nodes if not box.group) == sorted(map(str, graph))
    assert drawn_edges(view) == sorted((str(a), str(b)) for a, b in graph.edges())
