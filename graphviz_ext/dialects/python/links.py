"""Links source nodes to the equations that they made, by line and column."""

import re
from collections import defaultdict

from ...model import Frame, Graph, Node

_LOOPS_AND_BRANCHES = frozenset({"for", "while", "if", "match", "comprehension", "def", "lambda", "opaque"})


def link(source: Graph, jaxpr: Graph) -> dict[str, tuple[str, ...]]:
    """For each source node, its jaxpr nodes. A call, loop or branch has all that were made while it ran."""
    by_line: dict[tuple[str, int], list[Node]] = defaultdict(list)
    for node in source.nodes:
        if node.kind == "op" and (at := node.source):
            for line in range(at.line, (at.end_line or at.line) + 1):
                by_line[at.file, line].append(node)

    known: dict[Frame, list[Node]] = {}
    links: dict[str, list[str]] = defaultdict(list)
    for node in jaxpr.nodes:
        if node.kind != "op":
            continue
        for frame in node.stack:
            if frame not in known:
                known[frame] = _written_at(frame, by_line.get((frame.file, frame.line), []))
        for id in dict.fromkeys(written.id for frame in node.stack for written in known[frame]):
            links[id].append(node.id)

    parameters = {source[id].name: id for id in source.entry.inputs}
    for id in jaxpr.entry.inputs:
        if parameter := parameters.get(re.split(r"\W", jaxpr[id].name)[0]):
            links[parameter].append(id)
    links.update({id: list(jaxpr.entry.outputs) for id in source.entry.outputs})
    return {id: tuple(ids) for id, ids in links.items()}


def _written_at(frame: Frame, nodes: list[Node]) -> list[Node]:
    """Of the nodes on a frame's line, those that were running: the blocks around it, then the expression."""
    if frame.column is None:
        return nodes
    _, end = _span(frame)
    around = [node for node in nodes if node.source and _within(frame, node.source)]
    around.sort(key=lambda node: _span(node.source or frame)[0])
    # Python starts a method call's position at the method's name if that is on a later line: the end decides.
    expressions = [
        node
        for node in around
        if node.op not in _LOOPS_AND_BRANCHES and _span(node.source or frame)[1] == end
    ]
    innermost = [
        node for node in expressions if node.source == expressions[-1].source and node.op != "narrow"
    ]
    # Unpacking an array runs at the whole list of targets, which is no node: each target is one.
    targets = [node for node in nodes if node.op == "getitem" and _within(node.source or frame, frame)]
    return [node for node in around if node.op in _LOOPS_AND_BRANCHES] + (innermost or targets)


def _within(inner: Frame, outer: Frame) -> bool:
    return _span(outer)[0] <= _span(inner)[0] and _span(inner)[1] <= _span(outer)[1]


def _span(frame: Frame) -> tuple[tuple[int, int], tuple[int, int]]:
    return (frame.line, frame.column or 0), (frame.end_line or frame.line, frame.end_column or 0)
