"""Scopes at the front of an equation's name stack."""

from collections.abc import Callable
from typing import Any


def prepend_scope(source_info: Any, name: str) -> Any:
    stack = source_info.name_stack
    return source_info.replace(name_stack=type(stack)().extend(name) + stack)


def take_scopes(source_info: Any, wanted: Callable[[str], Any]) -> tuple[Any, list[str]]:
    """The source information without the wanted scopes, and their names."""
    stack = source_info.name_stack
    kept = tuple(part for part in stack.stack if not wanted(part.name))
    taken = [part.name for part in stack.stack if wanted(part.name)]
    return source_info.replace(name_stack=type(stack)(kept)), taken
