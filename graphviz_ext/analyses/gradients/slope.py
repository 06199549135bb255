"""The loss's slope along one parameter, by finite differences in float64. No derivative rule has a part in it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..evaluate.flow import Value
from ..evaluate.machine import Compute, Enough, Where
from ..evaluate.steps import Step
from ..evaluate.wide import Wide
from .parameters import is_float
from .passes import Passes
from .study import Study


def losses_of(passes: Passes) -> list[Step]:
    """The scalars at which the forward pass ends. JAX does not record which of them it has differentiated."""
    flow = passes.flow

    def is_last(step: Step) -> bool:
        takers = [taker.step for taker in flow.takers(Value(step))]
        own = passes.graph[step.id].stack
        return not any(
            each in passes.forward and passes.graph[each.id].stack != own for each in takers
        ) or any(Value(step) in flow.makers(output) for output in flow.outputs)

    scalars = (s for s in flow.steps if s in passes.forward and not s.subs and s.shown == 1)
    return [
        s for s in scalars if passes.graph[s.id].types[0].shape == () and is_float(passes, s) and is_last(s)
    ]


def direction(value: Any, gradient: Any = 0.0) -> Any:
    """A move of the value's own size, uphill where the gradient says which way that is, so that no terms cancel."""
    random, value = np.random.default_rng(0), np.asarray(value).astype(np.float64)
    signs = np.sign(np.asarray(gradient).astype(np.float64))
    signs = np.where(signs == 0, random.choice([-1.0, 1.0], value.shape), signs)
    sizes = np.where(value == 0, np.abs(value).mean() or 1.0, np.abs(value))
    return signs * sizes * random.uniform(0.5, 1.5, value.shape)


def loss_changes(
    study: Study, parameter: Step, move: Any, through: Collection[Step] = ()
) -> list[tuple[float, float]]:
    """Each of the losses, and how much it changes. The steps to go ``through`` pass a change on as it is."""
    execution, wide = study.subject.execution, Wide()
    assert execution is not None
    losses, found = losses_of(study.passes), dict[Step, tuple[float, float]]()
    before: dict[Step, tuple[Any, Any]] = {}

    def still(step: Step, operands: Sequence[Any], where: Where, plain: Compute) -> Sequence[Any]:
        if step in study.passes.backward and not step.subs:
            raise Enough
        results = wide(step, operands, where, plain)
        if step.op == "stop_gradient" or step in through:
            before[step] = operands[0], results[0]
        return results

    def moved(step: Step, operands: Sequence[Any], where: Where, plain: Compute) -> Sequence[Any]:
        if step in before:
            operand, result = before.pop(step)
            return [result + (operands[0] - operand) if step in through else result]
        results = wide(step, operands, where, plain)
        return [results[0] + move] if step is parameter else results

    def observe(step: Step, operands: Sequence[Any], results: Sequence[Any], where: Where) -> None:
        if step in losses:
            first, second = (float(np.sum(np.asarray(x).real)) for x in results[0])
            found[step] = first, second - first

    execution.evaluate("Taking finite differences", study.progress, observe, still, moved, x64=True)
    return [] if wide.narrow else list(found.values())
