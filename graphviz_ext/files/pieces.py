"""Finds the modules in a text that may have prose around them, and tells their dialect."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ..dialects.text import ParseError
from .pasted import tidy

_NAME = r"%?[\w.$-]++"
_MLIR = (
    r'(?:builtin\.)?module[ \t]*+(?:@|\{|attributes\b)|"(?:builtin\.module|func\.func)"|(?:func\.)?func[ \t]++'
    r'(?:public |private )?[ \t]*+@|[#!][\w$.-]++ = |sdy\.mesh |%[\w:$.-]++ = "?[a-z]\w*+\.[a-z]'
)
_HLO = (
    rf"[^\n/]{{0,200}}?(?=\bHloModule[ \t]++{_NAME}[ \t]*+(?:,|$|//|/\*|ENTRY))"
    rf"|(?=HloModule\b|ENTRY[ \t]++{_NAME}\s*+[({{]"
    rf"|FileNames$|{_NAME}[ \t]*+(?:\([^\n]*?\)[ \t]*+->[^\n]*\{{|\{{[ \t]*+(?:$|//|/\*|ROOT )|\({_NAME}: \(*+\w++\[)"
    rf"|(?:ROOT )?{_NAME} = \(*+\w++\[[\d,<=? ]*+\](?:\{{|,|\)| [\w-]++\())"
)
# A block comment that begins a line is skipped whole, as it may quote a program.
_START = re.compile(
    rf"^[ \t]*+(?:(?P<comment>/\*(?:[\s\S]*?\*/|[\s\S]*))|(?P<mlir>(?={_MLIR}))|(?P<hlo>{_HLO}))",
    re.MULTILINE,
)
_BOUNDARY = re.compile(
    r"\n(?P<comment>/\*(?:[\s\S]*?\*/|[\s\S]*))|"
    r'\n(?=[ \t]*+HloModule[ \t]|// -----|(?:builtin\.)?module[ \t]*+(?:@|\{|attributes\b)|"builtin\.module")'
)
_JAXPR = re.compile(r"(?:\blet [^\s=]{1,200}+ = )?\{ lambda\b[^;{}]*+(?:\{[^;{}]*+\}[^;{}]*+)*+;")
_JAXPR_BORDER = re.compile(
    r"(?P<opens>\{ lambda\b)|\)\s*+\}(?<!\)\})(?P<shared>\s++in\s++(?=let |\{ lambda))?"
)
_FENCE = re.compile(r"^[ \t]*+(?:```++|~~~++)[^\n`]*+$", re.MULTILINE)
_CODE = re.compile(r"^[ \t]*+(?:[%})^]|ROOT |[#!][\w$.-]++ =|\{-#|#-\}|\*/)|[{}][ \t]*+$", re.MULTILINE)
_ONLY_COMMENTS = re.compile(r"(?:\s++|//[^\n]*+|/\*[\s\S]*?\*/)*+")
_ALIAS = re.compile(r"[#!][\w$.-]++ = ")
# A line that begins like HLO's header, but has none of its attributes: a bare header, or somebody's heading.
_HEADING = re.compile(r"HloModule\b[^\n={]*+(?:\n|\Z)")
_BARE_HEADER = re.compile(rf"HloModule[ \t]++{_NAME}[ \t]*+(?:$|//|/\*)", re.MULTILINE)
_TITLE = re.compile(
    r'^[ \t]*+(?:HloModule[ \t]++%?|(?:builtin\.)?module[ \t]*+@|"builtin\.module"\(\) <\{sym_name = ")([\w.$-]++)',
    re.MULTILINE,
)


class Piece(NamedTuple):
    """One module's text."""

    name: str
    dialect: str
    """``hlo``, ``mlir`` or ``jaxpr``."""
    text: str
    skipped: int
    """The number of the file's lines above it."""


def pieces_of(text: str) -> list[Piece]:
    """The modules in a text. Raises ``ParseError`` if there is none."""
    text = tidy(text)
    pieces, skipped = [], 0
    for start, end in pairwise([0, *_boundaries(text), len(text)]):
        if piece := _piece(text[start:end], skipped):
            pieces.append(piece)
        skipped += text.count("\n", start, end)
    pieces = pieces or list(_jaxprs(text))
    if not pieces:
        start = len(text) - len(text.lstrip())
        found = repr(text[start : start + 60].partition("\n")[0]) if text.strip() else "an empty file"
        what = "HLO ('HloModule ...' or 'ENTRY ...'), MLIR ('module {' or 'func.func ...') or a jaxpr ('{ lambda')"
        raise ParseError(text.count("\n", 0, start) + 1, f"expected {what}, found {found}")
    return [piece for piece in pieces if not _is_only_heading(piece.text)] or pieces


def has_module(text: str) -> bool:
    return _first(text := tidy(text)) is not None or _JAXPR.search(text) is not None


def _jaxprs(text: str) -> Iterator[Piece]:
    """Each printed jaxpr, up to the brace after its results. One that has no end takes the rest."""
    at = skipped = 0
    while found := _JAXPR.search(text, at):
        depth, end = 0, len(text)
        for border in _JAXPR_BORDER.finditer(text, found.start()):
            depth += 1 if border["opens"] else -1
            if depth == 0 and not border["shared"]:
                end = border.end()
                break
        skipped += text.count("\n", at, found.start())
        yield Piece("", "jaxpr", text[found.start() : end], skipped)
        at, skipped = end, skipped + text.count("\n", found.start(), end)


def _boundaries(text: str) -> list[int]:
    found = []
    if "`" in text or "~" in text:  # One character is found many times faster than three.
        found = [at for fence in _FENCE.finditer(text) for at in fence.span()]
    previous = 0
    for boundary in _BOUNDARY.finditer("\n" + text):
        if not boundary["comment"]:
            previous = _before_aliases(text, previous, boundary.end() - 1)
            found.append(previous)
    return sorted(found)


def _before_aliases(text: str, previous: int, at: int) -> int:
    """Where a module's own aliases begin. Those of the module before it may stand right above them."""
    starts = list(_aliases_above(text, previous, at))[::-1]
    if not starts:
        return at
    above = text[previous : starts[0]]
    if "loc(#" not in above:
        return starts[0]
    defined = set(_ALIAS.findall(above))
    for start in starts:
        name = text[start : text.index(" = ", start) + 3]
        if name in defined:
            return start
        defined.add(name)
    return at


def _aliases_above(text: str, previous: int, at: int) -> Iterator[int]:
    while at > previous:
        at = max(text.rfind("\n", previous, at - 1) + 1, previous)
        if _ALIAS.match(text, at):
            yield at
        elif not text.startswith(("\n", "//"), at):
            return


def _first(text: str, start: int = 0) -> re.Match[str] | None:
    return next((found for found in _START.finditer(text, start) if not found["comment"]), None)


def _is_only_heading(text: str) -> bool:
    """Whether nothing but prose follows a line such as ``HloModule dump:``."""
    first = _first(text)
    heading = first and _HEADING.match(text, first.end())
    return bool(heading and not _CODE.search(text, heading.end()) and not _first(text, heading.end()))


def _piece(text: str, skipped: int) -> Piece | None:
    """The module in a part of the file, without the prose above and below it."""
    first = _first(text)
    if first is None:
        return None
    if (heading := _HEADING.match(text, first.end())) and not _BARE_HEADER.match(text, first.end()):
        first = _first(text, heading.end()) or first
    start = 0 if _ONLY_COMMENTS.fullmatch(text, 0, first.end()) else first.end()
    # Below the last line that closes something, all is prose unless some of it looks like code.
    last = max(text.rfind("\n}"), text.rfind("\n#loc"), text.rfind("\n#-}"))
    end = text.find("\n", last + 1) + 1 if last > start else 0
    if not end or _CODE.search(text, end) or _first(text[end:]) or _ONLY_COMMENTS.fullmatch(text, end):
        end = len(text)
    title = _TITLE.search(text[first.end() : first.end() + (1 << 20)])
    dialect = "hlo" if first["mlir"] is None else "mlir"
    return Piece(title[1] if title else "", dialect, text[start:end], skipped + text.count("\n", 0, start))
