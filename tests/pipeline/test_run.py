import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

import graphviz_ext as gx
from graphviz_ext.api import run_of
from tests.programs import roundabout

X = jnp.ones((4, 4))


def f(x):
    return jnp.where(x > 0, roundabout(x), 0) @ x


def test_stepping_shows_what_changed():
    run = gx.explore(f, X)
    assert run.stages == ["parse", "trace", "lower", "hlo", "compile"]
    assert [name for name in run.stages if run.peek(name)] == ["trace"]
    stages = [run.step() for _ in range(4)]
    assert [stage.name for stage in stages] == run.stages[1:]
    assert [stage.graph.dialect for stage in stages] == ["jaxpr", "mlir", "hlo", "hlo"]
    assert all(stage.changed and stage.seconds > 0 and stage.text for stage in stages)
    assert stages[-1] is run[-1] is run["compile"] is run[4]
    assert "exponential" in [row.cells[0] for row in stages[-1].overlay.blocks[0].rows]
    with pytest.raises(gx.Error, match="last stage"):
        run.step()


def test_ids_are_unique_within_a_run():
    run = gx.explore(f, X)
    ids = [node.id for stage in (*run, *run.passes[:3]) for node in stage.graph.nodes]
    assert len(ids) == len(set(ids))


def test_lines_point_into_the_text():
    def nested(x):
        ref = jax.new_ref(x)
        ref[0] = jnp.sin(x[1])
        return jax.lax.scan(lambda c, r: (c + jnp.where(r > 0, r, 1), None), f(x)[0], ref[...])[0]

    run = gx.explore(nested, X)
    assert run["trace"].text == str(run["trace"].value)
    spelled = {"swap": "<-", "get": "<-", "func.call": "call", "func.return": "return"}
    for name in run.stages[1:]:
        stage = run[name]
        lines = stage.text.split("\n")
        for node in stage.graph.nodes:
            if node.kind == "op":
                assert spelled.get(node.op, node.op) in lines[stage.lines[node.id] - 1], node


def test_tokens_never_show():
    run = gx.explore(jax.grad(lambda x: jax.checkpoint(f)(x).sum()), X)
    for stage in (*run, *(stage for stage in run.passes if stage.changed)):
        assert "gxeq" not in stage.text + repr([(n.name, n.attrs, n.scope) for n in stage.graph.nodes])


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_another_platform_lowers_and_says_why_it_cannot_compile(platform):
    run = gx.standard_pipeline.with_resources(platform=platform).explore(jnp.linalg.eigh, X)
    assert "lapack" not in run["lower"].text and run["hlo"].graph.nodes
    assert isinstance(run["compile"].error, gx.Error) and platform in str(run["compile"].error)
    assert "as far as the hlo stage" in run.follow(run["trace"].graph.find(op="eigh")[0]).fate


def test_jax_objects_start_runs():
    traced = jax.jit(f).trace(X)
    lowered = traced.lower()
    starts = [(traced.jaxpr, "trace"), (traced, "trace"), (lowered, "lower"), (lowered.compile(), "compile")]
    for program, first in starts:
        run = run_of(program)
        assert (run.name, run.stages[0]) == ("f", first)
        assert not run["compile"].graph.find(op="exponential")
        assert jnp.allclose(jnp.asarray(run["compile"].function(X)), f(X))
    for thing in (3, f):
        with pytest.raises(gx.Error, match="no program"):
            run_of(thing)


def test_unknown_stage():
    for key in ("optimise", 9):
        with pytest.raises(gx.Error, match="parse, trace, lower"):
            gx.explore(f, X)[key]


def test_pipelines_are_there_without_jax():
    code = "import sys, graphviz_ext as gx; gx.optimizing_pipeline, gx.Run; assert 'jax' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
