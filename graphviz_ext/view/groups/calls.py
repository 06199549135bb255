"""Tells apart the calls that a Python loop made from one line. Their tracebacks are equal; their order is not."""

from collections import Counter
from collections.abc import Sequence

from ...model import Frame


def restarts(frames: Sequence[Frame | None]) -> list[int]:
    """Where each call starts, given the position that the called function was at for each box.

    A call starts where the function is back at its first position. A loop inside a single call does that
    too, so the pieces must also look alike: none goes where the usual one does not, or all end on one line.
    """
    starts = [0] + [k for k in range(1, len(frames)) if frames[k] == frames[0] != frames[k - 1]]
    if len(starts) == 1 or frames[0] is None:
        return [0]
    pieces = [frames[start:stop] for start, stop in zip(starts, [*starts[1:], len(frames)])]
    visited = [frozenset(piece) for piece in pieces]
    usual = Counter(visited).most_common(1)[0][0]
    ends = {piece[-1] and piece[-1].line for piece in pieces}
    alike = all(positions <= usual for positions in visited) or len(ends) == 1
    return starts if alike and len({frame.line for frame in usual if frame}) + len(usual) > 2 else [0]
