"""An operation's ``loc(...)``: JAX's name stack, and the Python frames under it."""

import re
from collections.abc import Mapping

from ...model import Frame, library_of
from ..op_names import Place, place_of, site_of
from ..text import MAX_FRAMES, STRING, unquote
from .nested import outline

_NUMBER = r"(\d{1,9})"
_TOKEN = re.compile(
    rf"fused<[^>]*+>|(\#[\w$.-]++)|(,)|({STRING})(?::{_NUMBER}(?::{_NUMBER}(?:\s*to\s*{_NUMBER}?:{_NUMBER})?)?)?"
)
# How JAX writes nearly all: a name stack around the alias of its Python frames.
_NAMED = re.compile(r'loc\("([^"\\/]*+/[^"\\]*+)(?<!:)"\((\#\w++)\)\)')
_ALIAS_AT_END = re.compile(r"loc\((\#[\w$.-]++)\)")
_NAME_AT_END = re.compile(rf"(?<=\s)loc\({STRING}\)")


def split_location(text: str) -> tuple[str, str]:
    """A text without the location that ends it, and what that has between its brackets."""
    text = text.rstrip()
    start = text.rfind("loc(")
    if start < 0 or not text.endswith(")"):
        return text, ""
    # A bare name counts only where the quotes before it are closed.
    if not _ALIAS_AT_END.fullmatch(text, start) and not (
        _NAME_AT_END.fullmatch(text, start) and '"' not in text[:start]
    ):
        found = re.search(r"\bloc\(_*+\)\Z", outline(text))
        if found is None:
            return text, ""
        start = found.start()
    return text[:start], text[start + 4 : -1]


class Locations(dict[str, tuple[str, Place]]):
    """For each location of one file, the name that it gives and its place.

    Flattened, a location is names and frames, innermost first.
    """

    def __init__(self, aliases: Mapping[str, str]) -> None:
        #: The first location that is used but not defined. Most are defined at the end of a file.
        self.missing = ""
        self._flat: dict[str, tuple[str | Frame, ...]] = {}
        self._named: dict[str, tuple[str, str]] = {}
        for alias, text in aliases.items():  # An alias may use only those before it.
            if (found := _NAMED.fullmatch(text)) and found[2] in self._flat:
                self._named[alias] = found[1], found[2]
            elif text.startswith("loc("):
                self._flat[alias] = self._flatten(text)

    def __missing__(self, location: str) -> tuple[str, Place]:
        if named := self._named.get(location):
            found = named[0], place_of(named[0], self[named[1]][1])
        else:
            found = self._read(location)
        self[location] = found
        return found

    def _flatten(self, text: str) -> tuple[str | Frame, ...]:
        flat: list[str | Frame] = []
        for alias, comma, string, line, column, end_line, end_column in _TOKEN.findall(text):
            if comma or len(flat) > 2 * MAX_FRAMES:  # Of fused locations, the first stands for all.
                break
            if alias in self._named:
                name, frames = self._named[alias]
                flat += (name, *self._flat[frames])
            elif alias:
                flat += self._flat.get(alias, ())
                if alias.startswith("#loc") and alias not in self._flat:
                    self.missing = self.missing or alias
            elif line:
                file = unquote(string, 16)
                end = (int(end_line or line), int(end_column)) if end_column else (None, None)
                frame = Frame(file, int(line), "", int(column) if column else None, library=library_of(file))
                flat.append(frame._replace(end_line=end[0], end_column=end[1]))
            elif string:
                flat.append(unquote(string, 16))
        return tuple(flat[: 2 * MAX_FRAMES])

    def _read(self, location: str) -> tuple[str, Place]:
        # A name that ends in a colon is the primitive's, which JAX puts around the name stack.
        flat = [item for item in self._flatten(location) if isinstance(item, Frame) or not item.endswith(":")]
        name = flat[0] if flat and isinstance(flat[0], str) else ""
        frames = [
            item._replace(function=before) if isinstance(before, str) and "/" not in before else item
            for before, item in zip(["", *flat], flat)
            if isinstance(item, Frame)
        ]
        return name, place_of(name, site_of(reversed(frames)))
