"""Everything that passes between Python and the viewer.

This is the only definition: ``python -m scripts.write_schema`` makes ``js/src/schema.ts`` from it, from the
overlay's blocks and from the palette. A packet is gzipped JSON.
"""

from typing import Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar

from ..model.node import Kind
from ..model.overlay import Basis, Block, Mark, Unit
from ..view.tree import Category, EdgeKind

R = TypeVar("R")
#: A stage with more nodes takes too much time and memory to be got ready unasked.
LARGE_STAGE = 50_000


class Column(TypedDict):
    """One field of every row. Row ``i`` has ``values[sum(steps[:i + 1])]``, or without values that sum."""

    steps: list[int]
    values: NotRequired[list[object]]
    counters: NotRequired[list[int]]
    """For names such as ``add.12``, whose value is ``add.``: the step from the last number of that value.

    A name that ends in no number has the number -1.
    """


class Packed(TypedDict, Generic[R]):
    """Rows stored by column, each distinct value once, so that a regular program compresses to little."""

    count: int
    columns: dict[str, Column]


class NodeRow(NamedTuple):
    id: str
    kind: Kind
    op: str
    name: str
    types: tuple[str, ...]
    api: str
    scope: tuple[str, ...]
    attrs: tuple[tuple[str, str], ...]
    inputs: tuple[tuple[int, int], ...]
    """For each operand, how many rows back its node is, and which of that node's results."""
    source: int
    """A row of the frames, or -1."""
    stack: tuple[int, ...]


class FrameRow(NamedTuple):
    file: int
    line: int
    function: str
    library: str


class SourceFile(TypedDict):
    name: str
    lines: list[tuple[int, str]]
    """The numbered lines near those that the graph refers to."""


class GraphPacket(TypedDict):
    nodes: Packed[NodeRow]
    frames: Packed[FrameRow]
    files: list[SourceFile]


class BoxRow(NamedTuple):
    id: str
    label: str
    detail: str
    category: Category
    parent: int
    """A row of the boxes, or -1."""
    anchor: int
    members: tuple[int, ...]
    """Rows of the nodes, counted from ``anchor``."""
    group: bool
    repeat: int
    slots: tuple[str, ...]
    classes: tuple[str, ...]
    tooltip: str


class EdgeRow(NamedTuple):
    source: int
    target: int
    label: str
    anchor: int
    members: tuple[int, ...]
    kind: EdgeKind
    classes: tuple[str, ...]
    value: int
    """The row of the node whose result sets out on the edge, or -1."""
    operand: str
    result: int


class TreePacket(TypedDict):
    """All that it takes to draw a view and open its groups. The graph's packet is for selecting and searching."""

    name: str
    boxes: Packed[BoxRow]
    edges: Packed[EdgeRow]
    expanded: list[str]
    direction: Literal["TB", "LR"]
    stubs: bool
    """Whether far edges are drawn as stubs inside open groups."""
    style: list[dict[str, object]]


class LayerPacket(TypedDict):
    """An overlay. Its notes come apart, since a kernel sends only those of the selection."""

    name: str
    summary: str
    basis: Basis
    heat: dict[str, float]
    unit: Unit
    unknown: list[str]
    marks: dict[str, Mark]
    captions: dict[str, str]
    edge_labels: dict[str, str]
    blocks: list[Block]
    focus: list[str]


class ListingPacket(TypedDict):
    text: str
    steps: list[int]
    """Their running sum is, for each node, its line of the text counted from 1, or 0."""


class Wish(TypedDict):
    """What the user asks to see."""

    module: str
    """Which of a file's programs."""
    stage: str
    overlay: str
    against: str
    """The stage to compare with, or nothing."""
    raw: bool
    text: bool
    passes: bool


class StageInfo(TypedDict):
    key: str
    name: str
    computed: bool
    nodes: int | None
    seconds: float | None
    changed: bool | None
    error: str


class Offer(TypedDict):
    name: str
    title: str
    runs_program: bool


class Outline(TypedDict):
    """What is shown, and what else there is to see."""

    shown: Wish
    modules: list[str]
    stages: list[StageInfo]
    passes: list[StageInfo]
    overlays: list[Offer]
    can: list[Literal["raw", "text", "passes", "diff"]]
    error: str
    findings: list[Block]
    fate: str
    """What became of the selection on its way to this stage."""


class Status(TypedDict):
    busy: bool
    message: str
    """What is being done or, when not busy, why it failed."""
    fraction: float | None


class Link(NamedTuple):
    """Where one node is in another stage."""

    anchor: int
    nodes: tuple[int, ...]
    inferred: bool
    fate: str


class Archive(TypedDict):
    """An exported page's data."""

    outline: Outline
    origin: str
    """The stage that has links to and from every other."""
    selection: list[str]
    expanded: list[str]
    packets: dict[str, str]
    """In base64, under the keys that ``archive.py`` lists."""
