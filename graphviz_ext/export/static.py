"""The files that ``js/build.mjs`` makes."""

from functools import cache
from pathlib import Path

from ..model import Error


@cache
def read_static(name: str) -> bytes:
    try:
        return (Path(__file__).parent.parent / "static" / name).read_bytes()
    except FileNotFoundError:
        raise Error(
            "the viewer has not been built; in a checkout, run `npm ci && npm run build` in js/"
        ) from None
