"""Pairs the nodes of two graphs by what they compute and how they are wired, whatever their names.

Pairs spread from the inputs and outputs. Where that gets stuck, ever weaker likenesses start it again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from ..model import Graph, Node

#: Attributes that only name a node or say where it came from.
_NAMES = frozenset(
    {"name", "op_name", "instruction", "metadata", "sym_name", "callee", "calls", "to_apply", "body"}
    | {"condition", "branch_computations", "true_computation", "false_computation", "called_computations"}
    | {"select", "scatter", "control-predecessors", "number", "operands", "test", "also_from"}
)
Key = Callable[[Node], Hashable | None]


class Matching:
    """``old_of`` and ``new_of`` map ids to ids. ``same_names`` says that a name is an identity."""

    def __init__(self, old: Graph, new: Graph, same_names: bool = False) -> None:
        self.old, self.new = old, new
        self.old_of: dict[str, str] = {}
        self.new_of: dict[str, str] = {}
        #: For a region of the old graph, that of the new.
        self.regions: dict[str, str] = {}
        self._labels: dict[Node, Hashable] = {node: label(node) for node in (*old.nodes, *new.nodes)}
        self._forward: list[tuple[Node, Node]] = []
        self._backward: list[tuple[Node, Node]] = []
        if same_names:
            self._pair_by(lambda node: (node.op, node.id.partition(":")[2]), spread=False)
        self._by_inputs: dict[Hashable, list[Node]] = defaultdict(list)
        for node in reversed(old.nodes):
            if node.id not in self.new_of:
                self._by_inputs[self._wiring(node, old, lambda id: id)].append(node)

        self._pair_regions(old.entry.id, new.entry.id)
        self._spread()
        self._pair_by(lambda node: same_names and node.order is not None and (self._labels[node], node.order))
        self._pair_by(lambda node: _written(node) and (self._labels[node], _written(node)))
        self._pair_neighbours()
        self._pair_by(lambda node: _written(node) and (node.op, _written(node)))
        self._pair_by(lambda node: self._labels[node] if node.kind == "constant" else None)

    def difference(self, new: Node) -> str:
        """How a paired node differs from what it was, in a few words; empty if it does not."""
        old = self.old[self.old_of[new.id]]
        if self._labels[old] != self._labels[new]:
            return _relabelled(old, new)
        if len(old.inputs) != len(new.inputs):
            return f"operands: {len(old.inputs)} → {len(new.inputs)}"
        if self.regions.get(old.region) != new.region:
            callers = self.new.callers(new.region)
            return f"moved into {callers[0].name or callers[0].op}" if callers else "moved to the top"
        for slot, (was, now) in enumerate(zip(old.inputs, new.inputs)):
            before, after = self.old[was], self.new[now]
            if before.kind == after.kind == "constant":
                if self._labels[before] != self._labels[after]:
                    return f"operand {slot}, {_relabelled(before, after)}"
            # An operand that came or went is the change, not its user.
            elif was.id in self.new_of and now.id in self.old_of and (self.new_of[was.id], was.result) != now:
                return f"operand {slot}: {before.name or before.op} → {after.name or after.op}"
        return ""

    def _pair(self, old: Node, new: Node) -> None:
        if old.id in self.new_of or new.id in self.old_of:
            return
        self.new_of[old.id], self.old_of[new.id] = new.id, old.id
        self._forward.append((old, new))
        self._backward.append((old, new))

    def _pair_regions(self, old: str, new: str) -> None:
        if old in self.regions:
            return
        self.regions[old] = new
        a, b = self.old.regions[old], self.new.regions[new]
        for olds, news in ((a.inputs, b.inputs), (a.outputs, b.outputs)):
            self._pair_border([self.old[id] for id in olds], [self.new[id] for id in news])

    def _pair_border(self, olds: Sequence[Node], news: Sequence[Node]) -> None:
        if len(olds) != len(news):
            self._pair_by(lambda node: node.name or None, olds, news, spread=False)
            self._pair_by(lambda node: node.types, olds, news, spread=False)
            return
        for old, new in zip(olds, news):
            self._pair(old, new)

    def _wiring(self, node: Node, graph: Graph, old_id: Callable[[str], str | None]) -> Hashable | None:
        """The node's label and operands, by their ids in the old graph; ``None`` if one has none yet."""
        operands: list[Hashable] = []
        for port in node.inputs:
            operand = graph[port]
            known = self._labels[operand] if operand.kind == "constant" else old_id(port.id)
            if known is None:
                return None
            operands.append((known, port.result))
        return self._labels[node], tuple(operands)

    def _spread(self) -> None:
        """Pair what is surely the same: first like users of like operands, then like operands of a pair."""
        while self._forward or self._backward:
            if not self._forward:
                old, new = self._backward.pop()
                self._pair_operands(old, new, self._labels.__getitem__)
                continue
            old, new = self._forward.pop()
            for ours, theirs in zip(old.calls, new.calls):
                self._pair_regions(ours.region, theirs.region)
            if new.kind == "constant":
                continue
            for user in self.new.users(new):
                if user.id not in self.old_of:
                    self._pair_with_last(
                        self._by_inputs.get(self._wiring(user, self.new, self.old_of.get)), user
                    )

    def _pair_with_last(self, twins: list[Node] | None, new: Node) -> bool:
        """Pair a new node with the last of these old ones that is still free, if there is one."""
        while twins:
            if (old := twins.pop()).id not in self.new_of:
                self._pair(old, new)
                return True
        return False

    def _pair_operands(self, old: Node, new: Node, key: Key) -> None:
        for was, now in zip(old.inputs, new.inputs):
            if now.id not in self.old_of and key(self.old[was]) == key(self.new[now]):
                self._pair(self.old[was], self.new[now])

    def _pair_by(
        self,
        key: Key,
        olds: Iterable[Node] | None = None,
        news: Iterable[Node] | None = None,
        spread: bool = True,
    ) -> None:
        """Pair unpaired nodes with equal keys, in order."""
        waiting: dict[Hashable, list[Node]] = defaultdict(list)
        for node in reversed(list(self.old.nodes if olds is None else olds)):
            if node.id not in self.new_of and (found := key(node)):
                waiting[found].append(node)
        for node in self.new.nodes if news is None else news:
            if node.id not in self.old_of and self._pair_with_last(waiting.get(key(node)), node) and spread:
                self._spread()

    def _pair_neighbours(self) -> None:
        """Pair nodes with the same operation that share an operand or a user."""
        users: dict[Hashable, list[Node]] = defaultdict(list)
        for old in self.old.nodes:
            if old.id not in self.new_of:
                for port in old.inputs:
                    users[old.op, port.id].append(old)
        for new in self.new.nodes:
            if new.id in self.old_of:
                continue
            for port in new.inputs:
                twins = [
                    n for n in users.get((new.op, self.old_of.get(port.id)), ()) if n.id not in self.new_of
                ]
                if twins and self.new[port].kind != "constant":
                    self._pair(min(twins, key=lambda old: self._labels[old] != self._labels[new]), new)
                    self._spread()
                    break
        for new in reversed(self.new.nodes):
            if new.id in self.old_of:
                self._pair_operands(self.old[self.old_of[new.id]], new, lambda node: node.op)
                self._spread()


def label(node: Node) -> str:
    """What a node is, apart from its names and its operands."""
    attrs = sorted(item for item in node.attrs.items() if item[0] not in _NAMES)
    return f"{node.kind} {node.op} {node.types} {attrs}"


def _relabelled(old: Node, new: Node) -> str:
    was, now = ({"op": n.op, "type": ", ".join(n.types), **n.attrs} for n in (old, new))
    keys = [key for key in {**was, **now} if key not in _NAMES and repr(was.get(key)) != repr(now.get(key))]
    return "; ".join(f"{key}: {was.get(key)} → {now.get(key)}" for key in keys)


def _written(node: Node) -> Hashable | None:
    """Where an operation was written, if that is known."""
    if node.kind != "op" or not (node.stack or node.attrs.get("op_name")):
        return None
    return node.stack, node.attrs.get("op_name")
