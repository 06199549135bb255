"""Holds step-by-step evaluation against the compiled program, in which XLA may have rewritten the arithmetic."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from ...model import Error, Node
from ...pipeline import BaseRun, Kind
from ...pipeline.error_text import error_text
from ...pipeline.jax_programs import Executable
from ...provenance import Trail
from ..evaluate.execution import Execution
from ..evaluate.primitives import equations, is_ref

#: A program with more equations is compiled only on request: that takes many times as long as the search.
QUICK_TO_COMPILE = 500
_REWRITES = (
    "XLA simplifies and fuses arithmetic: it cancels log against exp, reorders products, and keeps more "
    "precision between operations."
)


class NotCompared(Error):
    """Says why the compiled program was not run."""


def compiled_results(run: BaseRun, execution: Execution, wanted: bool | None) -> list[Any]:
    """The results of the run's own executable, on copies of what it would donate or change."""
    stage = run.peek(Kind.COMPILED)
    quick = stage is not None or sum(1 for _ in equations(execution.jaxpr.jaxpr)) <= QUICK_TO_COMPILE
    if not (quick if wanted is None else wanted):
        raise NotCompared("run.find_nan(compiled=True) compiles and runs it too")
    if execution.has_effects:
        raise NotCompared("running it would repeat its effects")
    assert run.call is not None
    try:
        program = run[Kind.COMPILED].program
        if not isinstance(program, Executable) or not program.lowering or not program.lowering.jaxpr:
            raise run[Kind.COMPILED].error or Error("the compile stage holds no executable")
        with execution.context():
            args = list(map(_spare, execution.args, execution.jaxpr.in_avals, run.call.donated))
            leaves = program.lowering.jaxpr.inputs(args)
            return jax.block_until_ready(program.run_flat(leaves))
    except Exception as error:
        raise NotCompared(f"it failed with {error_text(error)}") from error


def _spare(value: Any, aval: Any, donated: bool) -> Any:
    if is_ref(aval):
        return jax.new_ref(value)
    return jnp.copy(value) if donated else value


def why_finite(run: BaseRun, culprits: list[Node]) -> str:
    """Why a result that is bad step by step is finite when compiled."""
    fates = "; ".join(f"{node.op} is {Trail(run, node).fate}" for node in culprits if node.kind == "op")
    return (
        f"Step by step and compiled, the results differ. {_REWRITES} {f'Here, {fates}. ' if fates else ''}"
        "Do not rely on it: another backend, shape or version may keep the NaN."
    )


def why_bad() -> str:
    return (
        f"{_REWRITES} To find the pass that does it, explore through "
        "gx.standard_pipeline.with_resources(disable_passes=['algsimp']) or ['fusion'], and search again."
    )
