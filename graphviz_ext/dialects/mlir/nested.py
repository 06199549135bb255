"""Text with brackets in it, angle brackets too, searched at its outermost level."""

import re

from ..text import MAX_NESTING, STRING

_TOKEN = re.compile(rf"{STRING}?|->|[<>]=(?=\s)|([(\[{{<])|([)\]}}>])")
_TEXT = r'[^"()\[\]{}<>-]'
# What leaves the depth as it is: plain text, strings, and brackets with no others inside.
_SHALLOW = rf"{STRING}|<(?!=){_TEXT}*+>(?!=)|[(\[{{](?:{_TEXT}++|{STRING})*+[)\]}}]"
_SIMPLE = re.compile(rf"(?:{_TEXT}++|{_SHALLOW})*+")
_SIMPLE_ITEM = re.compile(rf'(?=[^,\s])(?:[^,"()\[\]{{}}<>-]++|{_SHALLOW})++')


def outline(text: str) -> str:
    """The text with underscores for whatever is inside brackets or quotes. Positions stay the same."""
    parts, depth, done, end = [], 0, 0, 0
    while found := _TOKEN.search(text, _past_simple(text, end) if depth else end):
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


def _past_simple(text: str, at: int) -> int:
    found = _SIMPLE.match(text, at)
    return found.end() if found else at


def too_deep(text: str) -> bool:
    """Whether brackets are nested past the limit. The innermost pair may go uncounted."""
    depth = end = 0
    while depth <= MAX_NESTING and (found := _TOKEN.search(text, _past_simple(text, end))):
        depth, end = depth + bool(found[1]) - bool(found[2]), found.end()
    return depth > MAX_NESTING


def items(text: str) -> list[str]:
    """The parts between the outermost commas."""
    if _SIMPLE.fullmatch(text):
        return [item.strip() for item in _SIMPLE_ITEM.findall(text)]
    return [text[found.start() : found.end()].strip() for found in re.finditer(r"[^,\s][^,]*", outline(text))]
