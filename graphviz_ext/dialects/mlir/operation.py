"""What one operation's text says: its attributes, its result types, and the arguments that it declares.

Attributes that the custom form abbreviates get their generic names, so that both forms read alike.
"""

import re
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...model import Type
from ..text import STRING, constant_attrs, plain_value, unquote
from .locations import split_location
from .nested import items, outline
from .syntax import REGION, VALUE
from .types import UNKNOWN, read_type

SYMBOL = re.compile(rf"@([\w$.-]++|{STRING})")
_GENERIC_NAMES = {
    ("broadcast_in_dim", "dims"): "broadcast_dimensions",
    ("dynamic_broadcast_in_dim", "dims"): "broadcast_dimensions",
    ("transpose", "dims"): "permutation",
    ("reverse", "dims"): "dimensions",
    ("concatenate", "dim"): "dimension",
    ("get_dimension_size", "dim"): "dimension",
    ("iota", "dim"): "iota_dimension",
    ("dynamic_slice", "sizes"): "slice_sizes",
}
_SYMBOL_NAMES = {"call": "callee", "custom_call": "call_target_name"}
# In these dialects a lone type after the colon is the result's. Elsewhere it may be an operand's.
_TYPED_BY_RESULT = re.compile(
    r"(?:stablehlo|mhlo|chlo|vhlo|sdy|math|arith(?!\.cmp)|shape)\.|\w+\.(?:empty|alloc)"
)
_FIELD = re.compile(r"(?<![\w.%])([\w.]++)\s*+=\s*+((?:[^\s,]++|\s++(?:x|->)\s++|\s++(?=<))++)")
_DICTIONARY = re.compile(r"<?\{_*+\}>?|<_*+>")
_DECLARED = re.compile(rf"({VALUE})\s*+:(.*)", re.DOTALL)
_PLAINLY_TYPED = re.compile(rf"\s*+(tensor<\w++>)(?: \{{([\w.]++) = ({STRING})\}})?\s*+")
_SCALAR = re.compile(r"(\S++)\s*+:\s*+(?:[su]?i\d+|b?f\d+|index)")
_ARRAY = re.compile(r"array<i\d+:?([^>]*)>|dense<\[?([-\d,\s]*)\]?>\s*:\s*tensor<(\d{1,3})xi\d+>")
_FIELDS = re.compile(r"#[\w.]++(<\s*+\w++ = .*>)")
_ENUM = re.compile(r"#\w+<\w+ (\w+)>")
_FLOAT_FORMATS = {"f16": (">e", 4), "bf16": (">f", 4), "f32": (">f", 8), "f64": (">d", 16)}


class Argument(NamedTuple):
    name: str
    type: Type
    attrs: dict[str, Any]
    location: str


class Aliases(NamedTuple):
    types: dict[str, Type]
    attributes: Mapping[str, str]


def symbol_name(text: str) -> str:
    return unquote(text, 16) if text.startswith('"') else text


def describe(
    op: str, generic: bool, text: str, results: int, aliases: Aliases
) -> tuple[list[Type], dict[str, Any]]:
    """The result types and attributes in an operation's text, which has ``%`` in the place of each value."""
    flat = outline(text)
    start = flat.rfind(":")
    start = flat.find("->") if start < 0 else start
    end = flat.find(REGION, start) if start >= 0 and REGION in flat[start:] else len(flat)
    if start < 0:
        start = end
    attrs = _attributes(op.rpartition(".")[2], generic, text[:start], flat[:start], aliases)
    signature = re.split(r"\s(?:cond|reducer|attributes)\b|\{", flat[start:end])[0]
    attrs |= _dictionaries(text[start + len(signature) :], aliases)
    types = _result_types(op, text[start : start + len(signature)], signature, results, aliases)
    if op.endswith(".constant") and "value" in attrs:
        attrs |= _constant(str(attrs["value"]), types[0] if types else UNKNOWN)
    return types, _spread_dimensions(attrs, aliases)


def _spread_dimensions(attrs: dict[str, Any], aliases: Aliases) -> dict[str, Any]:
    """The attributes with each field of any dimension numbers by itself."""
    spread = {}
    for key, value in attrs.items():
        if key in ("contracting_dims", "batching_dims") and " x " in str(value):
            for side, dims in zip(("lhs", "rhs"), value.split(" x ")):
                spread[f"{side}_{key.removesuffix('dims')}dimensions"] = plain_value(dims)
        elif key.endswith("dimension_numbers") and (fields := _FIELDS.fullmatch(str(value))):
            spread |= dictionary(fields[1], aliases)
        else:
            spread[key] = value
    return spread


def _result_types(op: str, text: str, flat: str, count: int, aliases: Aliases) -> list[Type]:
    if arrow := re.search(r"->|\sto\s", flat):
        text = text[arrow.end() :].strip()
        text = text[1:-1] if text.startswith("(") else text
    elif _TYPED_BY_RESULT.match(op):
        text = text[1:]
    else:
        text = ""
    types = [read_type(part, aliases.types) for part in items(text)[-count:]] if count else []
    return types if len(types) == count else [UNKNOWN] * count


def _attributes(op: str, generic: bool, text: str, flat: str, aliases: Aliases) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    if generic:
        return _dictionaries(text, aliases)
    if op != "custom_call" and (call := re.fullmatch(r"\s*\((_++)\)\s*", flat)):  # chlo.top_k(%0, k = 2)
        text = text[call.start(1) : call.end(1)]
        flat = outline(text)
    rest = text
    for found in reversed(list(_FIELD.finditer(flat))):
        key = _GENERIC_NAMES.get((op, found[1]), found[1])
        attrs = {key: attribute_value(text[found.start(2) : found.end(2)], aliases), **attrs}
        rest = rest[: found.start()] + rest[found.end() :]
    attrs |= _dictionaries(rest, aliases)
    for found in reversed(list(re.finditer(r"\{_*+\}|\(_*+\)", outline(rest)))):
        if found[0][0] == "{" or "%" in rest[found.start() : found.end()] or found[0] == "()":
            rest = rest[: found.start()] + rest[found.end() :]
    rest = re.sub(rf"^[\s,%]++|(?<![\s,%{REGION}])[\s,%{REGION}]++\Z|^{REGION}.*", "", rest)
    return _positional(op, rest, aliases) | attrs if rest else attrs


def _positional(op: str, text: str, aliases: Aliases) -> dict[str, Any]:
    """What the custom form writes without a name."""
    if op in _SYMBOL_NAMES and (symbol := SYMBOL.match(text)):
        return {_SYMBOL_NAMES[op]: symbol_name(symbol[1])}
    if op == "compare":
        return dict(zip(("comparison_direction", "compare_type"), re.findall(r"\w+", text)))
    if op == "slice" and (ranges := re.findall(r"(\d{1,18}):(\d{1,18})(?::(\d{1,18}))?", text)):
        columns = (tuple(int(bound or 1) for bound in column) for column in zip(*ranges))
        return dict(zip(("start_indices", "limit_indices", "strides"), columns))
    if op == "get_tuple_element":
        return {"index": plain_value(text.strip("[]"))}
    if op == "reduce":
        return {"applies": found[1]} if (found := re.search(r"applies\s+([\w.]+)", text)) else {}
    if op == "constant":
        return {"value": text}
    if op == "while" or not re.search(r"\w", text):
        return {}
    key = {"sharding_constraint": "sharding", "reshard": "sharding", "composite": "name"}.get(op, "arguments")
    return {key: attribute_value(text, aliases)}


def _dictionaries(text: str, aliases: Aliases) -> dict[str, Any]:
    """The entries of each ``{...}`` and ``<{...}>`` at the outermost level."""
    attrs: dict[str, Any] = {}
    for found in _DICTIONARY.finditer(outline(text)) if "{" in text else ():
        inside = text[found.start() : found.end()].removeprefix("<").removesuffix(">")
        if inside.startswith("{"):
            attrs |= dictionary(inside, aliases)
    return attrs


def dictionary(text: str, aliases: Aliases) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    for item in items(text[1:-1]):
        key, equals, value = (part.strip() for part in item.partition("="))
        if key == "value" and value.startswith("dense"):
            attrs[key] = value  # A constant's, which is read once its type is known.
        else:
            attrs[key.strip('"')] = attribute_value(value, aliases) if equals else True
    return attrs


def attribute_value(text: str, aliases: Aliases) -> Any:
    text = text.strip()
    text = aliases.attributes.get(text, text)
    if re.fullmatch(STRING, text):
        return unquote(text, 16)
    if found := SYMBOL.fullmatch(text):
        return symbol_name(found[1])
    if found := _ARRAY.fullmatch(text):
        numbers = plain_value(f"[{found[1] or found[2] or ''}]")
        if isinstance(numbers, tuple):
            return numbers * int(found[3]) if found[3] and len(numbers) == 1 else numbers
    if found := _SCALAR.fullmatch(text) or _ENUM.fullmatch(text):
        text = found[1]
    return plain_value(" ".join(text.split()))


def _constant(text: str, type_: Type) -> dict[str, Any]:
    if text.startswith("dense_resource"):
        return {"value": "elided", "elided": True}
    if text.startswith("dense<"):
        text = text[6 : outline(text).find(">")]
    layout, digits = _FLOAT_FORMATS.get(type_.dtype or type_, ("", 0))
    if layout and re.fullmatch(rf"0x[0-9A-Fa-f]{{{digits}}}", text):  # Infinities and NaNs are given as bits.
        text = str(struct.unpack(layout, bytes.fromhex(text[2:]).ljust(struct.calcsize(layout), b"\0"))[0])
    return constant_attrs(text.lower() if text in ("True", "False") else text, bool(layout))


def arguments(text: str, aliases: Aliases) -> list[Argument]:
    """The arguments declared in each ``(%name: type {attributes} loc(...), ...)`` at the outermost level."""
    found = []
    for brackets in re.finditer(r"\((_++)\)", outline(text)):
        for item in items(text[brackets.start(1) : brackets.end(1)]):
            if declared := _DECLARED.match(item):
                rest, location = split_location(declared[2])
                found.append(Argument(declared[1], *typed(rest, aliases), location))
    return found


def typed(text: str, aliases: Aliases) -> tuple[Type, dict[str, Any]]:
    """A type, and the attributes that follow it."""
    if found := _PLAINLY_TYPED.fullmatch(text):
        return read_type(found[1], aliases.types), {found[2]: unquote(found[3], 16)} if found[2] else {}
    type_ = text[: (outline(text) + "{").index("{")] if "{" in text else text
    return read_type(type_, aliases.types), _dictionaries(text[len(type_) :], aliases)
