"""The text and colours of a box in pictures made in Python, after those of the viewer's light theme."""

import math
from collections import Counter
from typing import NamedTuple

from ..analyses.plain import figure
from ..model import Overlay
from ..view import Box, Edge, View
from .palette import HEAT, HUES, MARKS, THEMES, mix

_LIGHT = THEMES["light"]
_PHASES = ("forward", "backward", "optimizer")
_MOST_SLOTS = 6


class Look(NamedTuple):
    lines: list[str]
    fill: str
    stroke: str
    ink: str = _LIGHT["ink"]
    quiet: str = _LIGHT["quiet"]


class Painter:
    def __init__(self, view: View, overlay: Overlay | None = None) -> None:
        self._overlay = overlay or Overlay("")
        self._boxes = {box.id: box for box in view.nodes}
        self._open = {box.parent for box in view.nodes}
        heat = {id: value for id, value in self._overlay.heat.items() if math.isfinite(value)}
        self._heat = (
            {box.id: sum(heat.get(id, 0) for id in box.members) for box in view.nodes} if heat else {}
        )
        self._hottest = max(self._heat.values(), default=0)

    def look(self, box: Box) -> Look:
        paper, overlay = _LIGHT["paper"], self._overlay
        hue = self._hue(box)
        if box.id in self._open:
            return Look(
                [line for line in (box.label, box.detail) if line],
                mix(paper, hue, 0.05),
                mix(paper, hue, 0.5),
            )

        slots = list(box.slots)
        if len(slots) > _MOST_SLOTS:
            slots[_MOST_SLOTS - 1 :] = [f"… {len(slots) - _MOST_SLOTS + 1} more"]
        captioned = [id for id in box.members if id in overlay.marks] + list(box.members[:1])
        caption = "" if box.group else next(filter(None, map(overlay.captions.get, captioned)), "")
        counts = Counter[str](overlay.marks[id] for id in box.members if id in overlay.marks)
        marks = [MARKS[mark] | {"count": str(counts[mark])} for mark in MARKS if mark in counts]
        signs = "  ".join(mark["sign"] + mark["count"] for mark in marks) if box.group else ""
        title = f"{marks[0]['sign']} {box.label}" if marks and not box.group else box.label
        lines = [title, *filter(None, (box.detail, *slots, caption, self._figure(box), signs))]
        hue = marks[0]["hue"] if marks else hue
        if "error" in counts:
            return Look(lines, hue, hue, paper, paper)
        if self._heat.get(box.id, 0) > 0:
            at = math.sqrt(self._heat[box.id] / self._hottest) * (len(HEAT) - 1)
            low = min(int(at), len(HEAT) - 2)
            ink = paper if at > 0.7 * (len(HEAT) - 1) else _LIGHT["ink"]
            return Look(lines, mix(HEAT[low], HEAT[low + 1], at - low), HUES["movement"], ink, ink)
        strength = 0.06 if self._hottest or box.category in ("input", "output") else 0.15
        return Look(lines, mix(paper, hue, strength), mix(paper, hue, 0.75))

    def label(self, edge: Edge) -> str:
        """An edge's own label, then what the overlay says of its value."""
        return " · ".join(filter(None, (edge.label, self._overlay.edge_labels.get(edge.value))))

    def _figure(self, box: Box) -> str:
        unknown = not self._overlay.unknown.isdisjoint(box.members)
        if heat := self._heat.get(box.id):
            return "≥ " * unknown + figure(heat, self._overlay.unit)
        return "unknown" * unknown

    def _hue(self, box: Box) -> str:
        """A plain group takes the colour of the part of the training step that it is in."""
        outer = box
        while box.category == "group" and outer.parent is not None and outer.category not in _PHASES:
            outer = self._boxes[outer.parent]
        return HUES.get(outer.category if outer.category in _PHASES else box.category, HUES["other"])
