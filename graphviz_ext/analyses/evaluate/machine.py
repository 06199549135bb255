"""Runs programs step by step, and shows each result to an observer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._jax.context import quiet_callbacks
from ...dialects.jaxpr_source import frames_of
from ...model import Error, user_frame
from ...pipeline.error_text import error_text
from .shards import where_active
from .steps import Loop, Program, Step, Sub

#: A step that has run this often gets a ``jit`` of its own: the same one operation, dispatched much faster.
_HOT = 300


class Where(NamedTuple):
    """Which execution of a step this is."""

    iteration: tuple[int, ...] = ()
    active: Any = None
    """Where shards have gone different ways, the mask of those that really get here."""
    going: Any = None
    """In a ``while`` that some shards or rows of a ``vmap`` have left, the mask of those that take this turn."""

    def among(self, mask: Any) -> Where:
        active = mask if self.active is None else mask & self.active
        return Where(self.iteration, None if active.all() else active)


Observer = Callable[[Step, Sequence[Any], Where], None]
Key = tuple[str, tuple[int, ...]]
"""A step's id, and the iteration."""


@dataclass
class Effects:
    """What is remembered from one evaluation to the next."""

    results: dict[Key, Sequence[Any]] = field(default_factory=dict)
    """Those of the steps that must run only once."""
    failed_checks: dict[Key, str] = field(default_factory=dict)
    """For each ``cond`` whose branch raised, what is known of that. From then on it takes the other branch."""


class Machine:
    """``tick`` is called at each step."""

    def __init__(
        self, effects: Effects, tick: Callable[[Step, Where], None], observe: Observer | None
    ) -> None:
        self._effects, self.tick, self._observe = effects, tick, observe

    def run(self, program: Program, args: Iterable[Any], where: Where) -> list[Any]:
        slots = dict(enumerate(args))
        self.advance(program.steps, slots, where)
        return [slots[slot] for slot in program.outputs]

    def advance(self, steps: Iterable[Step], slots: dict[int, Any], where: Where, keep: bool = False) -> None:
        """Run steps on the slots, and free each value after its last use unless told to keep all."""
        for step in steps:
            operands = [slots[slot] for slot in step.reads]
            results = step.apply(operands) if step.eqn is None else self._equation(step, operands, where)
            slots.update(zip(step.writes, results))
            if self._observe and step.id:
                self._observe(step, results, where)
            del operands, results
            if not keep:
                for slot in step.frees:
                    del slots[slot]

    def _equation(self, step: Step, operands: list[Any], where: Where) -> Sequence[Any]:
        self.tick(step, where)
        if step.loop:
            return self._loop(step, step.loop, operands, where)
        if step.calls:
            return self._call(step, operands, where)
        try:
            if not step.once:
                step.runs += 1
                if step.runs == _HOT and not step.shards:
                    step.apply = jax.jit(step.apply)
                return step.apply(operands)
            key, done = (step.id, where.iteration), self._effects.results
            if key not in done:
                with quiet_callbacks():
                    done[key] = jax.block_until_ready(step.apply(operands))
                    jax.effects_barrier()
            return done[key]
        except Exception as error:
            source = user_frame(frames_of(step.eqn.source_info.traceback))
            place = f" at {source}" if source else ""
            place += f", in iteration {', '.join(map(str, where.iteration))}" if where.iteration else ""
            message = error_text(error, with_type=False)
            raise (CallbackFailed if step.once else Error)(
                f"{step.op}{place} failed when it was run: {message}"
            ) from error

    def _call(self, step: Step, operands: list[Any], where: Where) -> list[Any]:
        try:
            return self._branches_merged(step, operands, where)
        except CallbackFailed as failure:
            key, failed = (step.id, where.iteration), self._effects.failed_checks
            if step.op != "cond" or len(step.calls) != 2 or step.shards or key in failed:
                raise
            source = user_frame(frames_of(step.eqn.source_info.traceback))
            failed[key] = f"{f' at {source}' if source else ''}: {_gist(failure)}"
        return self._branches_merged(step, operands, where)

    def branches(self, step: Step, operands: Sequence[Any], where: Where) -> Iterator[tuple[Sub, Where]]:
        """The sub-programs that a step runs: one, unless its shards pick different branches."""
        if step.op != "cond":
            yield step.calls[0], where
            return
        picked = np.clip(np.asarray(operands[0]), 0, len(step.calls) - 1)
        if (step.id, where.iteration) in self._effects.failed_checks:
            picked = 1 - picked
        for branch in np.unique(picked if where.active is None else picked[where.active]):
            yield step.calls[branch], where.among(picked == branch) if step.shards else where

    def _branches_merged(self, step: Step, operands: list[Any], where: Where) -> list[Any]:
        merged = None
        for sub, there in self.branches(step, operands, where):
            outputs = self.run(sub.program, (operands[k] for k in sub.operands), there)
            found = dict(zip(sub.results, outputs))
            results = [found[k] for k in range(len(step.writes))]
            merged = results if merged is None else where_active(there.active, results, merged)
        return merged or []

    def _loop(self, step: Step, loop: Loop, state: list[Any], where: Where) -> list[Any]:
        axis = 1 if step.shards else 0
        stacks = None
        turn = 0
        while there := self.enter(step, loop, state, turn, where):
            outputs = self.run(loop.body.program, arguments(step, loop, state, turn), there)
            state = carried(loop, state, outputs, there)
            if loop.stacks:
                rows = [outputs[output] for output in loop.stacks.values()]
                stacks = stacks or _allocate(rows, loop.length, axis)
                stacks = _put(stacks, rows, np.int32(loop.row(turn)), axis)
            turn += 1
        results = {result: state[operand] for result, operand in loop.finals.items()}
        results.update(zip(loop.stacks, stacks or ()))
        return [results[k] for k in range(len(step.writes))]

    def enter(self, step: Step, loop: Loop, state: list[Any], turn: int, where: Where) -> Where | None:
        """The place of a loop's next turn, or ``None`` if the loop is over."""
        there = Where((*where.iteration, loop.row(turn)), where.active)
        if loop.test is None:
            return there if turn < (loop.length or 0) else None
        going = np.asarray(self.run(loop.test.program, (state[k] for k in loop.test.operands), there)[0])
        if step.shards:
            if where.active is not None:
                going = going & where.active.reshape(-1, *[1] * (going.ndim - 1))
            there = there.among(going.reshape(step.shards, -1).any(axis=1))
        if not going.any():
            return None
        return there if going.all() else there._replace(going=going)


class CallbackFailed(Error):
    """A callback has raised, as a run-time check does."""


def _gist(failure: CallbackFailed) -> str:
    """The callback's own message. JAX puts a traceback before it."""
    raised = re.findall(r"^[\w.]+(?:Error|Exception): (.+)", str(failure), re.MULTILINE)
    return (raised[-1] if raised else str(failure.__cause__).partition("\n")[0]).strip()[:300]


def arguments(step: Step, loop: Loop, state: list[Any], turn: int) -> list[Any]:
    """The arguments of a loop's body in one turn."""
    if loop.sliced:
        rows = _take([state[k] for k in loop.sliced], np.int32(loop.row(turn)), 1 if step.shards else 0)
        state = [*state[: loop.sliced[0]], *rows, *state[loop.sliced[-1] + 1 :]]
    return [state[k] for k in loop.body.operands]


def carried(loop: Loop, state: list[Any], outputs: Sequence[Any], where: Where) -> list[Any]:
    """A loop's state after a turn. Shards and rows that have left a ``while`` keep theirs."""
    state = list(state)
    for output, operand in loop.carries:
        if where.going is None:
            state[operand] = outputs[output]
        else:
            (state[operand],) = where_active(where.going, [outputs[output]], [state[operand]])
    return state


@partial(jax.jit, static_argnums=2)
def _take(arrays: list[Any], row: Any, axis: int) -> list[Any]:
    return [jax.lax.dynamic_index_in_dim(array, row, axis, keepdims=False) for array in arrays]


@partial(jax.jit, static_argnums=(1, 2))
def _allocate(rows: list[Any], length: int, axis: int) -> list[Any]:
    return [
        jnp.broadcast_to(jnp.expand_dims(x, axis), (*x.shape[:axis], length, *x.shape[axis:])) for x in rows
    ]


@partial(jax.jit, static_argnums=3, donate_argnums=0)
def _put(stacks: list[Any], rows: list[Any], row: Any, axis: int) -> list[Any]:
    return [jax.lax.dynamic_update_index_in_dim(stack, x, row, axis) for stack, x in zip(stacks, rows)]
