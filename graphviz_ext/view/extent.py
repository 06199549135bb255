"""An estimate of how large the viewer draws a tree with some groups open, in pixels at full size."""

from collections import defaultdict
from collections.abc import Collection

from .tree import Borders, Box, Tree

# The viewer's measures: see js/src/draw/shapes.ts and js/src/layout/route.ts.
_TITLE, _LINE, _GAP, _FRAME = 25, 14, 19, 50
_LETTER, _SMALL_LETTER, _LONGEST, _STUB = 7.2, 5.8, 44, 135


class Extent:
    def __init__(self, tree: Tree, children: dict[str | None, list[Box]]) -> None:
        self._children = children
        borders = Borders(tree.boxes)
        #: For each box, the siblings that it needs, and whether their line has a label.
        self._needs: dict[str, dict[str, bool]] = defaultdict(dict)
        self._labelled: set[str] = set()  # Boxes at which a labelled line from outside their group ends.
        self._stubbed: set[str] = set()
        labels: dict[tuple[str, str], str | None] = {}
        for edge in tree.edges:
            if edge.kind == "loop":
                continue
            left, entered = borders.crossed(edge)
            ends = entered[-1] if entered else edge.target, left[-1] if left else edge.source
            inner = [edge.target, *entered[:-1]] if entered else []
            if edge.kind == "far":
                self._stubbed.update(inner)
            elif edge.label:
                self._labelled.update(inner)
            labels[ends] = edge.label or labels.get(ends)
        for (target, source), label in labels.items():
            self._needs[target][source] = bool(label)

    def of(self, opened: Collection[str], parent: str | None = None) -> tuple[float, float]:
        """The width and the height."""
        boxes = self._children[parent]
        ranks: dict[str, int] = {}
        for box in boxes:
            ranks[box.id] = max((ranks.get(before, -1) + 1 for before in self._needs[box.id]), default=0)
        # A box that needs nothing stands just above its first user.
        lowest: dict[str, int] = {}
        for box in boxes:
            for before in self._needs[box.id]:
                lowest[before] = min(lowest.get(before, ranks[box.id]), ranks[box.id])
        widths: dict[int, float] = defaultdict(float)
        heights: dict[int, float] = defaultdict(float)
        labelled = set()
        for box in boxes:
            needs = self._needs[box.id]
            rank = ranks[box.id] = ranks[box.id] if needs else lowest.get(box.id, 1) - 1
            width, height = _card(box)
            if box.id in opened:
                inner = self.of(opened, box.id)
                width, height = max(inner[0] + 24, width), inner[1] + _FRAME
            elif box.id in self._stubbed:
                width += _STUB
            if box.id not in opened and (box.id in self._labelled or any(needs.values())):
                labelled.add(rank)
            widths[rank] += width + 16
            heights[rank] = max(heights[rank], height)
            for before in needs:
                for passed in range(ranks.get(before, rank) + 1, rank):
                    widths[passed] += 14
        width = max(widths.values(), default=0)
        gap = _GAP + min(10, width / 100)  # A line that moves far sideways gets more room.
        return width, sum(heights.values()) + gap * (len(heights) - 1) + (gap - 5) * len(labelled)


def _card(box: Box) -> tuple[float, float]:
    lines = [line for line in (box.detail, *box.slots[:6]) if line]
    small = max((min(len(line), _LONGEST) for line in lines), default=0) * _SMALL_LETTER
    width = max(min(len(box.label), _LONGEST) * _LETTER, small) + (38 if box.group else 24)
    return width, _TITLE + _LINE * len(lines)
