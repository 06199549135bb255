import dataclasses

import jax
import jax.numpy as jnp
import pytest

import graphviz_ext as gx
from graphviz_ext.model import GraphWarning

STANDARD = gx.standard_pipeline


def f(x):
    return jnp.sin(x) + 1


def sin_to_cos(stage, resources):
    jaxpr = stage.value.jaxpr
    eqns = [e.replace(primitive=jax.lax.cos_p) if e.primitive is jax.lax.sin_p else e for e in jaxpr.eqns]
    return stage.value.replace(jaxpr=jaxpr.replace(eqns=eqns))


def broken(stage, resources):
    raise ValueError("no good")


def test_methods_give_new_pipelines():
    assert list(STANDARD.insert_after("trace", a=broken).steps)[1:4] == ["trace", "a", "lower"]
    assert list(STANDARD.insert_before("lower", broken).steps)[2] == "broken"
    assert "hlo" not in STANDARD.without_step("hlo").steps
    assert list(STANDARD["trace":"hlo"].steps) == ["trace", "lower", "hlo"]
    assert list(STANDARD.with_steps("trace", mine=broken).steps) == ["trace", "mine"]
    assert list(STANDARD.steps) == ["parse", "trace", "lower", "hlo", "compile"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        STANDARD.steps = {}
    disabled = ["algsimp"]
    pipeline = STANDARD.with_resources(disable_passes=disabled)
    disabled.clear()
    assert pipeline.resources["disable_passes"] == ["algsimp"] and not STANDARD.resources.disable_passes


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: STANDARD.insert_after("nope", a=broken), "no step 'nope'"),
        (lambda: STANDARD.insert_after("trace", lower=broken), "two steps"),
        (lambda: STANDARD.insert_after("trace", a=3), "must be a function"),
        (lambda: STANDARD.make_transformer("compile", "trace"), "comes after"),
        (lambda: STANDARD.with_steps().explore(f, 1.0), "no steps"),
    ],
)
def test_bad_pipelines(make, message):
    with pytest.raises(gx.Error, match=message):
        make()


def test_a_users_step_is_diffed_followed_and_called():
    run = STANDARD.insert_after("trace", mine=sin_to_cos).explore(f, 0.0)
    diff = run.diff("trace", "mine")
    assert [[n.op for n in nodes] for nodes in (diff.removed, diff.added, diff.changed)] == [
        ["sin"],
        ["cos"],
        [],
    ]
    assert run["mine"].function(0.0) == run["compile"].function(0.0) == 2
    assert run.follow(run["trace"].graph.find(op="sin")[0]).fate == "rewritten as cos by mine (inferred)"
    assert "add" in [n.op for n in run.follow(run["trace"].graph.find(op="add")[0])["compile"]]


def test_a_step_may_trace_anew_or_wrap_the_function():
    def twice(stage, resources):
        return jax.make_jaxpr(lambda x: stage.function(x) * resources["factor"])(0.0)

    pipeline = STANDARD.insert_after("trace", twice).with_resources(factor=2)
    pipeline = pipeline.insert_before("trace", grad=lambda stage, _: jax.grad(stage.value))
    assert pipeline.explore(f, 0.0)["compile"].function(0.0) == 2


@pytest.mark.parametrize("after", ["trace", "lower", "hlo", "compile"])
def test_a_step_that_only_looks(after):
    run = STANDARD.insert_after(after, look=lambda stage, _: stage.value).explore(f, 0.0)
    assert not run["look"].changed and run[-1].function(0.0) == 1
    assert run.follow(run["trace"].graph.find(op="sin")[0]).fate.startswith("fused")


def test_a_failing_step_keeps_the_earlier_stages_and_is_traced():
    events = []
    run = STANDARD.insert_after("trace", broken).with_tracer(events.append).explore(f, 1.0)
    stage = run["broken"]
    assert isinstance(stage.error, ValueError) and "no good" in stage.overlay.summary
    assert run["trace"].graph.find(op="sin")
    with pytest.raises(ValueError, match="no good"):
        run["lower"]
    assert [event[:2] for event in events] == [
        ("start", "trace"),
        ("end", "trace"),
        ("start", "broken"),
        ("fail", "broken"),
    ]


def test_a_step_that_returns_nothing():
    run = STANDARD.insert_after("trace", mine=lambda stage, _: None).explore(f, 1.0)
    assert "NoneType is no program" in str(run["mine"].error)


def test_parse_never_blocks_and_a_tracer_never_breaks():
    pipeline = STANDARD.without_step("parse").insert_before("trace", parse=broken)
    run = pipeline.explore(f, 1.0)
    assert run["parse"].error and run["compile"].error is None
    with pytest.warns(GraphWarning, match="tracer"):
        assert STANDARD.with_tracer(lambda event: 1 / 0).explore(f, 1.0)["trace"].error is None


def test_make_transformer():
    pipeline = STANDARD.insert_after("trace", mine=sin_to_cos)
    jaxpr = jax.make_jaxpr(f)(0.0)
    assert "cos" in str(pipeline.make_transformer("trace", "mine")(jaxpr))
    assert pipeline.make_transformer("trace", "compile")(gx.explore(f, 0.0)["trace"])(0.0) == 2
    assert pipeline.make_transformer("parse", "compile")(f, 0.0)(0.0) == 2
    assert pipeline.make_transformer("lower", "compile")(jax.jit(f).lower(0.0))(0.0) == 1


def test_the_standard_steps_work_under_any_name(tmp_path):
    names = dict(
        zip(("python", "jaxpr", "stablehlo", "xla", "executable"), gx.standard_pipeline.steps.values())
    )
    renamed, standard = (
        pipeline.explore(lambda x: jnp.log(x - 2) @ x, jnp.ones((2, 2)))
        for pipeline in (gx.standard_pipeline.with_steps(**names), gx.standard_pipeline)
    )
    assert renamed.current == "jaxpr" and len(renamed.passes) == len(standard.passes) > 0
    assert renamed.find_nan().node.op == "log" and renamed.profile().by_node
    for run in (renamed, gx.load(renamed.save(tmp_path / "run.gxrun"))):
        assert (run.cost().flops, run.memory().peak_bytes) == (
            standard.cost().flops,
            standard.memory().peak_bytes,
        )
        trail = run.follow(run["jaxpr"].graph.find(op="log")[0])
        assert trail["python"] and trail["executable"] and "fused into" in trail.fate
