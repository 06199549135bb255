"""The finished disguise of a graph: a tree of boxes, and the edges between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

Category = Literal[
    "input",
    "output",
    "constant",
    "contraction",
    "elementwise",
    "reduction",
    "movement",
    "control",
    "collective",
    "effect",
    "other",
    "group",
    "forward",
    "backward",
    "optimizer",
]
EdgeKind = Literal["data", "far", "order", "loop"]


class Box(NamedTuple):
    """A box, or a group of boxes."""

    id: str
    """A group's path, such as ``forward/Transformer``, which is alike in every stage; otherwise a node id."""
    label: str
    detail: str
    """A second, quieter line: mostly the result's type."""
    category: Category
    parent: str | None
    members: tuple[str, ...]
    """The graph nodes behind the box, the main one first. In a tree, a group lists what no child has."""
    group: bool = False
    repeat: int = 0
    """For a fold of identical children, their number; the label already ends in ``×n``."""
    slots: tuple[str, ...] = ()
    """The names of the parts of a ``(...)`` box."""
    classes: tuple[str, ...] = ()
    tooltip: str = ""


class Edge(NamedTuple):
    """A value's way from box to box. Either end may be a group, but never one that holds the other."""

    source: str
    target: str
    label: str
    members: tuple[str, ...]
    """The graph nodes that are drawn as this edge's label."""
    kind: EdgeKind = "data"
    """``far``: an argument or a value saved for the backward pass, best drawn as a stub inside open groups.
    ``order``: no value flows, but the source runs first. ``loop``: back to the next iteration."""
    classes: tuple[str, ...] = ()
    """``narrowing`` marks a cast that loses precision."""
    value: str = ""
    """The id of the graph node whose result sets out on this edge."""
    operand: str = ""
    """What the target's label or slots call this value; drawn small at the arrowhead, if the target shows."""


@dataclass(frozen=True)
class Tree:
    """Every box, parents before children and siblings in program order, whatever is open or closed."""

    boxes: tuple[Box, ...]
    edges: tuple[Edge, ...]


def crossed(edge: Edge, parents: Mapping[str, str | None]) -> tuple[list[str], list[str]]:
    """Each end of an edge with the groups around it that the other end is not in, innermost first."""
    if parents[edge.source] == parents[edge.target]:
        return [edge.source], [edge.target]
    ends = []
    for end in (edge.source, edge.target):
        line = [end]
        while (parent := parents[line[-1]]) is not None:
            line.append(parent)
        ends.append(line)
    up, down = ends
    while len(up) > 1 and len(down) > 1 and up[-1] == down[-1]:
        up.pop()
        down.pop()
    return up, down
