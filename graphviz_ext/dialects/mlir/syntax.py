"""Cuts MLIR text into operations and their regions.

Each operation may print itself as it likes, so no grammar covers them. But one ends where the next begins,
outside all brackets, and a brace opens a region exactly if an operation or a block label follows it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..text import MAX_NESTING, STRING, Cursor, ParseError, group
from .locations import split_location
from .nested import outline, too_deep

REGION = "\0"
"""Stands for a region in an operation's text."""
VALUE = r"%[\w$.-]++"

_RESULTS = rf"{VALUE}(?::\d++)?(?:\s*+,\s*+{VALUE}(?::\d++)?){{0,100000}}+\s*+="
_BARE = r"(?:return|call|call_indirect|module|func)(?![\w.]|\s*+=)"
_DOTTED = r"[A-Za-z_]\w*+\.[\w.$]++"
_OP = rf'(?:"[\w.$-]++"(?=\s*+\()|{_DOTTED}|{_BARE})'
_TERMINATOR = r"(?:\w++\.)?(?:return|yield)(?![\w.]|\s*+=)"
_ALIAS = r"[#!][\w$.-]++\s*+="
_START = rf"(?:{_RESULTS}\s*+{_OP}|{_OP}|{_ALIAS}|\^[\w$.-]++\s*+[(:]|\{{-\#)"
# Within a line, a name is an operation's only if its operands follow: not so in `applies stablehlo.add across`.
_START_IN_LINE = rf"(?:{_RESULTS}\s*+{_OP}|{_TERMINATOR}|{_OP}[ ]?[(@%]|module\s|func\.func\b|{_ALIAS})"
_REGION_AHEAD = rf"\s*+(?:{_RESULTS}|\^|{_TERMINATOR}|{_OP}(?!\s*+[=,}}]))"
_FLAT_GROUP = group(rf"(?:[(\[]|\{{(?!\s*+(?:[%^]|{_TERMINATOR}|{_OP}(?!\s*+[=,}}]))))")

# Text up to the operation's end, its next region, or a bracket that has a region in it.
_RUN = re.compile(
    rf'(?:[^\s,()\[\]{{}}"]++|,\s*+|{STRING}|{_FLAT_GROUP}'
    rf"|[^\S\n]++(?!\n|{_START_IN_LINE})|[^\S\n]*+\n\s*+(?!{_START}))*+"
)
_HEAD = re.compile(rf"\s*+(?P<results>{_RESULTS})?\s*+(?P<op>{_OP})")
_RESULT = re.compile(rf"({VALUE})(?::(\d{{1,6}}))?")
_DEFINITION = re.compile(r"\s*+([#!][\w$.-]++)\s*+=")
_LABEL = re.compile(rf'\s*+\^[\w$.-]++((?:[^:("]++|\((?:[^()"]++|{STRING}|{group()})*+\))*+):')
_RESOURCES = re.compile(r"\s*+\{-\#[\s\S]*?(?:\#-\}|\Z)")
_OPEN_REGION = re.compile(rf"\{{(?={_REGION_AHEAD})")
_OPEN = re.compile(r"[(\[{]")
_CLOSE = re.compile(r"[)\]}]")
_CLOSE_REGION = re.compile(r"\s*+\}")
_END = re.compile(r"\s*+\Z")
_MORE = re.compile(rf"\n[^\S\n]*+(?:\}}|{VALUE}(?::\d++)? = {_OP})")
# A line that cannot go on with an operation: it defines a value, has foreign characters, or is only words.
_STRAY = re.compile(
    rf"(?<!,)\n[^\S\n]*+(?:{_RESULTS}|[^\n?;&|~`'\\]*+[?;&|~`'\\]|[@#!%^$*+/=.]++[@#!%^$*+/=.\s]"
    rf"|(?!(?:attributes|cond|do|else|b?[suif]+\d+|index)\b)[^\s=:<({{\[%@#!\"{REGION}-][^\n=:<({{\[%@#!{REGION}]*+$)",
    re.MULTILINE,
)
_SWALLOWED = re.compile(rf"{STRING}|({VALUE}(?::\d++)?\s*+=\s*+{_OP}|\breturn\s++%)")
_AN_OPERATION = "an operation such as '%0 = stablehlo.add %a, %b : tensor<f32>'"


@dataclass(slots=True)
class Operation:
    name: str
    generic: bool
    results: Sequence[tuple[str, int]]
    """The names that it defines, each with its number of values."""
    text: str
    """All that follows its name, without its regions and its location."""
    regions: Sequence[list["Block"]]
    line: int
    location: str = ""


class Block(NamedTuple):
    arguments: str | None
    """The text between its label and the colon, if it has a label."""
    operations: list[Operation]
    line: int


@dataclass
class File:
    operations: list[Operation] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    """The text of each ``#name`` and ``!name``, in order."""
    truncated: str = ""
    """What shows that the text was cut short, if it was."""


def parse(text: str) -> File:
    parser = _Parser(text)
    file = parser.file
    while not file.truncated and not parser.take(_END):
        if found := parser.take(_DEFINITION):
            file.aliases[found[1]] = parser.run().strip()
        elif not parser.take(_RESOURCES) and not parser.operation(file.operations.append, 0):
            parser.fail(_AN_OPERATION if not file.operations else f"{_AN_OPERATION}, or the end of the text")
    return file


class _Parser(Cursor):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.file = File()

    def run(self) -> str:
        start, found = self.at, self.take(_RUN)
        text = found[0] if found else ""
        if text.count("<") > MAX_NESTING and too_deep(text):
            raise ParseError(self.line(start), f"brackets are nested deeper than the limit of {MAX_NESTING}")
        return text

    def _checked_run(self) -> str:
        """A run up to its first stray line, which is then not taken for a part of the operation above it."""
        start, text = self.at, self.run()
        if "\n" in text.rstrip() and (stray := _STRAY.search(outline(text))):
            self.at = start + stray.start()
            return text[: stray.start()]
        return text

    def fail(self, what: str, inside: bool = False) -> None:
        """Raise an error, unless no more of the module follows: then the text was merely cut short."""
        error = self.expected(what)
        rest = self.text[self.at :].strip()
        cut_alias = bool(self.file.operations) and "\n" not in rest and rest.startswith(("#", "("))
        if not (inside or cut_alias) or _MORE.search(rest):
            raise error
        self.file.truncated = self.file.truncated or "it ends inside the module"
        self.at = len(self.text)

    def operation(self, add: Callable[[Operation], None], depth: int) -> bool:
        """Add the operation that comes next, if one does."""
        head = self.take(_HEAD)
        if head is None:
            return False
        line = self.line(head.start("results" if head["results"] else "op"))
        parts, regions, unclosed = [self._checked_run()], [], 0
        while not self.file.truncated:
            if depth + unclosed > MAX_NESTING:
                raise ParseError(line, f"brackets are nested deeper than the limit of {MAX_NESTING}")
            if self.take(_OPEN_REGION):
                regions.append(self._region(depth + 1))
                parts.append(REGION)
            elif not self.text.startswith("{-#", self.at) and (found := self.take(_OPEN)):
                parts.append(found[0])
                unclosed += 1
            elif unclosed and (found := self.take(_CLOSE)):
                parts.append(found[0])
                unclosed -= 1
            elif unclosed:
                self.fail(f"the closing bracket of line {line}", inside=depth > 0 or bool(regions))
                parts.pop()  # It may be the beginning of a region.
            else:
                break
            parts.append(self.run() if unclosed else self._checked_run())
        text = "".join(parts)
        if "\n" in text.rstrip() and (lost := next(filter(None, _SWALLOWED.findall(text)), None)):
            raise ParseError(line, f"expected this operation's brackets to be closed before {lost!r}")
        if cut := bool(depth) and self.at == len(self.text):
            # A text that is cut short ends in a part of a line, and its last operation may have lost operands.
            text = text.rpartition("\n")[0] if "\n" in parts[-1] else text
        if regions or not cut or ("\n" in parts[-1] and not unclosed and ":" in outline(text)):
            results = [(name, int(count or 1)) for name, count in _RESULT.findall(head["results"] or "")]
            name = head["op"]
            text, location = split_location(text)
            add(Operation(name.strip('"'), name[0] == '"', results, text, regions, line, location))
        return True

    def _region(self, depth: int) -> list[Block]:
        blocks: list[Block] = []
        while not self.file.truncated and not self.take(_CLOSE_REGION):
            if label := self.take(_LABEL):
                blocks.append(Block(label[1], [], self.line(label.start(1))))
                continue
            if not blocks:
                blocks.append(Block(None, [], self.line(self.at)))
            if not self.operation(blocks[-1].operations.append, depth):
                self.fail(f"{_AN_OPERATION}, or '}}'", inside=True)
        return blocks
