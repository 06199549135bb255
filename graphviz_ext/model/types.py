"""The type of a value, spelled the same way in every dialect."""

import math
import re
from functools import lru_cache

_ARRAY = re.compile(r"(?:\w*Ref(?:<[^>]*>)?\{)?([A-Za-z]\w*(?:<[^>]*>)?)\[([^\]]*)\]")
_BITS = re.compile(r"(?:bf|[fiusc])(\d+)")


class Type(str):
    """A type as text, such as ``f32[16,32]``, ``Ref{i32[4]}``, ``(f32[2], i32[])`` or ``token``."""

    __slots__ = ()

    @property
    def dtype(self) -> str | None:
        """The element type; ``None`` for anything but an array or a reference to one."""
        return _parse(self)[0]

    @property
    def shape(self) -> tuple[int | str, ...] | None:
        """The dimensions, symbolic ones as text; ``None`` for anything but an array or a reference to one."""
        return _parse(self)[1]

    @property
    def size(self) -> int | None:
        """The number of elements, where it is known."""
        return _parse(self)[2]

    @property
    def bits(self) -> int | None:
        """The width of one element, where it is known."""
        if self.dtype in ("bool", "pred", "i1"):
            return 8
        match = _BITS.match(self.dtype or "")
        return int(match[1]) if match else None

    @property
    def nbytes(self) -> int | None:
        """The bytes that the elements take without padding, summed over a tuple; ``None`` if unknown."""
        if self.startswith("("):
            parts = [Type(match[0]).nbytes for match in _ARRAY.finditer(self)]
            return None if None in parts else sum(part or 0 for part in parts)
        size, bits = self.size, self.bits
        return None if size is None or bits is None else (size * bits + 7) // 8


@lru_cache(maxsize=8192)
def _parse(text: str) -> tuple[str | None, tuple[int | str, ...] | None, int | None]:
    """The element type, the shape and the size."""
    match = _ARRAY.match(text)
    if match is None:
        return None, None, None
    # An explicitly sharded dimension is spelled "8@x" or "8@(x,y)"; a symbolic one may hold "max(a, b)".
    dims = [dim.partition("@")[0].strip() for dim in re.split(r",(?![^(]*\))", match[2]) if dim]
    size = math.prod(map(int, dims)) if all(map(str.isdecimal, dims)) else None
    return match[1], tuple(int(dim) if dim.isdecimal() else dim for dim in dims), size
