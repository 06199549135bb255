"""Which groups are open. The first view opens what tells most and still fits a screen."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from ..model import Error
from .tree import Borders, Box, Tree

FEWEST_BOXES = 5
MOST_BOXES = 30
MOST_IF_NEED_BE = 40
"""How many boxes there may be, rather than hide nearly the whole program in one."""
MOST_ROWS = 14
WIDEST_ROW = 7
ALWAYS_WHOLE = 24
"""A tree with no more boxes opens whole, however tall it is."""


def open_groups(tree: Tree, expand: str | int | Collection[str]) -> frozenset[str]:
    groups = {box.id: box for box in tree.boxes if box.group}
    if expand == "auto":
        return _FirstView(tree).choose()
    if expand == "all":
        return frozenset(groups)
    if isinstance(expand, int):
        return frozenset(id for id in groups if id.count("/") < expand)
    opened: set[str] = set()
    for path in expand:
        id: str | None
        for id in _named(path, groups):
            while id is not None:
                opened.add(id)
                id = groups[id].parent
    return frozenset(opened)


def _named(path: str, groups: Collection[str]) -> list[str]:
    """The group with this path, or else all whose path ends in it."""
    found = [path] if path in groups else [id for id in groups if id.endswith(f"/{path}")]
    if not found:
        near = get_close_matches(str(path), groups, 3, 0.3) or list(groups)[:3]
        hint = f"did you mean {' or '.join(map(repr, near))}?" if near else "this view has none"
        raise Error(f"there is no group {path!r} to expand; {hint}")
    return found


def _is_forward(path: str) -> bool:
    return "forward" in path.split("/")


class _FirstView:
    def __init__(self, tree: Tree) -> None:
        self.children: dict[str | None, list[Box]] = defaultdict(list)
        self.weight: dict[str | None, int] = defaultdict(int)
        for box in tree.boxes:
            self.children[box.parent].append(box)
        for box in reversed(tree.boxes):
            self.weight[box.parent] += self.weight[box.id] + 1
        borders = Borders(tree.boxes)
        self.needs: dict[str, set[str]] = defaultdict(set)
        for edge in tree.edges:
            if edge.kind != "loop":
                left, entered = borders.crossed(edge)
                self.needs[entered[-1] if entered else edge.target].add(left[-1] if left else edge.source)

    def choose(self) -> frozenset[str]:
        everything = self._all_below(None)
        if self._count(everything) <= ALWAYS_WHOLE or self._fits(everything):
            return frozenset(everything)
        opened: set[str] = set()
        queue = self._openable(None)
        while queue:
            # The forward pass is the author's own code, so it goes first.
            box = max(queue, key=lambda box: (_is_forward(box.id), self.weight[box.id]))
            queue.remove(box)
            if self._is_worth_opening(box, opened):
                opened.add(box.id)
                queue += self._openable(box.id)
        for id in sorted(opened, key=lambda id: (not _is_forward(id), id)):
            if self._fits(whole := opened | self._all_below(id)):
                opened = whole
        return frozenset(opened)

    def _is_worth_opening(self, box: Box, opened: set[str]) -> bool:
        """A large share of the program in one box says little, but so does a row of numbered parts."""
        weight, children = self.weight[box.id], self.children[box.id]
        count = self._count(opened | {box.id})
        if self._count(opened) < FEWEST_BOXES:
            return count <= MOST_IF_NEED_BE
        if box.category == "optimizer" or all(child.label.startswith("part ") for child in children):
            return False
        if weight >= 0.7 * self.weight[None]:
            return count <= MOST_IF_NEED_BE
        large = weight >= 0.1 * self.weight[None] and 3 * weight >= self.weight[box.parent]
        return (large or box.category in ("forward", "control")) and self._fits(opened | {box.id})

    def _openable(self, parent: str | None) -> list[Box]:
        return [
            box
            for box in self.children[parent]
            if box.group and not box.repeat and "library" not in box.classes
        ]

    def _all_below(self, parent: str | None) -> set[str]:
        return {id for box in self._openable(parent) for id in (box.id, *self._all_below(box.id))}

    def _count(self, opened: Iterable[str]) -> int:
        return sum(len(self.children[id]) for id in (None, *opened))

    def _fits(self, opened: set[str]) -> bool:
        if self._count(opened) > MOST_BOXES:
            return False
        rows, widest = self._measure(None, opened)
        return rows <= MOST_ROWS and widest <= WIDEST_ROW

    def _measure(self, parent: str | None, opened: set[str]) -> tuple[float, int]:
        """An estimate of the rows that a layered layout takes, and of the most boxes side by side in a group."""
        bottom: dict[str, float] = {}
        rows: Counter[float] = Counter()
        widest = 0
        for box in self.children[parent]:
            height, width = self._measure(box.id, opened) if box.id in opened else (0.5, 0)
            top = max((bottom.get(before, 0) for before in self.needs[box.id]), default=0)
            bottom[box.id] = top + height + 0.5
            rows[top] += 1
            widest = max(widest, width)
        return max(bottom.values(), default=0), max(widest, *rows.values(), 0) if parent else widest
