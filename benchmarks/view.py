"""The graph and first view of a training step, against the time that JAX takes to trace it.

python -m benchmarks.view [LAYERS ...]
"""

import gc
import statistics
import sys
import time
import tracemalloc

import jax

import graphviz_ext as gx
from tests import programs


def first_view(traced: jax.stages.Traced) -> int:
    view = gx.graph(traced).view()
    return len(view.nodes) if view.edges else 0


def measure(layers: int, repeats: int = 3) -> tuple[float, float, int, int]:
    """Median seconds to trace and to draw, the peak bytes of drawing, and the boxes."""
    tracing, drawing = [], []
    for _ in range(repeats):
        f, args = programs.train_step(layers)  # A new function, or JAX would answer from its cache.
        gc.collect()
        start = time.perf_counter()
        traced = jax.jit(f).trace(*args)
        tracing.append(time.perf_counter() - start)
        start = time.perf_counter()
        boxes = first_view(traced)
        drawing.append(time.perf_counter() - start)
    tracemalloc.start()
    first_view(traced)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return statistics.median(tracing), statistics.median(drawing), peak, boxes


if __name__ == "__main__":
    print(
        "| Layers | JAX's trace | Graph and first view | Ratio | Peak memory | Boxes |\n" + "|---" * 6 + "|"
    )
    for layers in map(int, sys.argv[1:] or (2, 12, 120)):
        trace, draw, peak, boxes = measure(layers)
        print(
            f"| {layers} | {trace:.2f} s | {draw:.2f} s | {draw / trace:.2f}× | {peak / 1e6:.0f} MB | {boxes} |"
        )
