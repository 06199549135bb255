"""Tells apart the calls that a Python loop made from one line. Their tracebacks are equal; their order is not."""

from collections import Counter
from collections.abc import Sequence

from ...model import Frame


def restarts(frames: Sequence[Frame | None], site: Frame | None = None) -> list[int]:
    """Where each call starts, given for each box the position that the called function was at.

    A call starts where the function is back at its first position. If that position is itself in a loop, one
    call does the same, so then the call's ``site`` must be in a loop too, and the pieces must look alike: none
    goes where the usual one does not, or all end on one line.
    """
    first = frames[0]
    starts = [0] + [k for k in range(1, len(frames)) if frames[k] == first != frames[k - 1]]
    if len(starts) == 1 or first is None:
        return [0]
    if first.looping is False:
        return starts
    if site is not None and site.looping is False:
        return [0]
    pieces = [frames[start:stop] for start, stop in zip(starts, [*starts[1:], len(frames)])]
    visited = [frozenset(piece) for piece in pieces]
    usual = Counter(visited).most_common(1)[0][0]
    ends = {piece[-1] and piece[-1].line for piece in pieces}
    return starts if all(positions <= usual for positions in visited) or len(ends) == 1 else [0]
