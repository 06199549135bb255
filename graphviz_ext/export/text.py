"""Users' text, made fit for pictures and for XML."""

import re

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_LONGEST = 60


def printable(text: str) -> str:
    """A plain ``str`` without the characters that XML has no way to write."""
    return _UNPRINTABLE.sub("\ufffd", str(text))


def shorten(text: str) -> str:
    """One short line. The middle goes, since paths differ at their ends."""
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}…{text[1 - _LONGEST // 2 :]}"
