"""The model's records as JSON data and back. Reading checks every value against the record's annotations."""

import dataclasses
import typing
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, Union

from ..model import Block

Reader = Callable[[Any], Any]


class Invalid(Exception):
    """Data that is not what the format asks for."""

    def __init__(self, expected: str, found: Any) -> None:
        super().__init__(f"expected {expected}, found {repr(found)[:60]}")


def write(value: Any, text: Callable[[str], str]) -> Any:
    """A record as an object, a tuple as an array, and each string value as ``text`` gives it."""
    if isinstance(value, str):
        return text(value)
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, tuple | list | frozenset):
        return [write(item, text) for item in (sorted(value) if isinstance(value, frozenset) else value)]
    if isinstance(value, Mapping):
        return {key: write(item, text) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        fields = {field.name: write(getattr(value, field.name), text) for field in dataclasses.fields(value)}
        return {"block": type(value).__name__.lower(), **fields} if isinstance(value, Block) else fields
    if isinstance(value, Real):  # NumPy's scalars
        return int(value) if isinstance(value, Integral) else float(value)
    return text(str(value))


def read(hint: Any, data: Any) -> Any:
    """The value of this type that the data stands for. Raises ``Invalid``."""
    return _reader(hint)(data)


@cache
def _reader(hint: Any) -> Reader:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return _plain
    if hint == Block:
        return _block
    if origin in (Union, UnionType):
        return _either([_reader(argument) for argument in arguments])
    if origin is Literal:
        return lambda data: data if data in arguments else _refuse(" or ".join(map(repr, arguments)), data)
    if origin is frozenset or (origin is tuple and arguments[-1] is ...):
        item = _reader(arguments[0])
        return lambda data: origin(map(item, _expect(list, data)))
    if origin is tuple:
        return _fixed(arguments, lambda *items: items)
    if origin is Mapping:
        item = _reader(arguments[1])
        return lambda data: {key: item(value) for key, value in _expect(dict, data).items()}
    if dataclasses.is_dataclass(hint):
        return _record(hint)
    if issubclass(hint, tuple):
        return _fixed(tuple(typing.get_type_hints(hint).values()), hint, len(hint._field_defaults))
    if hint is float:
        return lambda data: data if type(data) is int and abs(data) < 1e300 else _expect(float, data)
    if hint is not str and issubclass(hint, str):
        return lambda data: hint(_expect(str, data))
    return lambda data: _expect(hint, data)


def _refuse(expected: str, data: Any) -> Any:
    raise Invalid(expected, data)


def _expect(kind: type, data: Any) -> Any:
    return data if type(data) is kind else _refuse(f"a value of type {kind.__name__}", data)


def _plain(data: Any) -> Any:
    if type(data) is dict:
        raise Invalid("text, a number, null or an array", data)
    return tuple(map(_plain, data)) if type(data) is list else data


def _either(readers: list[Reader]) -> Reader:
    def either(data: Any) -> Any:
        for reader in readers[:-1]:
            try:
                return reader(data)
            except Invalid:
                continue
        return readers[-1](data)

    return either


def _fixed(hints: tuple[Any, ...], make: Callable[..., Any], optional: int = 0) -> Reader:
    """An array whose last items may be missing, as those are that a later version added."""
    readers = [_reader(hint) for hint in hints]

    def fixed(data: Any) -> Any:
        if not len(readers) - optional <= len(_expect(list, data)) <= len(readers):
            raise Invalid(f"an array of {len(readers)}", data)
        return make(*(reader(item) for reader, item in zip(readers, data)))

    return fixed


def _record(kind: Any) -> Reader:
    """Fields with a default may be left out, and unknown ones are passed over."""
    readers = {name: _reader(hint) for name, hint in typing.get_type_hints(kind).items()}

    def record(data: Any) -> Any:
        fields = {
            name: readers[name](value) for name, value in _expect(dict, data).items() if name in readers
        }
        try:
            return kind(**fields)
        except TypeError:
            raise Invalid(f"all the fields of a {kind.__name__.lower()}", list(data)) from None

    return record


def _block(data: Any) -> Block:
    kinds = {kind.__name__.lower(): kind for kind in typing.get_args(Block)}
    name = _expect(str, _expect(dict, data).get("block"))
    return read(kinds[name], data) if name in kinds else _refuse(" or ".join(kinds), name)
