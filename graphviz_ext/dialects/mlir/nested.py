"""Text with brackets in it, angle brackets too, searched at its outermost level."""

import re
from itertools import accumulate

from ..text import MAX_NESTING, STRING

_TOKEN = re.compile(rf"{STRING}?|->|[<>]=(?=\s)|([(\[{{<])|([)\]}}>])")


def outline(text: str) -> str:
    """The text with underscores for whatever is inside brackets or quotes. Positions stay the same."""
    parts, depth, done = [], 0, 0
    for found in _TOKEN.finditer(text):
        start, end = found.span()
        if found[1]:
            depth += 1
            if depth == 1:
                parts.append(text[done:end])
                done = end
        elif found[2] and depth:
            depth -= 1
            if depth == 0:
                parts.append("_" * (start - done))
                done = start
        elif depth == 0 and text[start] == '"' and end - start > 1:
            parts.append(text[done : start + 1] + "_" * (end - start - 2))
            done = end - 1
    parts.append("_" * (len(text) - done) if depth else text[done:])
    return "".join(parts)


def too_deep(text: str) -> bool:
    depths = accumulate(bool(found[1]) - bool(found[2]) for found in _TOKEN.finditer(text))
    return any(depth > MAX_NESTING for depth in depths)


def items(text: str) -> list[str]:
    """The parts between the outermost commas."""
    return [text[found.start() : found.end()].strip() for found in re.finditer(r"[^,\s][^,]*", outline(text))]
