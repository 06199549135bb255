"""The pipeline's cost beside JAX's own: ``python -m benchmarks.pipeline [--layers 12]``."""

import argparse
import resource
import statistics
import sys
import time

import jax

import graphviz_ext as gx
from graphviz_ext.pipeline.inference import is_plumbing
from tests import programs


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def show(stage):
    """All that the explorer needs of a stage."""
    return stage.graph.view(), stage.overlay, stage.lines


def compiled_stage(layers):
    f, args = programs.train_step(layers)
    lowered = jax.jit(f).lower(*args)
    xla, _ = timed(lowered.compile)
    jax_alone = peak_megabytes()

    run = gx.explore(f, *args)
    stage = run["compile"]
    ours, view = timed(lambda: stage.graph.view())
    print(
        f"train_step({layers}), compiled: {len(stage.graph.nodes):,} nodes, {len(view.nodes)} boxes at first"
    )
    print(f"  graph and view {ours:.2f} s, XLA's compile {xla:.2f} s: {ours / xla:.2f}× (target under 0.5)")

    counted = [node.id for node in stage.graph.nodes if not is_plumbing(node)]
    followed = run.follow_all(counted, "trace").values()
    linked = sum(bool(there.ids) for there in followed)
    inferred = sum(there.inferred for there in followed)
    print(
        f"  {linked / len(counted):.1%} of {len(counted):,} instructions lead back to equations, "
        f"{inferred / len(counted):.1%} in part by inference (target 95%)"
    )

    recording, passes = timed(lambda: run.passes)
    changed = [stage for stage in passes if stage.changed]
    print(
        f"  recording {len(passes)} passes, {len(changed)} with changes: {recording / xla:.1f}× the compile"
    )
    for stage in passes:
        show(stage) if stage.changed else stage.text
    print(f"  going through them: {peak_megabytes() - jax_alone:.0f} MB above JAX's own (target under 1,000)")


def stepping(layers):
    f, args = programs.train_step(layers)
    passes = [stage for stage in gx.explore(f, *args).passes if stage.changed]
    seconds = [timed(lambda stage=stage: show(stage))[0] for stage in passes]
    print(
        f"train_step({layers}), the next pass with its diff: median {statistics.median(seconds):.2f} s, "
        f"worst {max(seconds):.2f} s (target under 1)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=12)
    compiled_stage(parser.parse_args().layers)
    stepping(2)
