"""Cuts a crowded group into parts, where few edges cross."""

import math
from itertools import accumulate, pairwise

from ..draft import DraftBox
from .group import MOST_BOXES, Group, Item, Needs, own_boxes
from .repeats import describe

_USUAL = 30


def split(items: list[Item], needs: Needs, most: int = MOST_BOXES) -> list[Item]:
    """At most ``most`` items: these, or parts that hold them, in as many levels as it takes."""
    while len(items) > most:
        parts = [items[start:stop] for start, stop in pairwise(_cuts(items, needs))]
        items = [Group(_name(part, k, len(parts)), part, "part") for k, part in enumerate(parts)]
        most = min(most, _USUAL)
    return items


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


def _name(part: list[Item], position: int, count: int) -> str:
    first, last = part[0], part[-1]
    if (
        isinstance(first, Group)
        and isinstance(last, Group)
        and first.name != last.name
        and first.why != "part"
    ):
        return f"{first.name} … {last.name}"
    numbered = f"part {position + 1} of {count}"
    return (
        f"{numbered}: {describe(list(own_boxes(part)))}"
        if all(isinstance(i, DraftBox) for i in part)
        else numbered
    )
