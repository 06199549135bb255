"""The longest way through a model, and the layers that repeat along it. The order of the program plays no part."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from operator import itemgetter

from .dataflow import Step
from .operations import HEAVY

#: With the heavy steps, these tell one kind of layer from another.
_LANDMARKS = {
    "sum",
    "reduce_max",
    "exp",
    "tanh",
    "sigmoid",
    "sin",
    "cos",
    "erf",
    "erfc",
    "max",
    "clamp",
    "loop",
}
_LONGEST_SHORTCUT = 8
"""A residual connection passes no more heavy steps. A value that goes further, as in a U-Net, joins no block."""
_LONGEST_LAYER = 160
"""In landmarks."""


class Spine:
    """Places count along ``steps``. A cut at ``k`` lies before step ``k``, and no shortcut passes it."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = _longest_way(steps)
        self.places = {step: k for k, step in enumerate(self.steps)}
        self._heavy = list(accumulate((step.op in HEAVY for step in self.steps), initial=0))
        self.cuts = self._cuts(steps)

    def heavy(self, start: int, stop: int) -> int:
        return self._heavy[stop] - self._heavy[start]

    def _cuts(self, steps: Sequence[Step]) -> list[int]:
        joins = dict(self.places)  # Where each step's result first meets the spine.
        passing = [0] * (len(self.steps) + 2)
        for step in reversed(steps):
            if (stop := joins.get(step)) is None:
                continue
            for operand in step.operands:
                if (start := self.places.get(operand)) is None:
                    joins[operand] = min(joins.get(operand, stop), stop)
                    continue
                passed = self.heavy(start + 1, stop + 1)
                residual = self.steps[stop].op == "add" and passed <= _LONGEST_SHORTCUT
                if stop > start + 1 and (residual or not passed):
                    passing[start + 2] += 1
                    passing[stop + 1] -= 1
        return [k for k, count in enumerate(accumulate(passing[:-1])) if not count]

    def blocks(self, start: int, stop: int) -> list[tuple[int, int]]:
        """The residual blocks between two cuts."""
        cuts = self.cuts[bisect_left(self.cuts, start) : bisect_right(self.cuts, stop)]
        return [(a, b) for a, b in pairwise(cuts) if b > a + 1 and self.heavy(a, b)]

    def stacks(self) -> list[list[int]]:
        """For each run of like layers, the cuts before, between and after them."""
        marks = [k for k, step in enumerate(self.steps) if step.op in HEAVY or step.op in _LANDMARKS]
        numbers: dict[Hashable, int] = {}
        tokens = [numbers.setdefault(_token(self.steps[k]), len(numbers)) for k in marks]
        # Before each landmark, and after the last: the cuts between it and the one before.
        gaps = [
            self.cuts[bisect_right(self.cuts, before) : bisect_right(self.cuts, after)]
            for before, after in pairwise([-1, *marks, len(self.steps)])
        ]

        def merit(run: range) -> tuple[int, int, bool, int]:
            heavy_first = self.steps[marks[run[0]]].op in HEAVY
            return self.heavy(marks[run[0]], marks[run[-1] - 1] + 1), -run.step, heavy_first, -run[0]

        taken = [False] * len(marks)
        found: list[list[int]] = []
        for run in sorted(_runs(tokens, list(map(bool, gaps))), key=merit, reverse=True):
            free = [(at, not any(taken[at : at + run.step])) for at in run[:-1]]
            for starts in (
                [at for at, _ in same] for is_free, same in groupby(free, itemgetter(1)) if is_free
            ):
                stop = starts[-1] + run.step
                if len(starts) > 1 and merit(run)[0]:
                    taken[starts[0] : stop] = [True] * (stop - starts[0])
                    # The last layer ends as far behind its last landmark as the one before it does.
                    cuts = [gaps[at][-1] for at in starts]
                    end = marks[stop - 1] + cuts[-1] - marks[starts[-1] - 1]
                    found += self._stages([*cuts, min(gaps[stop], key=lambda cut: abs(cut - end))])
        return sorted(found)

    def _stages(self, cuts: list[int]) -> Iterator[list[int]]:
        """A change in the size of the result starts a new stage, unless every layer changes it."""
        runs = groupby(pairwise(cuts), lambda ends: self.steps[ends[1] - 1].size)
        stages = [[layers[0][0], *(stop for _, stop in layers)] for layers in (list(run) for _, run in runs)]
        for stage in stages if len(stages) < len(cuts) - 1 else [cuts] * (len(cuts) > 3):
            # Two matmuls in a row are no stack of layers.
            if len(stage) > 3 or (len(stage) == 3 and self.heavy(stage[0], stage[-1]) > 2):
                yield stage


def _longest_way(steps: Sequence[Step]) -> list[Step]:
    length: dict[Step, int] = {}
    before: dict[Step, Step | None] = {}
    for step in steps:
        best, most = None, 0
        for operand in step.operands:
            if (known := length.get(operand, 0)) > most:
                best, most = operand, known
        if step.origin == "data":
            before[step], length[step] = best, most + (1000 if step.op in HEAVY or step.op == "loop" else 1)
    way = [max(length, key=length.__getitem__)] if length else []
    while way and (previous := before[way[-1]]):
        way.append(previous)
    return way[::-1]


def _token(step: Step) -> Hashable:
    if step.op == "dot":
        return step.op, step.pairwise and not any(operand.origin == "given" for operand in step.operands)
    return step.op


def _runs(tokens: list[int], bounds: list[bool]) -> Iterator[range]:
    """The borders of two or more equal stretches in a row. A border is only where ``bounds`` allows one."""
    for period in range(1, min(_LONGEST_LAYER, len(tokens) // 2) + 1):
        at = 0
        for equal, same in groupby(map(int.__eq__, tokens, tokens[period:])):
            start, at = at, at + len(list(same))
            for first in range(start, min(start + period, at - period + 1)) if equal else ():
                for allowed, group in groupby(range(first, at + period + 1, period), bounds.__getitem__):
                    if allowed and len(borders := list(group)) > 2:
                        yield range(borders[0], borders[-1] + 1, period)
