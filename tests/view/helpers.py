"""What every view must keep, and short ways to look at one."""

import re
from collections import Counter

import jax
import networkx as nx

import graphviz_ext as gx
from graphviz_ext.dialects.hlo import read_hlo


def graph_of(f, *args):
    return gx.graph(jax.jit(f).trace(*args))


def view_of(f, *args, **options):
    view = graph_of(f, *args).view(**{"expand": "all", **options})
    check(view)
    return view


def boxes(view):
    return [box.label for box in view.nodes]


def marks(view):
    return [edge.label for edge in view.edges if edge.label]


def ops_behind(view, item):
    return sorted(view.graph[id].op for id in item.members if view.graph[id].kind == "op")


def named(items, label):
    (found,) = [item for item in items if item.label == label]
    return found


def check(view):
    """No node is lost, no edge dangles, no cycle is drawn, and no group is crowded."""
    listed = {id for item in (*view.nodes, *view.edges) for id in item.members}
    assert listed == {node.id for node in view.graph.nodes}
    ids = [box.id for box in view.tree.boxes]
    assert len(ids) == len(set(ids))
    assert {end for edge in view.edges for end in edge[:2]} <= {box.id for box in view.nodes}
    assert nx.is_directed_acyclic_graph(nx.DiGraph(edge[:2] for edge in view.edges))
    assert max(Counter(box.parent for box in view.tree.boxes).values(), default=0) <= 60


def check_every_depth(graph, **options):
    view = graph.view(**options)
    check(view)
    for depth in range(max((id.count("/") for id in view.groups), default=0) + 2):
        check(view.with_expanded(id for id in view.groups if id.count("/") < depth))
    return view


def stripped(text):
    """The graph of a module's text without its metadata, and with numbers for all names."""
    text = re.sub(r',? metadata=\{(?:"(?:[^"\\]|\\.)*"|[^"}])*\}', "", text)
    text = re.sub(r"(?ms)^(FileNames|FunctionNames|FileLocations|StackFrames)$.*?^$", "", text)
    defined = dict.fromkeys(
        re.findall(r"(?m)^\s*(?:ROOT |ENTRY )?%?([\w.-]+\.\d+|(?<=%)[\w.-]+) [=({]", text)
    )
    numbers = {name: f"region.{k}" for k, name in enumerate(defined)}
    names = r"(?<![\w.-])(?:[\w.-]+\.\d+|(?<=%)[\w.-]+)(?![\w.-])"
    graph = read_hlo(re.sub(names, lambda match: numbers.get(match[0], match[0]), text), "")
    assert not any(node.scope or node.stack or node.transforms for node in graph.nodes)
    return graph
