"""What ``gx.watch`` adds to a cached call: ``python -m benchmarks.watch``."""

import timeit

import jax
import jax.numpy as jnp

import graphviz_ext as gx
from tests import programs


def compare(title, f, args, calls=2000):
    jitted = jax.jit(f)
    best = {jitted: float("inf"), gx.watch(jitted): float("inf")}
    for _ in range(15):
        for function in best:
            seconds = timeit.timeit(
                lambda function=function: jax.block_until_ready(function(*args)), number=calls
            )
            best[function] = min(best[function], seconds / calls * 1e6)
    plain, watched = best.values()
    print(f"{title}: {plain:.1f} µs plain, {watched:.1f} µs watched: {watched / plain:.2f}×")


if __name__ == "__main__":
    compare("one addition", lambda x: x + 1, (jnp.ones(4),))
    compare("mlp_grad", *programs.mlp_grad())
