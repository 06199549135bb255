"""The model's records as plain data."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec


def to_data(value: Any, leaf: Callable[[Any], Any] = lambda item: item) -> Any:
    """Records as dictionaries and sets as lists, with each string and number as ``leaf`` gives it."""

    def mapped(data: Any) -> Any:
        if isinstance(data, dict):
            return {key: mapped(item) for key, item in data.items()}
        return [mapped(item) for item in data] if isinstance(data, list | tuple) else leaf(data)

    return mapped(msgspec.to_builtins(value, enc_hook=_builtin))


def _builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if getattr(value, "shape", None) == () and hasattr(value, "item"):  # NumPy's and JAX's scalars
        return value.item()
    return str(value)
