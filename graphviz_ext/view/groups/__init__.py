"""Sorts the boxes of a dressed draft into nested groups that make no cycles."""

from .arrange import arrange
from .group import Group, Item, leaves

__all__ = ["Group", "Item", "arrange", "leaves"]
