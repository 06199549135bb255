"""Folds neighbours that have the same operations and wiring. Where sizes or constants differ, the fold says so."""

from collections.abc import Hashable, Sequence
from itertools import groupby

from ..draft import DraftBox
from .differences import differences
from .group import Group, Item, leaves, own_boxes, stem
from .names import describe
from .sameness import Sameness

LONGEST_TURN = 64
"""The most neighbours that one turn of an unrolled loop is looked for in."""
FEWEST_LOOSE = 12
"""Loose boxes are folded only when that hides at least this many."""

Turns = list[list[Item]]


def fold(items: list[Item], sameness: Sameness, loose: bool = True) -> list[Item]:
    """The items, with each run of like turns in a group of its own. Unless ``loose``, a turn is one named group."""
    numbers: dict[Hashable, int] = {}
    tokens = [numbers.setdefault(_token(item), len(numbers)) for item in items]
    if len(numbers) == len(items):
        return items
    last = {token: k for k, token in enumerate(tokens)}
    folded: list[Item] = []
    start = 0
    while start < len(items):
        turns = _like_groups(items, tokens, start, sameness) if _is_named(items[start]) else []
        if loose and last[tokens[start]] > start:
            unrolled = _unrolled(items, tokens, start, sameness)
            turns = max(turns, unrolled, key=lambda turns: sum(map(len, turns)))
        for stage in _stages(turns) if turns else [[[items[start]]]]:
            folded += _repeat(stage, sameness)
            start += sum(map(len, stage))
    return folded


def _is_named(item: Item) -> bool:
    return (
        isinstance(item, Group) and not item.inferred and not (item.owners and item.owners[0].op == "fusion")
    )


def _token(item: Item) -> Hashable:
    """A cheap first test of sameness."""
    if isinstance(item, DraftBox):
        return item.node.op, item.type.dtype, len(item.members), len(item.inputs)
    if item.inferred and item.repeat:
        return item
    if item.owners:  # Thousands of fusions may stand in a row, so their operation alone says too little.
        return (
            item.why,
            item.owners[0].op,
            len(item.owners[0].node.types),
            _fused(item.owners[0]) or item.name,
        )
    return item.why, _family(item), item.repeat


def _fused(box: DraftBox) -> Hashable:
    return (
        tuple([inner.node.op for body in box.bodies for inner in body.boxes]) if box.op == "fusion" else None
    )


def _family(group: Group) -> str:
    """Libraries number the scopes of a module's instances; a function's name is all its own."""
    return stem(group.name) if group.why == "scope" else group.name


def _like_groups(items: list[Item], tokens: list[int], start: int, sameness: Sameness) -> Turns:
    """The groups of one family from here on, as far as they are alike or a few kinds of them alternate."""
    stop = next((k for k in range(start, len(items)) if tokens[k] != tokens[start]), len(items))
    if stop - start < 2:
        return []
    forms = [sameness.of([item]).form for item in items[start:stop]]

    def reach(period: int) -> int:
        end = next((k for k in range(period, len(forms)) if forms[k] != forms[k - period]), len(forms))
        # An odd layer between like ones is no alternation.
        return end if end >= 2 * period else 0

    return [[item] for item in items[start : start + max(map(reach, range(1, 9)))]]


def _unrolled(items: list[Item], tokens: list[int], start: int, sameness: Sameness) -> Turns:
    """The longest run of three or more like turns from here, if it is worth folding."""
    best: Turns = []
    for size in range(1, min(LONGEST_TURN, (len(items) - start) // 3) + 1):
        if tokens[start + size] != tokens[start] or (best and size % len(best[0]) == 0):
            continue
        pattern = tokens[start : start + size]
        if tokens[start : start + 3 * size] != pattern * 3:
            continue
        turns = [items[start : start + size]]
        form = sameness.of(turns[0]).form
        for at in range(start + size, len(items), size):
            if tokens[at : at + size] != pattern or sameness.of(items[at : at + size]).form != form:
                break
            turns.append(items[at : at + size])
        hidden = sum(len(leaves(turn)) for turn in turns)
        if len(turns) >= 3 and hidden >= FEWEST_LOOSE and len(turns) * size > sum(map(len, best)):
            best = turns
    return best


def _stages(turns: Turns) -> list[Turns]:
    """A change in the type of the result starts a new stage, unless every turn changes it."""
    stages = [list(stage) for _, stage in groupby(turns, lambda turn: [*own_boxes(turn[-1:])][-1].type)]
    return stages if len(stages) < len(turns) else [turns]


def _repeat(turns: Turns, sameness: Sameness) -> list[Item]:
    same = len(turns) > 1 and len(set(map(sameness.of, turns))) == 1
    detail = differences([sameness.nodes(turn) for turn in turns]) if len(turns) > 2 and not same else None
    if detail == "" and len({sameness.of(turn).form for turn in turns}) == 1:
        detail = "differ in size"  # Of what they are given.
    if not (same or detail):
        return [item for turn in turns for item in turn]
    children: list[Item] = [
        turn[0] if len(turn) == 1 else Group(f"turn {k}", turn, "turn") for k, turn in enumerate(turns)
    ]
    quiet = all(isinstance(item, Group) and item.quiet for item in turns[0])
    return [Group(_name(turns[0]), children, "repeat", repeat=len(turns), detail=detail, quiet=quiet)]


def _name(turn: Sequence[Item]) -> str:
    groups = dict.fromkeys(_family(item) for item in turn if isinstance(item, Group))
    return ", ".join(groups) if 0 < len(groups) <= 3 else describe(turn, sized=False)
