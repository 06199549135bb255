"""``check``, ``gradients`` and ``compare`` against an eager call: ``python -m benchmarks.wrong_numbers``.

Each memory figure is the most bytes in JAX's live arrays, beyond those that were there before.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

import graphviz_ext as gx
from benchmarks.debugger import best, quiet, seconds
from tests import programs

ANALYSES: dict[str, Callable[[Any], Any]] = {
    "check": lambda run: run.check(progress=quiet),
    "gradients": lambda run: run.gradients(progress=quiet),
    "compare": lambda run: run.compare(progress=quiet),
    'compare("float64")': lambda run: run.compare("float64", progress=quiet),
}


def live_bytes() -> int:
    return sum(array.nbytes for array in jax.live_arrays())


def peak(work: Callable[[], Any]) -> float:
    """In MiB. Another thread looks while the work goes on."""
    before, seen, done = live_bytes(), [0], threading.Event()

    def look() -> None:
        while not done.wait(0.01):
            seen.append(live_bytes() - before)

    thread = threading.Thread(target=look)
    thread.start()
    result = work()
    done.set()
    thread.join()
    seen.append(live_bytes() - before)
    del result
    return max(seen) / 2**20


def train_step(layers: int) -> None:
    step, (params, state, tokens) = programs.train_step(layers, real=True)
    args = params, state, tokens % 50
    eager, room = best(lambda: partial(step, *args)), peak(partial(step, *args))
    print(f"train_step({layers}), one eager call: {eager:.2f} s, {room:.0f} MiB")
    run = gx.explore(step, *args)
    print(f"  compiling it: {seconds(lambda: run['compile'].error):.1f} s")
    for name, analysis in ANALYSES.items():
        # A new run each time, so that nothing but JAX's compiled operations is reused, and compare's executable.
        def prepared() -> Callable[[], Any]:
            return partial(analysis, run if name == "compare" else gx.explore(step, *args))  # noqa: B023

        took, held = best(prepared), peak(prepared())
        print(f"  {name}: {took / eager:.2f}× the time, {held / room:.2f}× the memory")


def long_loop() -> None:
    """Its 40 kB carries would take 120 MB at 3,000 steps."""

    def total(steps: int, w: Any) -> Any:
        return jax.lax.fori_loop(0, steps, lambda _, c: 0.5 * c + w, w).sum()

    for name, analysis in ANALYSES.items():
        runs = (gx.explore(partial(total, steps), jnp.ones(10_000)) for steps in (300, 3000))
        short, long = (peak(partial(analysis, run)) for run in runs)
        print(f"a loop, {name}: {short:.2f} MiB at 300 steps, {long:.2f} MiB at 3,000")


def a_difference() -> None:
    """How many compilations it takes to find a rewritten division among so many operations."""

    def buckets(length: int, x: Any) -> Any:
        for _ in range(length):
            x = jnp.flip(x)
        return jnp.floor(x / jnp.full_like(x, 41))

    for length in (10, 1000):
        run, compiles = gx.explore(partial(buckets, length), jnp.full(2, 41.0)), []
        jax.block_until_ready(buckets(1, jnp.full(2, 41.0)))

        def count(event: str, *_: Any, seen: list[str] = compiles, **__: Any) -> None:
            seen += [event] * event.endswith("backend_compile_duration")

        jax.monitoring.register_event_duration_secs_listener(count)
        passes = run.compare(progress=quiet).passes
        print(f"a difference after {length:,} operations: {len(compiles)} compilations, to name {passes}")


if __name__ == "__main__":
    train_step(12)
    long_loop()
    a_difference()
