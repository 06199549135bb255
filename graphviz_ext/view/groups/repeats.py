"""Folds neighbours that really are the same: the same operations, parameters, types, constants and wiring."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import count
from operator import attrgetter

from ...model import Graph
from ..draft import DraftBox
from .group import Group, Item, leaves, own_boxes, stem

LONGEST_TURN = 64
"""The most neighbours that one turn of an unrolled loop is looked for in."""
FEWEST_LOOSE = 12
"""Loose boxes are folded only when that hides at least this many."""

# Attributes that name or number a node, and say nothing about what it computes.
_INCIDENTAL = {
    "op_name", "metadata", "instruction", "calls", "to_apply", "body", "condition", "branch_computations",
    "called_computations", "true_computation", "false_computation", "select", "scatter", "callee", "channel_id",
    "channel_handle", "control-predecessors", "scheduling_name", "location",
}  # fmt: skip


class Sameness:
    """Signatures that are equal just when two lists of items do the same to what they are given.

    Which weights they are given is no difference, be they arguments, slices of one, or closed-over arrays.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._signatures: dict[Hashable, int] = {}
        self._single: dict[Item, int] = {}
        self._sizes: dict[Item, int] = {}

    def of(self, items: Sequence[Item]) -> int:
        if len(items) != 1:
            return self._signature(items)
        if items[0] not in self._single:
            self._single[items[0]] = self._signature(items)
        return self._single[items[0]]

    def size(self, item: Item) -> int:
        """The number of operations in an item, which rules out most pairs of large groups at little cost."""
        if item not in self._sizes:
            if isinstance(item, DraftBox):
                return item.node.kind == "op"
            self._sizes[item] = sum(map(self.size, (*item.owners, *item.children)))
        return self._sizes[item]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return _number_nodes(self._graph)

    def _signature(self, items: Sequence[Item]) -> int:
        boxes = [box for box in leaves(items) if box.node.kind != "constant" or not box.attrs.get("elided")]
        members = [id for box in boxes for id in box.members]
        inside = dict(zip(members, count())).get
        outside: dict[Hashable, int] = {}
        number = self._numbers.__getitem__
        merged = [id for box in boxes if len(box.members) > 1 for id in box.members]
        parts: list[Hashable] = [
            *map(number, members),
            # How the nodes that one box stands for feed each other.
            tuple([inside(port.id) for node in map(self._graph.__getitem__, merged) for port in node.inputs]),
        ]
        for box in boxes:
            parts.append(len(box.members))
            for wire in box.inputs:
                position = inside(wire.value.id)
                if wire.source is None or position is not None:
                    carried = tuple(map(number, wire.members)) if wire.members else ()
                    parts.append((wire.slot, position, wire.result, carried))
                elif wire.kind == "data" and "index" not in wire.classes:
                    which = outside.setdefault((wire.value, wire.result, wire.marks), len(outside))
                    own = wire.marks and tuple([mark for mark in wire.marks if mark.startswith(("T", "@"))])
                    # For a wire with no slot, the types of the nodes that the box absorbed speak.
                    parts.append((wire.slot, which, own, wire.slot >= 0 and box.operand_type(wire.slot)))
        return self._signatures.setdefault(tuple(parts), len(self._signatures))


def _number_nodes(graph: Graph) -> dict[str, int]:
    """For a node's id, a number that it shares with the nodes of the same operation, types and parameters."""
    ids, ops, types, attrs = (
        list(map(attrgetter(name), graph.nodes)) for name in ("id", "op", "types", "attrs")
    )
    distinct = dict(zip(map(id, attrs), attrs))  # Like nodes share theirs.
    spelled = {key: _spell(each) for key, each in distinct.items()}
    keys = zip(ops, types, map(spelled.__getitem__, map(id, attrs)))
    numbers: dict[Hashable, int] = {}
    return dict(zip(ids, map(numbers.setdefault, keys, count())))


def _spell(attrs: Mapping[str, object]) -> str:
    if _INCIDENTAL.issuperset(attrs):
        return ""
    return repr([item for item in attrs.items() if item[0] not in _INCIDENTAL])


def fold(items: list[Item], sameness: Sameness) -> list[Item]:
    """The items, with each run of identical turns in a group of its own."""
    numbers: dict[Hashable, int] = {}
    tokens = [numbers.setdefault(_token(item), len(numbers)) for item in items]
    if len(numbers) == len(items):
        return items
    last = {token: k for k, token in enumerate(tokens)}
    folded: list[Item] = []
    start = 0
    while start < len(items):
        turns = _turns(items, tokens, start, sameness) if last[tokens[start]] > start else []
        folded.append(_repeat(turns) if turns else items[start])
        start += sum(map(len, turns)) or 1
    return folded


def _token(item: Item) -> Hashable:
    """A cheap first test of sameness."""
    if isinstance(item, DraftBox):
        return item.node.op, item.node.types, len(item.members)
    if item.owners:  # Thousands of fusions may stand in a row, so their operation alone says too little.
        return item.why, item.owners[0].op, item.owners[0].node.types, _fused(item.owners[0])
    return item.why, _family(item), item.repeat


def _fused(box: DraftBox) -> Hashable:
    return (
        tuple([inner.node.op for body in box.bodies for inner in body.boxes]) if box.op == "fusion" else None
    )


def _family(group: Group) -> str:
    """Libraries number the scopes of a module's instances; a function's name is all its own."""
    return stem(group.name) if group.why == "scope" else group.name


def _turns(items: list[Item], tokens: list[int], start: int, sameness: Sameness) -> list[list[Item]]:
    """The longest run of identical turns from here, if it is worth folding."""
    best: list[list[Item]] = []
    found: list[int] = []
    for size in range(1, min(LONGEST_TURN, (len(items) - start) // 2) + 1):
        if tokens[start + size] != tokens[start] or any(size % period == 0 for period in found):
            continue
        pattern = tokens[start : start + size]
        named = size == 1 and isinstance(items[start], Group)
        fewest = 2 if named else 3
        if tokens[start : start + fewest * size] != pattern * fewest:
            continue
        turns = [items[start : start + size]]
        pairs = zip(turns[0], items[start + size : start + 2 * size])
        if any(isinstance(one, Group) and sameness.size(one) != sameness.size(other) for one, other in pairs):
            continue
        signature = sameness.of(turns[0])
        for at in range(start + size, len(items), size):
            if tokens[at : at + size] != pattern or sameness.of(items[at : at + size]) != signature:
                break
            turns.append(items[at : at + size])
        if len(turns) >= fewest:
            found.append(size)
            if (named or sum(len(leaves(turn)) for turn in turns) >= FEWEST_LOOSE) and (
                len(turns) * size > sum(map(len, best))
            ):
                best = turns
    return best


def _repeat(turns: list[list[Item]]) -> Group:
    children: list[Item] = [
        turn[0] if len(turn) == 1 else Group(f"turn {k}", turn, "part") for k, turn in enumerate(turns)
    ]
    return Group(_name(turns[0]), children, "repeat", repeat=len(turns))


def _name(turn: list[Item]) -> str:
    groups = dict.fromkeys(_family(item) for item in turn if isinstance(item, Group))
    if 0 < len(groups) <= 3:
        return ", ".join(groups)
    return describe(list(own_boxes(turn)))


def describe(boxes: Sequence[DraftBox]) -> str:
    """A name for boxes that have none: their source lines, or else their first and last operations."""
    sources = [box.node.source for box in boxes if box.node.source is not None]
    if sources and len({source.file for source in sources}) == 1:
        first, last = min(source.line for source in sources), max(source.line for source in sources)
        if first < last or all(box.node.stack[-1:] == (box.node.source,) for box in boxes):
            return f"line {first}" if first == last else f"lines {first}–{last}"
    return " … ".join(box.node.api or box.op for box in dict.fromkeys((boxes[0], boxes[-1])))
