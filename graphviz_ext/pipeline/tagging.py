"""Gives each equation a token in its name stack, which JAX and XLA carry along as metadata."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jax.extend import core

from .._jax.name_stack import prepend_scope
from ..dialects.jaxpr import eqn_id, region_id
from .origins import token

#: A kernel's name scopes are part of its program: they become tracing instructions on the device.
OPAQUE = frozenset({"pallas_call", "core_map", "mpmd_map"})


class Rewritten(core.ClosedJaxpr):
    """A jaxpr that remembers what it was made from."""

    original: Any
    sources: Mapping[str, tuple[str, ...]]
    """For a node, the nodes of the original; the ids are without their prefix."""
    arguments: Sequence[Any]
    """For each input, its position in the original, or else the constant that it stands for."""


def tag(closed: Any, prefix: str) -> tuple[Any, list[str]]:
    """A copy with its own sub-programs at each call site, and for each token's number the node's id."""
    ids: list[str] = []

    def visit(jaxpr: Any, region: str) -> Any:
        eqns = []
        for position, eqn in enumerate(jaxpr.eqns):
            id = eqn_id(region, position)
            info = prepend_scope(eqn.source_info, token(len(ids)))
            ids.append(id)
            params = map_sub_jaxprs(eqn, lambda sub, k, id=id: visit(sub, region_id(id, k)))  # type: ignore[misc]
            eqns.append(eqn.replace(source_info=info, params=params))
        return jaxpr.replace(eqns=eqns)

    return core.ClosedJaxpr(visit(closed.jaxpr, f"{prefix}:"), closed.consts), ids


def map_sub_jaxprs(eqn: Any, rewrite: Callable[[Any, int], Any]) -> dict[str, Any]:
    """The equation's parameters with each open sub-jaxpr rewritten, numbered as the reader numbers them."""
    count = 0

    def visit(value: Any) -> Any:
        nonlocal count
        if isinstance(value, core.ClosedJaxpr):
            return core.ClosedJaxpr(visit(value.jaxpr), value.consts)
        if isinstance(value, core.Jaxpr):
            count += 1
            return rewrite(value, count - 1)
        if not isinstance(value, dict | tuple | list):
            return value
        before = count
        items = [visit(item) for item in (value.values() if isinstance(value, dict) else value)]
        if count == before:
            return value
        if isinstance(value, dict):
            return dict(zip(value, items))
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)

    return eqn.params if eqn.primitive.name in OPAQUE else visit(eqn.params)
