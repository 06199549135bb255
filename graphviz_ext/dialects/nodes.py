"""Nodes and ports by the hundred thousand, in a fraction of the usual time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from itertools import repeat
from typing import Any

from ..model import Call, Frame, Node, Port, Type
from ..model.node import Kind

_UnfrozenNode = type("_UnfrozenNode", (), {"__slots__": [each.name for each in fields(Node)]})


def new_node(
    id: str,
    kind: Kind,
    op: str,
    region: str,
    name: str,
    inputs: tuple[Port, ...],
    types: tuple[Type, ...],
    attrs: Mapping[str, Any],
    place: tuple[Frame | None, tuple[Frame, ...], tuple[str, ...], tuple[str, ...]],
    line: int | None,
    calls: tuple[Call, ...] = (),
    after: tuple[str, ...] = (),
    api: str = "",
    order: int | None = None,
) -> Node:
    """A frozen class is slow to fill, so this fills one with the same slots and then makes it a ``Node``.

    The place is the source, the stack, the scope and the transformations.
    """
    node = _UnfrozenNode()
    node.id, node.kind, node.op = id, kind, op
    node.region, node.name, node.text_line = region, name, line
    node.inputs, node.types, node.attrs = inputs, types, attrs
    node.source, node.stack, node.scope, node.transforms = place
    node.calls, node.after = calls, after
    node.api, node.order = api, order
    node.__class__ = Node
    return node


def first_results(ids: Iterable[str]) -> Iterator[Port]:
    """``map(Port, ids)``, with no call of Python code."""
    return map(tuple.__new__, repeat(Port), zip(ids, repeat(0)))
