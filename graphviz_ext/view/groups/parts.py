"""Cuts a crowded group into parts: where few edges cross, around the user's code, or to fit a screen."""

import math
from collections import Counter
from itertools import accumulate, groupby, pairwise

from ..draft import DraftBox
from .group import MOST_BOXES, Group, Item, Needs, leaves, needs_among, own_boxes
from .names import describe

_USUAL = 30
_MOST_ROWS, _MOST_COLUMNS = 12, 6


def split(items: list[Item], needs: Needs, most: int = MOST_BOXES) -> list[Item]:
    """At most ``most`` items: these, or parts that hold them, in as many levels as it takes."""
    while len(items) > most:
        parts = [items[start:stop] for start, stop in pairwise(_cuts(items, needs))]
        items = [Group(_name(part), part, "part") for part in parts]
        most = min(most, _USUAL)
    return items


def around_own_code(items: list[Item], needs: Needs) -> list[Item]:
    """Where a library calls the user's function, the library's work before and after it is a box each."""
    if len(items) < 5 or not any(map(_has_own_code, items)):
        return items
    result: list[Item] = []
    for foreign, same in groupby(items, _is_a_librarys):
        run = list(same)
        result += [Group(_name(run), split(run, needs), "part")] if foreign and len(run) > 1 else run
    return result


def _has_own_code(item: Item) -> bool:
    return isinstance(item, Group) and (item.own or any(map(_has_own_code, item.children)))


def _is_a_librarys(item: Item) -> bool:
    if isinstance(item, Group):
        return (
            item.why not in ("scope", "phase")
            and not _has_own_code(item)
            and _is_a_librarys(leaves([item])[-1])
        )
    return item.node.kind == "op" and bool(item.node.stack and item.node.stack[-1].library)


def within_a_screen(items: list[Item], needs: Needs) -> list[Item]:
    """The top level cannot be closed, so its smallest neighbours are joined until it is neither too tall nor too wide."""
    sizes = {item: len(leaves([item])) for item in items}
    total = sum(sizes.values())

    def role(item: Item) -> str:
        if isinstance(item, DraftBox):
            return item.node.kind if item.node.kind != "constant" else "op"
        major = item.why == "phase" or item.own or 10 * sizes[item] >= total
        return "" if major or not item.children else "op"

    joined = items
    for most in (3, 4, 6, 8, 12, 24, MOST_BOXES):
        if _fits(joined, needs):
            break
        joined = []
        for kind, same in groupby(items, role):
            run = list(same)
            if not kind or (kind != "op" and len(run) <= _MOST_COLUMNS):
                joined += run
                continue
            count = math.ceil(len(run) / most) if kind == "op" else 1
            parts = [run[len(run) * k // count : len(run) * (k + 1) // count] for k in range(count)]
            joined += [Group(_name(part), part, "part") if len(part) > 1 else part[0] for part in parts]
    return joined


def _fits(items: list[Item], needs: Needs) -> bool:
    rows: dict[Item, int] = {}
    for item, before in needs_among(items, needs).items():
        rows[item] = max((rows.get(other, 0) + 1 for other in before), default=0)
    columns = Counter(rows.values())
    return len(columns) <= _MOST_ROWS and max(columns.values(), default=0) <= _MOST_COLUMNS


def _cuts(items: list[Item], needs: Needs) -> list[int]:
    index = {box: k for k, item in enumerate(items) for box in own_boxes([item])}
    last_use: dict[DraftBox, int] = {}
    for box, k in index.items():
        last_use.update((before, k) for before in needs[box] if index.get(before, k) < k)
    change = [0] * (len(items) + 1)
    for box, k in last_use.items():
        change[index[box] + 1] += 1
        change[k + 1] -= 1
    crossing = list(accumulate(change))
    # Few parts of a handful each are no better than a few parts too many, so aim at a balanced tree.
    size = len(items) / math.ceil(len(items) / min(_USUAL, max(12, math.sqrt(len(items)))))
    cuts = [0]
    while len(items) - cuts[-1] > 1.5 * size:
        aim = cuts[-1] + size
        near = range(int(aim - size / 3), int(aim + size / 3) + 1)
        cuts.append(min(near, key=lambda cut: (crossing[cut], abs(cut - aim))))
    return [*cuts, len(items)]


def _name(part: list[Item]) -> str:
    """The first and last of a row of named groups; else what the part does."""
    groups = [item for item in part if isinstance(item, Group)]
    if len(groups) == len(part) and all(group.why in ("scope", "call", "turn") for group in groups):
        first, last = groups[0].name, groups[-1].name
        return f"{first} … {last}" if first != last else first
    motifs = dict.fromkeys(group.name for group in groups if group.why == "motif")
    return ", ".join([*list(motifs)[:2], describe(part, sized=not motifs)])
