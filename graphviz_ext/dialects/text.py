"""What the readers of XLA's two text formats share: strings, brackets, comments, limits and errors.

Every pattern here is possessive, so that no input makes a reader go back over what it has read.
"""

import re
import warnings
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from ..model import Error, GraphWarning
from ..model.source import file_name

MAX_NESTING = 64
"""How deep brackets and regions may be nested."""
MAX_CALL_DEPTH = 100
"""How long a chain of sub-programs may be."""
MAX_FRAMES = 256
"""A longer Python stack loses its outermost frames."""
_LONGEST_CONSTANT = 120

STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
_CODE_OR_COMMENT = re.compile(rf'((?:[^"/]++|{STRING}?|/(?![/*]))++)|//[^\n]*+|/\*[\s\S]*?(?:\*/|\Z)')
_COMMENT = re.compile(r"/[/*]")
_BRACKET = re.compile(rf"{STRING}?|([(\[{{])|([)\]}}])")
_ESCAPES = {b"n": b"\n", b"t": b"\t", b"r": b"\r"}
_OCTAL = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))", re.DOTALL)
_HEX = re.compile(rb"\\(?:([0-9A-Fa-f]{2})|(.))", re.DOTALL)
_INTEGER = re.compile(r"-?\d{1,20}")
_FLOAT = re.compile(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d{1,3})?")
_INTEGERS = re.compile(r"[{\[]\s*+((?:-?\d{1,20}+\s*+,?\s*+)*+)[}\]]")


class ParseError(Error):
    """Text that is not what its format asks for."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line, self.problem = line, problem

    def __str__(self) -> str:
        return f"line {self.line}: {self.problem}"


class Cursor:
    """A place in a text without its comments, which knows its line."""

    def __init__(self, text: str) -> None:
        self.text = _CODE_OR_COMMENT.sub(_keep_code, text) if _COMMENT.search(text) else text
        self.at = 0
        self._counted, self._line = 0, 1

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Go past the pattern, if it comes next."""
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def line(self, at: int) -> int:
        if at >= self._counted:
            self._line += self.text.count("\n", self._counted, at)
        else:
            self._line -= self.text.count("\n", at, self._counted)
        self._counted = at
        return self._line

    def expected(self, what: str) -> ParseError:
        """The error for whatever comes next. If that is past the limit on nesting, it is raised at once."""
        rest = self.text[self.at :].lstrip()
        line = self.line(len(self.text) - len(rest)) if rest else self.line(len(self.text.rstrip()))
        if _too_deep(rest[:100_000]):
            raise ParseError(line, f"brackets are nested deeper than the limit of {MAX_NESTING}")
        found = repr(rest[:60].partition("\n")[0].rstrip()) if rest else "the end of the text"
        return ParseError(line, f"expected {what}, found {found}")


def _keep_code(found: re.Match[str]) -> str:
    return found[1] or " " + "\n" * found[0].count("\n")


def _too_deep(text: str) -> bool:
    depth = 0
    for found in _BRACKET.finditer(text):
        depth += bool(found[1]) - bool(found[2])
        if depth > MAX_NESTING:
            return True
    return False


def group(opening: str = r"[(\[{]") -> str:
    """A pattern for one pair of brackets and all that is between them."""
    pattern = "(?!)"
    for _ in range(MAX_NESTING):
        pattern = rf'{opening}(?:[^()\[\]{{}}"]++|{STRING}|{pattern})*+[)\]}}]'
    return f"(?:{pattern})"


def unquote(text: str, base: int = 8) -> str:
    """The content of a string literal. HLO escapes bytes in base 8, MLIR in base 16."""
    if "\\" not in text:
        return text[1:-1]

    def byte(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], base)]) if found[1] else _ESCAPES.get(found[2], found[2])

    escaped = text[1:-1].encode(errors="replace")
    return (_OCTAL if base == 8 else _HEX).sub(byte, escaped).decode(errors="replace")


def plain_value(text: str) -> Any:
    """An attribute's text as a number, a truth value or a tuple of integers where it is one."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if found := _INTEGERS.fullmatch(text):
        return tuple(map(int, _INTEGER.findall(found[1])))
    if _FLOAT.fullmatch(text) and abs(float(text)) != float("inf"):
        return float(text)
    return {"true": True, "false": False}.get(text, text)


def constant_attrs(literal: str, floating: bool) -> dict[str, Any]:
    """A constant's ``value``. A long one is cut short, and keeps a checksum so that a diff sees changes."""
    text = " ".join(literal.split())
    if "..." in text or "__elided__" in text:
        return {"value": "elided", "elided": True}
    if len(text) > _LONGEST_CONSTANT:
        checksum = f"{zlib.crc32(text.encode(errors='replace')):08x}"
        return {"value": text[:_LONGEST_CONSTANT] + "…", "elided": True, "checksum": checksum}
    if text.startswith(("{", "[")):
        return {"value": text.replace("{ ", "{").replace(" }", "}").replace("{", "[").replace("}", "]")}
    value = plain_value(text)
    return {"value": float(value) if floating and type(value) is int else value}


def check_calls(callees: Mapping[str, Sequence[str]], lines: Mapping[str, int], recursion: bool) -> None:
    """Refuse chains of calls past the limit, and programs that call themselves unless the format allows it."""
    depths: dict[str, int | None] = {}

    def depth_of(name: str, above: int) -> int:
        if name not in depths and above <= MAX_CALL_DEPTH:
            depths[name] = None
            depths[name] = 1 + max((depth_of(callee, above + 1) for callee in callees[name]), default=0)
        depth = depths.get(name, 0)
        if depth is None and not recursion:
            raise ParseError(lines[name], "expected a computation that does not call itself")
        if above + (depth or 0) > MAX_CALL_DEPTH:
            raise ParseError(lines[name], f"calls are nested deeper than the limit of {MAX_CALL_DEPTH}")
        return depth or 0

    for name in callees:
        depth_of(name, 0)


def truncation(name: str, detail: str) -> str:
    """Warn that a text was cut short, and give the notice for its graph."""
    message = f"is truncated: {detail}. The graph shows only what is there."
    warnings.warn(f"{name} {message}", GraphWarning, stacklevel=4)
    return f"{file_name(name)} {message}"
