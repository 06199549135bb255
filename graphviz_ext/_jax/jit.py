"""The insides of jitted functions and of their ``Traced`` objects."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax

from . import private
from .equations import unspecified


def is_jitted(function: Any) -> bool:
    return isinstance(function, private("Exploring a jitted function", "jaxlib._jax:PjitFunction"))


def split_static(jitted: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, dict[Any, Any]]:
    """The traced ``(args, kwargs)`` of a call, and its static arguments by position or name."""
    info = jitted._jit_info
    positions = {k % len(args) for k in info.static_argnums if -len(args) <= k < len(args)}
    static: dict[Any, Any] = {k: args[k] for k in sorted(positions)}
    static.update({name: value for name, value in kwargs.items() if name in info.static_argnames})
    traced_args = tuple(arg for k, arg in enumerate(args) if k not in static)
    return (traced_args, {name: value for name, value in kwargs.items() if name not in static}), static


def pmap_options(function: Any) -> dict[str, Any] | None:
    """The static and donated arguments of what ``jax.pmap`` gave, as ``jit`` takes them; else ``None``."""
    if not inspect.isfunction(function) or not function.__code__.co_filename.endswith("pmap.py"):
        return None
    inner = inspect.getclosurevars(function).nonlocals.get("infer_params")
    found = inspect.getclosurevars(inner).nonlocals if inner else {}
    return {
        "static_argnums": tuple(found.get("static_broadcasted_tuple", ())),
        "donate_argnums": tuple(found.get("donate_tuple", ())),
    }


def rejit(jitted: Any, wrap: Callable[[Any], Any]) -> Any:
    """``wrap`` of the function inside, jitted with the same static arguments, shardings and donation."""
    make = private("Holding arguments of a jitted function static", "jax._src.pjit:_cpp_pjit")
    return make(wrap(jitted._fun), jitted._jit_info)


def donated(traced: Any) -> tuple[bool, ...]:
    """For each input of the jaxpr, whether its buffer is donated."""
    return tuple(traced._params["donated_invars"])


def leading_constants(traced: Any) -> list[Any]:
    """The values that the jaxpr takes ahead of the function's own arguments."""
    return list(traced._consts)


def with_jaxpr(traced: Any, jaxpr: Any) -> Any:
    """The same ``Traced`` object around another jaxpr of the same type."""
    params = dict(traced._params, jaxpr=jaxpr)
    return jax.stages.Traced(traced._meta_tys_flat, params, traced._in_tree, traced.out_tree, traced._consts)


def with_signature(traced: Any, jaxpr: Any, arguments: Sequence[int | None]) -> Any:
    """A ``Traced`` object that takes and gives flat lists, around a jaxpr of another type.

    ``arguments`` has for each input the old one whose sharding and donation it keeps, or ``None``.
    """
    fresh = jax.jit(lambda *leaves: None).trace(*map(_abstract, jaxpr.in_avals))

    def pick(old: Sequence[Any], new: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(new[k] if source is None else old[source] for k, source in enumerate(arguments))

    params = dict(traced._params, jaxpr=jaxpr)
    for key in ("in_shardings", "in_layouts", "donated_invars"):
        params[key] = pick(params[key], fresh._params[key])
    results = len(jaxpr.out_avals)
    if results != len(traced.jaxpr.out_avals):
        params.update(out_shardings=(unspecified(),) * results, out_layouts=(None,) * results)
    types = [
        kept if kept.aval == aval else new
        for kept, new, aval in zip(
            pick(traced._meta_tys_flat, fresh._meta_tys_flat), fresh._meta_tys_flat, jaxpr.in_avals
        )
    ]
    return jax.stages.Traced(types, params, fresh._in_tree, jax.tree.structure([0] * results), [])


def _abstract(aval: Any) -> Any:
    if not isinstance(aval, jax.core.ShapedArray):
        return aval
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


def blank_traced(name: str) -> Any:
    """A ``Traced`` object with nothing but a name, for :func:`with_signature` to put a bare jaxpr in."""

    def function() -> None:
        return None

    function.__name__ = name
    return jax.jit(function).trace()
