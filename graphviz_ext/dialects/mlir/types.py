"""MLIR's types in the spelling of jaxprs: ``tensor<16x32xf32>`` is ``f32[16,32]``."""

import re
from collections.abc import Mapping
from functools import lru_cache

from ...model import Type
from ..text import MAX_NESTING
from .nested import items

UNKNOWN = Type("unknown")
_SHAPED = re.compile(r"(tensor|memref|vector)<\s*((?:(?:\d+|[?*])\s*x\s*)*+)(.*)>", re.DOTALL)
_ELEMENTS = {"i1": "bool", "complex<f32>": "c64", "complex<f64>": "c128"}
_LONGEST = 100_000


def read_type(text: str, aliases: Mapping[str, Type]) -> Type:
    return _read(text, aliases, 0) if "!" in text else _read_without_aliases(text)


@lru_cache(maxsize=4096)
def _read_without_aliases(text: str) -> Type:
    return _read(text, {}, 0)


def _read(text: str, aliases: Mapping[str, Type], depth: int) -> Type:
    text = " ".join(text.split())
    if text in aliases:
        return aliases[text]
    if text.startswith("tuple<") and depth < MAX_NESTING:
        parts = ", ".join(_read(part, aliases, depth + 1) for part in items(text[6:-1]))
        return Type(f"({parts})") if len(parts) < _LONGEST else UNKNOWN
    if (found := _SHAPED.fullmatch(text)) and (parts_ := items(found[3])):
        dims = ",".join(re.findall(r"\d+|[?*]", found[2]))
        array = f"{_element(aliases.get(parts_[0], parts_[0]))}[{dims}]"
        return Type(f"Ref{{{array}}}" if found[1] == "memref" else array)
    return Type("token" if text.endswith("hlo.token") else _element(text) or UNKNOWN)


def _element(text: str) -> str:
    if quantized := re.match(r"!quant\.\w+<(\w+)(?:<[^>]*>)?:(\w+)", text):
        return f"quant<{quantized[1]}:{quantized[2]}>"
    if small := re.fullmatch(r"(f\d)(E\d\w*)", text):
        return f"{small[1]}_{small[2].lower()}"
    return _ELEMENTS.get(text) or re.sub(r"^(?:(u)|s)i(?=\d)", lambda found: found[1] or "i", text)
