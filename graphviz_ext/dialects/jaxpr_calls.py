"""An equation's sub-programs, and how values cross into and out of them.

Sub-programs are found by their type. The primitives named here only add what their parameters say about the
border; any other is bound one to one where the types agree, and left unbound where they do not.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from jax.extend import core

from .._jax.params import kernel_bindings
from ..model import Call

SubJaxpr = tuple[str, core.Jaxpr, Sequence[Any] | None]


def sub_jaxprs(eqn: Any) -> list[SubJaxpr]:
    """The parameter's name, the jaxpr and its constants (``None`` if it is open) of each sub-program."""
    return [found for key, value in eqn.params.items() for found in _search(key, value)]


def _search(key: str, value: Any) -> Iterator[SubJaxpr]:
    if isinstance(value, core.ClosedJaxpr):
        yield key, value.jaxpr, value.consts
    elif isinstance(value, core.Jaxpr):
        yield key, value, None
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _search(str(name), item)
    elif isinstance(value, tuple | list):
        for name, item in zip(getattr(value, "_fields", [key] * len(value)), value):
            if not isinstance(item, int):
                yield from _search(name, item)


def bind(eqn: Any, position: int, subs: Sequence[SubJaxpr], region: str) -> Call:
    """How the equation calls the sub-program at this position."""
    key, jaxpr, _ = subs[position]
    params, op = eqn.params, eqn.primitive.name
    operands, results = tuple(range(len(eqn.invars))), tuple(range(len(eqn.outvars)))
    if op == "cond":
        return Call(region, f"branch {position}", operands[1:], results)
    if op == "scan" and "num_carry" in params:
        carries = tuple((k, params["num_consts"] + k) for k in range(params["num_carry"]))
        return Call(region, "", operands, results, carries)
    if op == "while":
        tested, used = params["cond_nconsts"], params["body_nconsts"]
        if key == "cond_jaxpr":
            return Call(region, "cond", operands[:tested] + operands[tested + used :], (None,))
        return Call(region, "body", operands[tested:], results, tuple((k, used + k) for k in results))
    if op == "pallas_call" and hasattr(params.get("grid_mapping"), "num_inputs"):
        skipped, passed = kernel_bindings(params["grid_mapping"])
        rest = (None,) * (len(jaxpr.invars) - passed)
        return Call(region, "", operands[skipped : skipped + passed] + rest, (None,) * len(jaxpr.outvars))
    role = "" if len(subs) == 1 else key.removesuffix("_jaxpr")
    if sum(other == key for other, _, _ in subs) > 1:
        role = f"{role} {position}"
    if op == "shard_map" or (_alike(eqn.invars, jaxpr.invars) and _alike(eqn.outvars, jaxpr.outvars)):
        return Call(region, role, operands, results)
    return Call(region, role, (None,) * len(jaxpr.invars), (None,) * len(jaxpr.outvars))


def _alike(outer: Sequence[Any], inner: Sequence[Any]) -> bool:
    def essence(atom: Any) -> tuple[Any, Any]:
        return getattr(atom.aval, "shape", None), getattr(atom.aval, "dtype", None)

    return len(outer) == len(inner) and all(essence(a) == essence(b) for a, b in zip(outer, inner))
