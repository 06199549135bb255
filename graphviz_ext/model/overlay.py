"""What an analysis has to say about a graph, as plain data that the viewer can draw without knowing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Basis = Literal["measured", "xla", "estimate", "exact"]
Mark = Literal["added", "removed", "changed", "error", "path", "warning"]
Unit = Literal["", "bytes", "flops", "seconds"]
Cell = str | int | float | None


@dataclass(frozen=True)
class Text:
    text: str
    code: bool = False
    """Set in a fixed-width face, with its line breaks."""


@dataclass(frozen=True)
class Facts:
    """Pairs of a name and its value."""

    title: str
    items: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Row:
    cells: tuple[Cell, ...]
    """``None`` shows as "unknown"."""
    nodes: tuple[str, ...] = ()
    """The nodes that a click on the row selects."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    units: tuple[Unit, ...] = ()
    """How to format the numbers of each column."""


@dataclass(frozen=True)
class Series:
    style: Literal["line", "area", "bars", "points"]
    x: tuple[float, ...]
    y: tuple[float, ...]
    label: str = ""
    nodes: tuple[str, ...] = ()
    """For each point, the node that a click on it selects."""


@dataclass(frozen=True)
class Chart:
    title: str
    series: tuple[Series, ...]
    x_label: str = ""
    y_label: str = ""
    y_unit: Unit = ""
    log: bool = False
    """Both axes are logarithmic."""


@dataclass(frozen=True)
class Grid:
    """A picture of labelled tiles, such as the devices that hold the parts of an array."""

    title: str
    cells: tuple[tuple[str, ...], ...]
    row_label: str = ""
    column_label: str = ""


Block = Text | Facts | Table | Chart | Grid


@dataclass(frozen=True)
class Overlay:
    """Figures, marks and notes on the nodes of one graph, keyed by node id."""

    name: str
    summary: str = ""
    basis: Basis = "exact"
    """Where the figures come from."""
    heat: Mapping[str, float] = field(default_factory=dict)
    """Each node's own figure, without that of the nodes inside it. A closed group shows the sum."""
    unit: Unit = ""
    unknown: frozenset[str] = frozenset()
    """Nodes whose figure is not known. They make a group's sum a lower bound."""
    marks: Mapping[str, Mark] = field(default_factory=dict)
    captions: Mapping[str, str] = field(default_factory=dict)
    """A short line in the node's box."""
    edge_labels: Mapping[str, str] = field(default_factory=dict)
    """Text on the edges that leave a node."""
    notes: Mapping[str, tuple[Block, ...]] = field(default_factory=dict)
    """What the side panel adds when the node is selected."""
    blocks: tuple[Block, ...] = ()
    """The report that stands beside the graph."""
    focus: tuple[str, ...] = ()
    """Nodes to select and bring into sight when the overlay is picked."""
