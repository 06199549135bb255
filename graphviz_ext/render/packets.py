"""Graphs, trees and overlays as the packets that ``schema.py`` describes."""

import dataclasses
import gzip
import itertools
import json
import math
import string
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import sub
from typing import Any, TypeVar

from ..model import Frame, Graph, Overlay, in_bulk
from ..view import Box, Edge, View
from .schema import (
    BoxRow,
    Column,
    EdgeRow,
    FrameRow,
    GraphPacket,
    LayerPacket,
    ListingPacket,
    NodeRow,
    Packed,
    SourceFile,
    TreePacket,
)

Row = TypeVar("Row", bound=tuple[Any, ...])
ReadFile = Callable[[str, Iterable[int]], SourceFile]
"""Given a path and the lines that a graph refers to, the file as the viewer shows it."""

_LONGEST_VALUE = 1000


def to_json(content: object) -> str:
    return json.dumps(content, separators=(",", ":"), check_circular=False, default=str)


def seal(content: object) -> bytes:
    return gzip.compress(to_json(content).encode(), compresslevel=1, mtime=0)


def pack(kind: type[Row], rows: Sequence[tuple[Any, ...]]) -> Packed[Row]:
    """Rows, whose fields are in the order of ``kind``'s, by column."""
    return _pack_columns(kind, len(rows), dict(zip(kind.__annotations__, zip(*rows))))


def _pack_columns(kind: type[Row], count: int, cells: Mapping[str, Sequence[Any]]) -> Packed[Row]:
    columns = {}
    for name, hint in kind.__annotations__.items() if count else ():
        if hint is int:
            columns[name] = Column(steps=_steps(cells[name]))
        else:
            columns[name] = _numbered(cells[name]) if name in ("id", "name") else _interned(cells[name])
    return {"count": count, "columns": columns}


def _steps(numbers: Sequence[int]) -> list[int]:
    return list(map(sub, numbers, (0, *numbers)))


def _interned(cells: Sequence[Hashable]) -> Column:
    places: dict[Hashable, int] = defaultdict(itertools.count().__next__)
    return Column(steps=_steps(list(map(places.__getitem__, cells))), values=list(places))


def _numbered(names: Sequence[str]) -> Column:
    stems, counters = [], []
    last: dict[str, int] = {}
    for name in names:
        stem = name.rstrip(string.digits)
        digits = name[len(stem) :]
        exact = 0 < len(digits) < 10 and digits[0] != "0"
        stem, number = (stem, int(digits)) if exact else (name, -1)
        stems.append(stem)
        counters.append(number - last.get(stem, -1))
        last[stem] = number
    return {**_interned(stems), "counters": counters}


def row_numbers(graph: Graph) -> dict[str, int]:
    return {node.id: k for k, node in enumerate(graph.nodes)}


def anchored(ids: Sequence[str], rows: Mapping[str, int]) -> tuple[int, tuple[int, ...]]:
    """Nodes as the row of the first and the offsets from it, which repeat where the program does."""
    if len(ids) < 2:
        return (rows[ids[0]], (0,)) if ids else (0, ())
    anchor = rows[ids[0]]
    return anchor, tuple([rows[id] - anchor for id in ids])


@in_bulk()
def graph_packet(graph: Graph, read_file: ReadFile, spelt: Callable[[str], str] = str) -> GraphPacket:
    """``spelt`` may change the text of the nodes' parameters."""
    rows = row_numbers(graph)
    frames: dict[Frame, int] = {}
    stacks: dict[int, tuple[int, ...]] = {}
    attrs: dict[int, tuple[tuple[str, str], ...]] = {}
    nodes = []
    for k, node in enumerate(graph.nodes):
        # Readers share stacks and attributes between nodes, so each is spelled out once.
        if id(node.stack) not in stacks:
            stacks[id(node.stack)] = tuple(frames.setdefault(frame, len(frames)) for frame in node.stack)
        if id(node.attrs) not in attrs:
            attrs[id(node.attrs)] = tuple(
                (name, _spell(spelt(str(value)))) for name, value in node.attrs.items()
            )
        inputs = tuple([(k - rows[port.id], port.result) for port in node.inputs if port.id in rows])
        source = frames.setdefault(node.source, len(frames)) if node.source else -1
        described = node.id, node.kind, node.op, node.name, node.types, node.api, node.scope
        nodes.append((*described, attrs[id(node.attrs)], inputs, source, stacks[id(node.stack)]))

    sources = {node.source for node in graph.nodes}
    shown_lines: dict[str, set[int]] = {frame.file: set() for frame in frames}
    for frame in frames:
        if frame.library is None or frame in sources:
            shown_lines[frame.file].add(frame.line)
    files = {file: k for k, file in enumerate(shown_lines)}
    return {
        "nodes": pack(NodeRow, nodes),
        "frames": pack(FrameRow, [(files[f.file], f.line, f.function, f.library or "") for f in frames]),
        "files": [read_file(file, lines) for file, lines in shown_lines.items()],
    }


def _spell(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]} …"


@in_bulk()
def tree_packet(view: View) -> TreePacket:
    rows = row_numbers(view.graph)
    places = {box.id: k for k, box in enumerate(view.tree.boxes)}
    boxes, edges = _by_field(Box, view.tree.boxes), _by_field(Edge, view.tree.edges)
    for table in (boxes, edges):
        members = [anchored(ids, rows) for ids in table["members"]]
        table["anchor"], table["members"] = zip(*members) if members else ((), ())
    boxes["parent"] = [places.get(id, -1) for id in boxes["parent"]]
    edges["source"] = [places[id] for id in edges["source"]]
    edges["target"] = [places[id] for id in edges["target"]]
    edges["value"] = [rows.get(id, -1) for id in edges["value"]]
    return {
        "name": view.graph.name,
        "boxes": _pack_columns(BoxRow, len(view.tree.boxes), boxes),
        "edges": _pack_columns(EdgeRow, len(view.tree.edges), edges),
        "expanded": sorted(view.expanded),
        "direction": view.options.direction,
        "stubs": view.options.duplicate_free_variables,
        "style": plain(view.options.style),
    }


def _by_field(kind: type[Box | Edge], rows: Sequence[Box | Edge]) -> dict[str, Sequence[Any]]:
    return dict(zip(kind._fields, zip(*rows))) if rows else dict.fromkeys(kind._fields, ())


def layer_packet(overlay: Overlay) -> LayerPacket:
    heat = {id: float(value) for id, value in overlay.heat.items() if math.isfinite(value)}
    return {
        "name": overlay.name,
        "summary": overlay.summary,
        "basis": overlay.basis,
        "heat": heat,
        "unit": overlay.unit,
        "unknown": sorted(overlay.unknown | (overlay.heat.keys() - heat.keys())),
        "marks": dict(overlay.marks),
        "captions": dict(overlay.captions),
        "edge_labels": dict(overlay.edge_labels),
        "blocks": plain(overlay.blocks),
        "focus": list(overlay.focus),
    }


def listing_packet(graph: Graph, text: str, lines: Mapping[str, int]) -> ListingPacket:
    return {"text": text, "steps": _steps([lines.get(node.id) or 0 for node in graph.nodes])}


def plain(value: Any) -> Any:
    """Blocks and the like as JSON data. A dataclass gets its name as ``type``; NaN and inf become text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {"type": type(value).__name__, **plain(vars(value))}
    return plain(value.item()) if getattr(value, "shape", None) == () else str(value)
