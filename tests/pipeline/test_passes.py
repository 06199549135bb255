import gc
import subprocess
import sys
import tempfile
import weakref

import jax.numpy as jnp

import graphviz_ext as gx
from graphviz_ext.pipeline import base_run as run_module
from tests.programs import roundabout

X = jnp.ones((4, 4))


def test_passes_are_listed_lazily_and_leave_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for _ in range(2):
        run = gx.explore(roundabout, X)
        names = [stage.name for stage in run.passes]
        assert names.count("algsimp") > 1 and "pipeline-start" not in names
    assert list(tmp_path.iterdir()) == []
    assert not any("nodes" in repr(stage) for stage in run.passes)
    for stage in run.passes[1:]:
        assert stage.changed == (stage.text != stage.previous.text) and run[stage.key] is stage
    assert not run.diff(run.passes[-1], "compile")


def test_one_sees_at_which_pass_the_transpose_goes():
    run = gx.explore(lambda a, b: (a.T + b.T).T, X, X + 1)
    goes = next(stage for stage in run.passes if not stage.graph.find(op="transpose"))
    assert "transpose" in [node.op for node in run.diff(goes.previous, goes).removed]
    assert run.follow(run["trace"].graph.find(op="transpose")[0]).fate == f"removed by {goes.name}"


def test_a_diff_says_that_nothing_changed_only_of_a_pass_that_changed_nothing():
    run = gx.explore(roundabout, X)
    diffs = {stage: run.diff(stage.previous, stage) for stage in run.passes[1:]}
    assert any(stage.changed and not diff for stage, diff in diffs.items())
    for stage, diff in diffs.items():
        assert (diff.summary == "nothing changed") == (stage.text == stage.previous.text)


def test_a_pass_is_switched_off_for_one_run():
    run = gx.standard_pipeline.with_resources(disable_passes=["algsimp"]).explore(roundabout, X)
    assert "exponential" in [n.op for n in run.diff(gx.explore(roundabout, X)["compile"], "compile").added]
    assert "algsimp" not in [stage.name for stage in run.passes]


def test_a_misspelt_pass_is_an_error():
    run = gx.standard_pipeline.with_resources(disable_passes=["algsim"]).explore(roundabout, X)
    assert "did you mean 'algsimp'" in str(run["compile"].error)


def test_only_the_last_few_passes_stay_in_memory(monkeypatch):
    monkeypatch.setattr(run_module, "_NODES_HELD", 10)
    run = gx.explore(roundabout, X)
    sizes, graphs = zip(*((len(stage.graph.nodes), weakref.ref(stage.graph)) for stage in run.passes))
    gc.collect()
    assert graphs[0]() is None and sum(graph() is not None for graph in graphs) <= 4
    assert f"{sizes[0]} nodes" in repr(run.passes[0])
    assert len(run.passes[0].graph.nodes) == sizes[0]


CACHED = """
import os, sys, jax, jax.numpy as jnp, numpy as np, graphviz_ext as gx
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
f, x = lambda x: jnp.log(jnp.exp(x)) * jnp.sin(x), np.ones(3, "float32")
def explore():
    run = gx.optimizing_pipeline.explore(f, x)
    assert run.passes and not run.follow(run["trace"].graph.find(op="sin")[0]).inferred
explore()
assert not os.listdir(sys.argv[1]), "polluted"
assert "gxeq" not in jax.jit(f).lower(x).compile().as_text()
entries = os.listdir(sys.argv[1])
assert entries, "left off"
explore()
assert os.listdir(sys.argv[1]) == entries
"""


def test_the_persistent_cache_is_neither_read_nor_polluted_nor_left_off(tmp_path):
    done = subprocess.run([sys.executable, "-c", CACHED, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
