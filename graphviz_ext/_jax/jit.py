"""The insides of jitted functions and of their ``Traced`` objects."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax

from . import Moved, private
from .equations import unspecified


def _field(owner: Any, name: str, feature: str) -> Any:
    if not hasattr(owner, name):
        raise Moved(
            f"{feature} is not available with JAX {jax.__version__}, whose {type(owner).__name__} has no {name}"
        )
    return getattr(owner, name)


def _parts(traced: Any) -> list[Any]:
    """What ``Traced`` is constructed from."""
    names = "_meta_tys_flat", "_params", "_in_tree", "out_tree", "_consts"
    return [_field(traced, name, "Lowering with provenance") for name in names]


def is_jitted(function: Any) -> bool:
    return type(function).__name__ == "PjitFunction"


def split_static(jitted: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, dict[Any, Any]]:
    """The traced ``(args, kwargs)`` of a call, and its static arguments by position or name."""
    info = _field(jitted, "_jit_info", "Exploring a jitted function")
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
    feature = "Holding arguments of a jitted function static"
    make = private(feature, "jax._src.pjit:_cpp_pjit")
    return make(wrap(_field(jitted, "_fun", feature)), _field(jitted, "_jit_info", feature))


def donated(traced: Any) -> tuple[bool, ...]:
    """For each input of the jaxpr, whether its buffer is donated."""
    of_arguments = tuple(arg.donated for arg in jax.tree.leaves(traced.args_info))
    return (False,) * len(leading_constants(traced)) + of_arguments


def leading_constants(traced: Any) -> list[Any]:
    """The values that the jaxpr takes ahead of the function's own arguments."""
    return list(getattr(traced, "_consts", ()))


def with_jaxpr(traced: Any, jaxpr: Any) -> Any:
    """The same ``Traced`` object around another jaxpr of the same type."""
    types, params, *rest = _parts(traced)
    return jax.stages.Traced(types, dict(params, jaxpr=jaxpr), *rest)


def with_signature(traced: Any, jaxpr: Any, arguments: Sequence[int | None]) -> Any:
    """A ``Traced`` object that takes and gives flat lists, around a jaxpr of another type.

    ``arguments`` has for each input the old one whose sharding and donation it keeps, or ``None``.
    """
    old_types, params, *_ = _parts(traced)
    blank = jax.jit(lambda *leaves: None).trace(*map(_abstract, jaxpr.in_avals))
    types, blank_params, in_tree, *_ = _parts(blank)

    def pick(old: Sequence[Any], new: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(new[k] if source is None else old[source] for k, source in enumerate(arguments))

    params = dict(params, jaxpr=jaxpr)
    for key in ("in_shardings", "in_layouts", "donated_invars"):
        params[key] = pick(params[key], blank_params[key])
    results = len(jaxpr.out_avals)
    if results != len(traced.jaxpr.out_avals):
        params.update(out_shardings=(unspecified(),) * results, out_layouts=(None,) * results)
    kept = zip(pick(old_types, types), types, jaxpr.in_avals)
    types = [old if old.aval == aval else new for old, new, aval in kept]
    return jax.stages.Traced(types, params, in_tree, jax.tree.structure([0] * results), [])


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
