"""Groups that the program does not name, but its dataflow shows: layers, their blocks, motifs and phases."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import groupby, pairwise

from ...model import Graph
from ..draft import Body, DraftBox
from ..rules.xla_loops import trip_count
from ..structure import MOTIFS, Match, Motif, MotifFinder, Spine, Step, phases_of
from ..structure.operations import HEAVY
from ..structure.training import PHASES
from .differences import differences
from .group import FEW, Group, Item, Needs, leaves
from .level import Level
from .motifs import says, with_motifs
from .names import describe

Items = list[Item]
#: The motifs that a block or a layer is known by.
_MAIN = ("attention", "routing", "gated MLP", "MLP", "convolution block")
_SMALL_CALL = 12
_EMBEDDING = next(motif for motif in MOTIFS if motif.name == "embedding")


class Inference:
    """``finish`` is given the children of each group that is made here, to fold and split them."""

    def __init__(
        self,
        graph: Graph,
        needs: Needs,
        motifs: Iterable[Motif],
        fold: bool,
        finish: Callable[[Items], Items],
    ) -> None:
        self._graph, self._needs, self._motifs, self._fold, self._finish = graph, needs, motifs, fold, finish
        self._depths: set[int | None] = set()  # Of the stacks of layers that are loops.

    @cached_property
    def _order(self) -> dict[str, int]:
        return {node.id: k for k, node in enumerate(self._graph.nodes)}

    @cached_property
    def _finder(self) -> MotifFinder:
        return MotifFinder(self._motifs)

    def _level(self, items: Sequence[Item]) -> Level:
        return Level(items, self._graph, self._order, self._needs)

    def phases(self, boxes: list[DraftBox]) -> list[str]:
        """A phase for each box, in which none comes before one that it needs; none if there is no gradient."""
        level = self._level(boxes)
        by_step = phases_of(level.steps)
        if not by_step:
            return []
        ranks = dict.fromkeys(boxes, len(PHASES) - 1)
        for box in reversed(boxes):
            steps = level.steps_of(box)
            own = [PHASES.index(by_step[step]) for step in [s for s in steps if s.op in HEAVY] or steps[-1:]]
            ranks[box] = min([ranks[box], *own])
            for before in self._needs[box]:
                if before in ranks:
                    ranks[before] = min(ranks[before], ranks[box])
        return [PHASES[ranks[box]] for box in boxes]

    def motifs_in(self, items: Sequence[Item]) -> list[str]:
        return [match.motif.name for match in self._finder.find(self._level(items).steps)]

    def among_few(self, items: Items, around: Sequence[str]) -> Items:
        """Motifs in the program's own code, where no group ``around`` says the same. Names stay in sight."""
        loose = [item for item in items if _is_loose(item)]
        boxes = leaves(loose)
        in_a_loop = boxes and (owner := boxes[0].body.owner) and owner.op in ("scan", "while")
        if not (in_a_loop or any(not box.node.stack or not box.node.stack[-1].library for box in boxes)):
            return items  # A library names the parts of a model, but not the gates of a cell.
        level = self._level(loose)
        found = self._finder.find(level.steps)
        found = [match for match in found if not any(says(name, match.motif.name) for name in around)]
        return with_motifs(items, level, found, feeders=False)

    def among_many(self, items: Items) -> Items:
        """Stacks of layers with what comes before and after them, and motifs."""
        level = self._level(items)
        return _Model(self, level).items()

    def loop(self, box: DraftBox, body: Body, children: Items) -> Group | None:
        """A ``while`` over stacked weights is a stack of layers. So is its like in the backward pass."""
        if not self._fold or (count := trip_count(self._graph, box.node) or 0) < 2:
            return None
        inside = [inner for inner in body.live() if inner.node.kind == "op"]
        products = [step for step in self._level(inside).steps if step.op in HEAVY] if inside else []
        stacked = [step for step in products if any(map(_is_sliced, step.operands))]
        parts = _main_parts(children) or [name for name in _MAIN if inside and name in self.motifs_in(inside)]
        if 2 * len(stacked) <= len(products) or not (parts or count in self._depths):
            return None
        self._depths.add(count)
        return Group(
            "layer", children, "program", repeat=count, owners=(box,), inferred=True, parts=(*parts,)
        )


class _Model:
    """A crowded level in the order of its spine."""

    def __init__(self, inference: Inference, level: Level) -> None:
        self.inference, self.level, self.spine = inference, level, Spine(level.steps)
        places = level.places(self.spine)
        self.ordered = sorted(level.items, key=places.__getitem__)
        self.places = sorted(places.values())

    def items(self) -> Items:
        stacks = [(cuts[0], cuts[-1], group) for cuts in self.spine.stacks() if (group := self._stack(cuts))]
        stacks += [
            (place, place + 1, item)
            for place, item in zip(self.places, self.ordered)
            if isinstance(item, Group) and is_stack(item) and not stacks
        ]
        if not stacks:
            return self._blocks(0, len(self.spine.steps) + 1, keep_order=True)
        first, end = stacks[0][0], len(self.spine.steps) + 1
        items = self._start(self._blocks(0, first))
        for (start, stop, stack), following in zip(stacks, [*(each[0] for each in stacks[1:]), None]):
            items += self._between(start, stop) if stack.owners else [stack]
            items += self._head(stop, end) if following is None else self._rest(stop, following)
        return items

    def _between(self, start: int, stop: int) -> Items:
        return self.ordered[bisect_left(self.places, start) : bisect_left(self.places, stop)]

    def _named(self, items: Items) -> Items:
        found = self.inference._finder.find(self.level.steps_in(items))
        named = with_motifs(items, self.level, found, feeders=True)
        self._finish_motifs(named)
        return named

    def _finish_motifs(self, items: Items) -> None:
        for item in items:
            if isinstance(item, Group) and item.why == "motif":
                self._finish_motifs(item.children)
                item.children = self.inference._finish(item.children)

    def _group(self, name: str, items: Items) -> Group:
        return Group(name, self.inference._finish(items), "part", inferred=True)

    def _blocks(self, start: int, stop: int, keep_order: bool = False) -> Items:
        """Each residual block as a group, unless there is only one."""
        blocks = self.spine.blocks(start, stop)
        if len(blocks) < 2:
            return self._named(list(self.level.items) if keep_order else self._between(start, stop))
        items: Items = []
        for a, b in pairwise(sorted({start, stop, *(end for block in blocks for end in block)})):
            inside = self._named(self._between(a, b))
            main = _main_parts(inside)
            name = f"{main[0].removesuffix(' block')} block" if main else describe(inside)
            items += [self._group(name, inside)] if (a, b) in blocks and len(inside) > 1 else inside
        return items

    def _stack(self, cuts: list[int]) -> Group | None:
        turns = [self._between(*ends) for ends in pairwise(cuts)]
        if not self.inference._fold or not all(turns):
            return None
        steps = [[step for step in self.level.steps_in(turn) if step.origin == "data"] for turn in turns]
        # The turns of an iteration use one matrix. Layers have weights of their own.
        weights = [
            {each.value for s in own if s.op in HEAVY for each in s.operands if each.origin == "given"}
            for own in steps
        ]
        own_weights = all(a - b for a, b in pairwise(weights))
        convolves = any(step.op == "conv" for step in steps[0])
        name = ("block" if convolves else "layer") if own_weights else describe(turns[0], sized=False)
        layers: Items = [
            Group(
                f"{name if own_weights else 'turn'} {k}",
                self.inference._finish(self._blocks(*ends)),
                "turn",
                inferred=own_weights,
            )
            for k, ends in enumerate(pairwise(cuts))
        ]
        telling = [
            [
                each.node
                for step in own
                for each in (step, *(o for o in step.operands if o.op == "outside" and o.number is not None))
            ]
            for own in steps
        ]
        detail = differences(telling, parameters=False) or None
        return Group(
            name,
            layers,
            "repeat",
            "group",
            detail,
            len(layers),
            inferred=own_weights,
            parts=(*_main_parts(layers),),
        )

    def _start(self, items: Items) -> Items:
        """What leads up to the first layer."""
        steps = self.level.steps_in(items)
        products = [step for step in steps if step.op in HEAVY]
        if products and all(step.op == "conv" for step in products) and self._is_fed(products[0]):
            return [self._group("stem", items)]
        picks = [
            s
            for s in steps
            if s.op in ("gather", "dot") and {o.origin for o in s.operands} == {"given", "side"}
        ]
        if (
            not picks
            or not set(products) <= set(picks)
            or any(_is_motif(item, _EMBEDDING.name) for item in items)
        ):
            return items
        data = frozenset(step for step in steps if step.origin == "data")
        return with_motifs(items, self.level, [Match(_EMBEDDING, data)], feeders=True)

    def _is_fed(self, product: Step) -> bool:
        """Whether a convolution takes the program's input, and not a gradient."""
        source = product.operands[0]
        while source.operands:
            source = source.operands[0]
        return source.origin == "given"

    def _head(self, start: int, stop: int) -> Items:
        """After the last layer, up to a last product with a weight."""
        ahead = [k for k in range(start, len(self.spine.steps)) if self.spine.steps[k].op in (*HEAVY, "loop")]
        last = self.spine.steps[ahead[-1]] if 0 < len(ahead) <= 2 else None
        if last is None or last.op != "dot" or not any(each.origin == "given" for each in last.operands):
            return self._rest(start, stop)
        rest = self.spine.steps[ahead[-1] + 1 :]
        end = (
            stop
            if all(step.size * 8 >= last.size or step.reduced for step in rest) and len(rest) < 8
            else ahead[-1] + 1
        )
        head = self._named(self._between(start, end))
        return [self._group("head", head)] * bool(head) + self._rest(end, stop)

    def _rest(self, start: int, stop: int) -> Items:
        """Beside a stack of layers, a row of small things is one box."""
        items: Items = []
        for large, same in groupby(self._blocks(start, stop), lambda item: len(leaves([item])) > 4 * FEW):
            run = list(same)
            items += (
                run if large or len(run) < 4 else [Group(describe(run), self.inference._finish(run), "part")]
            )
        return items


def _is_loose(item: Item) -> bool:
    if isinstance(item, DraftBox):
        return item.node.kind == "op"
    kernel = bool(item.owners) and item.owners[0].closed
    return kernel or (
        item.why in ("call", "program") and not item.repeat and len(leaves([item])) <= _SMALL_CALL
    )


def _is_motif(item: Item, name: str) -> bool:
    return isinstance(item, Group) and item.why == "motif" and item.name == name


def is_stack(item: Item) -> bool:
    return isinstance(item, Group) and item.inferred and item.repeat > 0


def _is_sliced(step: Step) -> bool:
    """Whether it is one layer's part of a stacked array, maybe scaled or rounded."""
    for _ in range(6):
        if step.op == "dynamic_slice":
            return step.origin == "given"
        larger = [each for each in step.operands if each.size * 2 > step.size or each.origin == "given"]
        if step.op in HEAVY or not larger:
            break
        step = max(larger, key=lambda each: each.size)
    return False


def _main_parts(items: Sequence[Item]) -> list[str]:
    found: dict[str, None] = {}
    for item in items:
        if isinstance(item, Group) and item.why == "motif" and item.name in _MAIN:
            found[item.name] = None
        elif isinstance(item, Group) and not item.owners:
            found |= dict.fromkeys(_main_parts(item.children))
    return list(found)
