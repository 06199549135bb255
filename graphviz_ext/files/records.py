"""The records of a saved run as JSON data and back. msgspec checks each value against its annotation."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from ..model import Type, to_data

Record = TypeVar("Record")


def write(value: Any, text: Callable[[str], str]) -> Any:
    """A value as data, with each string in it as ``text`` gives it. Keys stay as they are."""
    return to_data(value, lambda item: text(item) if isinstance(item, str) else item)


def read(kind: type[Record], data: Any) -> Record:
    """Raises ``msgspec.ValidationError``. Fields with a default may be left out, and unknown ones are passed over."""
    return msgspec.convert(data, kind, dec_hook=_custom)


def _custom(kind: type, data: Any) -> Any:
    return Type(msgspec.convert(data, str)) if kind is Type else _parameter(data)


def _parameter(data: Any) -> Any:
    """A node's parameters must be hashable."""
    if isinstance(data, dict):
        raise TypeError("Expected text, a number, null or an array")
    return tuple(map(_parameter, data)) if isinstance(data, list) else data
