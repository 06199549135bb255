"""Orders in which every box follows those it needs. Runs of such an order can be grouped without a cycle."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from ..draft import DraftBox
from .group import Needs

T = TypeVar("T")


def authors_order(boxes: Sequence[DraftBox], needs: Needs) -> list[DraftBox]:
    """As the author's code made them, as far as that is known and the dataflow allows.

    A box with no known position, such as a constant, stands just before its first user.
    """
    hinted = any(box.node.order is not None for box in boxes)
    rank: dict[DraftBox, float] = {}
    for box in boxes:
        if box.node.kind != "constant" and (box.node.order is not None or not hinted):
            rank[box] = box.position if box.node.order is None else box.node.order
    if len(rank) == len(boxes) and not hinted:
        return list(boxes)
    floating = set(boxes) - set(rank)
    for box in reversed(boxes):
        for before in needs[box]:
            if before in floating and box in rank:
                rank[before] = min(rank.get(before, rank[box]), rank[box])
    ranked = sorted(boxes, key=lambda box: rank.get(box, -1))
    return keep_together(ranked, ranked, needs)


def keep_together(boxes: Sequence[T], keys: Sequence[Hashable], needs: Mapping[T, Iterable[T]]) -> list[T]:
    """The boxes in a valid order, close to the given one, in which equal keys form as few runs as we can find."""
    index = {box: k for k, box in enumerate(boxes)}
    users: list[list[int]] = [[] for _ in boxes]
    waiting = [0] * len(boxes)
    foreign: Counter[Hashable] = Counter()  # What each key still needs from other keys.
    for k, box in enumerate(boxes):
        for before in needs[box]:
            if (j := index.get(before)) is not None:
                users[j].append(k)
                waiting[k] += 1
                foreign[keys[k]] += keys[j] != keys[k]
    first = {key: k for k, key in reversed(list(enumerate(keys)))}
    whole = sorted(k for key, k in first.items() if not foreign[key])  # Keys that can be finished in one run.
    earliest = [k for k in range(len(boxes)) if not waiting[k]]
    ready = defaultdict(list)
    for k in earliest:
        ready[keys[k]].append(k)

    done: dict[int, None] = {}
    while whole or earliest:
        key = keys[heapq.heappop(whole or earliest)]
        while ready[key]:
            k = heapq.heappop(ready[key])
            done[k] = None
            for user in users[k]:
                waiting[user] -= 1
                if not waiting[user]:
                    heapq.heappush(ready[keys[user]], user)
                    heapq.heappush(earliest, user)
                if keys[user] != key:
                    foreign[keys[user]] -= 1
                    if not foreign[keys[user]]:
                        heapq.heappush(whole, first[keys[user]])
        while earliest and earliest[0] in done:
            heapq.heappop(earliest)
    in_cycles = [box for k, box in enumerate(boxes) if k not in done]
    return [boxes[k] for k in done] + in_cycles
