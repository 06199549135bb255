"""``gx.capture()``, with JAX itself as the oracle of what was compiled."""

import gc
import sys
import threading
import weakref
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import graphviz_ext as gx
from graphviz_ext.capturing import listener
from tests.screen.test_export import unpacked

pytestmark = pytest.mark.filterwarnings("error::graphviz_ext.GraphWarning")
X = jnp.arange(4.0)


def names(captured):
    return [each.name for each in captured.compilations]


def inputs(run):
    graph = run["trace"].graph
    return [graph[id].name for id in graph.entry.inputs]


def make_step():
    @partial(jax.jit, donate_argnums=0, static_argnames="scale")
    def step(params, x, scale=1):
        return {"w": jnp.log(params["w"] - x) * scale}

    return step


def test_a_run_has_the_names_the_donation_and_the_values_of_donated_arguments():
    step, params = make_step(), {"w": jnp.full(4, 2.5)}
    with gx.capture() as captured:
        result, line = step(params, X, scale=2), sys._getframe().f_lineno
    run, [compilation] = captured["step"], captured.compilations
    assert params["w"].is_deleted() and run is captured.main is compilation.run
    assert (compilation.source.line, compilation.kind) == (line, "first") and compilation.compile_seconds > 0
    assert inputs(run) == ["params['w']", "x"] and "input_output_alias" in run["compile"].text
    [output] = run["trace"].graph.entry.outputs
    np.testing.assert_array_equal(run.values()[output], result["w"])
    assert run.find_nan().node.op == "log" and run.memory().peak_bytes and run.profile().by_node
    assert run.follow(run["trace"].graph.find(op="log")[0])["parse"]
    np.testing.assert_array_equal(run["compile"].function({"w": jnp.full(4, 2.5)}, X, scale=2), result["w"])


def test_the_function_is_not_called_again_and_nothing_is_built_before_it_is_opened():
    calls, factor = [], [2.0]
    with gx.capture() as captured:
        jax.jit(lambda x: calls.append(1) or x * factor[0])(X)
    assert "<lambda>" in repr(captured) and "run" not in vars(captured._records[0])
    factor[0] = 3.0
    assert [node.attrs["value"] for node in captured.main["trace"].graph.find(op="literal")] == [2.0]
    assert captured.main["compile"].error is None and calls == [1]


def test_every_way_to_compile_is_recorded():
    def in_thread(x):
        return x - 1

    def ahead(x):
        return x - 2

    def mapped(row):
        return lax.psum(row, "i")

    def batched(x):
        return jnp.sin(x) - 3

    with gx.capture() as captured:
        lax.scan(lambda c, x: (c + jnp.tan(x), c), 0.0, X)
        lax.while_loop(lambda c: c < 9.5, lambda c: c * 2, 1.0)
        thread = threading.Thread(target=jax.jit(in_thread), args=(X,))
        thread.start(), thread.join()
        jax.jit(ahead).lower(X).compile()
        jax.pmap(mapped, "i")(X)
        jax.vmap(jax.jit(batched))(X)
        jnp.arctan(jnp.ones((7, 11, 13)))
    assert {"scan", "while", "in_thread", "ahead", "mapped", "batched", "arctan"} <= set(names(captured))
    table = repr(captured)
    assert "vmap(batched)" in table and "eager operations" in table and "\n  arctan" not in table
    for name in ("scan", "while", "in_thread", "ahead", "mapped", "batched", "arctan"):
        assert captured[name]["compile"].error is None and captured[name].find_nan() is None
    assert inputs(captured["mapped"]) == ["row"] or jax.__version_info__ < (0, 8)
    assert captured["mapped"].collectives()[0].group_size == 4


def test_shardings_are_as_they_were():
    mesh = jax.sharding.Mesh(jax.devices(), ("d",))
    x = jax.device_put(jnp.ones((8, 4)), NamedSharding(mesh, P("d")))
    f = jax.jit(
        lambda x: (x.T @ x, x * 2),
        out_shardings=(NamedSharding(mesh, P()), NamedSharding(mesh, P(None, "d"))),
    )
    with gx.capture() as captured:
        f(x)
    real, ours = f.lower(x).compile(), captured.main["compile"].value
    assert ours.output_shardings == list(real.output_shardings)
    assert [(each.op, each.axes) for each in captured.main.collectives()][
        :1
    ] and captured.main.find_nan() is None


def test_past_the_budget_the_smaller_program_is_abstract_and_says_so():
    def small(x):
        return x + 1

    def large(x):
        return jnp.cos(jnp.sin(x)) + 1

    with gx.capture(budget=20) as captured:
        jax.jit(small)(X), jax.jit(large)(X)
    assert captured["large"].find_nan() is None and captured["small"].cost().flops == 4
    assert "budget of 20 B" in repr(captured["small"]) and "budget" in repr(captured)
    with pytest.raises(gx.Error, match="budget"):
        captured["small"].values()


def test_recompiles_are_explained_also_across_blocks_and_can_be_diffed():
    @jax.jit
    def f(x):
        return jnp.sin(x).sum() if x.ndim == 1 else jnp.cos(x).sum()

    wide, matrix, half = jnp.ones(5), jnp.ones((2, 2)), X.astype("float16")
    with gx.capture() as captured:
        f(X), f(X), f(wide), f(matrix)
    assert [each.reason for each in captured.compilations][:2] == [
        "first call",
        "shape of x: (4,) → (5,) (against #0)",
    ]
    assert "cos" in captured.diff("f").summary
    report = captured["f"].reports["specialisations"]
    assert {0: "f32[4]", 1: "f32[5]"} in report.by_node.values()
    assert "f32[4] | f32[5] | not traced" in report.overlay().captions.values()
    with gx.capture() as later:
        f(half)
    assert later.compilations[0].reason == "dtype of x: float32 → float16 (against an earlier block)"


def test_a_function_that_is_jitted_afresh_is_told():
    def fresh(rate):
        return jax.jit(lambda w: w - rate * w)

    with gx.capture() as captured:
        for _ in range(4):
            watched = gx.watch(fresh(0.1))
            watched(X), lax.scan(lambda c, x: (c + x, x), 0.0, X)
    for name in ("<lambda>", "scan"):
        reasons = [each.reason for each in captured.compilations if each.name == name]
        assert len(reasons) == 4 and all(
            "a new function with the same code" in reason for reason in reasons[1:]
        )
    assert "compiled 4 times in this process, as a new function each time" in repr(watched)


def test_an_error_passes_through_and_its_trace_is_there():
    def broken(w, x):
        return jnp.tanh(x) @ w

    w = jnp.ones((3, 3))
    with pytest.raises(TypeError, match="contracting") as raised, gx.capture() as captured:
        make_step()({"w": X + 9}, X)
        jax.jit(broken)(w, X)
    assert captured.error is raised.value and "failed with TypeError" in repr(captured)
    stage = captured["broken"]["trace"]
    assert "contracting" in str(stage.error) and stage.graph.find(op="tanh")
    assert captured.as_modules().current == "broken" and captured.main.name == "step"


def test_blocks_nest_and_our_own_compilations_are_left_out():
    with gx.capture() as outer:
        jax.jit(lambda x: x + 17)(X)
        with gx.capture() as inner:
            make_step()({"w": np.ones(4, "float32")}, X)
        inner.main.find_nan()
    assert (names(outer), names(inner)) == (["<lambda>", "step"], ["step"])


@pytest.mark.filterwarnings("error")
def test_a_fault_of_ours_is_a_warning(monkeypatch, capsys):
    monkeypatch.setattr(listener, "Record", lambda *_: 1 / 0)
    with pytest.warns(gx.GraphWarning, match="could not be captured"), gx.capture():
        result = jax.jit(lambda x: x + 19)(X)
    assert result[0] == 19


def test_nothing_captured_says_what_to_do():
    f = jax.jit(lambda x: x + 23)
    f(X)
    with gx.capture() as captured:
        f(X)
    assert "jax.clear_caches()" in repr(captured)
    for action in (lambda: captured.main, lambda: captured["f"], captured.show):
        with pytest.raises(gx.Error, match="clear_caches"):
            action()


def test_keys_refs_and_numpy_arrays_are_as_without_us():
    def noisy(key, total, x):
        total[...] += x.sum()
        return jax.random.normal(key, x.shape) + total[...]

    key, x = jax.random.key(0), np.ones(3, "float32")
    expected = jax.jit(partial(noisy))(key, jax.new_ref(1.0), x)
    total = jax.new_ref(1.0)
    with gx.capture() as captured:
        result = jax.jit(noisy)(key, total, x)
    x[:] = 7
    run = captured["noisy"]
    for found in (result, run.values()[run["trace"].graph.entry.outputs[0]]):
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert total[...] == 4


def test_a_dropped_capture_frees_its_copies_without_the_collector():
    gc.disable()
    try:
        with gx.capture() as captured:
            make_step()({"w": X + 9}, X)
        copy = weakref.ref(captured.main.call.flat[0])
        del captured
        assert copy() is None
    finally:
        gc.enable()


def test_a_page_and_a_saved_run_hold_every_program(tmp_path):
    step = make_step()
    with gx.capture() as captured:
        step({"w": X + 9}, X, scale=1), step({"w": X + 9}, X, scale=24680)
        lax.scan(lambda c, x: (c + jnp.arcsinh(x), c), 0.0, X)
    loaded = gx.load(captured.save(tmp_path / "all.gxrun"))
    assert sorted(loaded.modules) == ["scan", "step"] and loaded.name == captured.main.name
    assert loaded.open("step").cost().flops == captured["step"].cost().flops
    for k, whole in enumerate((captured, loaded)):
        text = unpacked(whole.export(tmp_path / f"{k}.html"))
        assert all(word in text for word in ("asinh", "params['w']", "24680 (against"))
    assert "24680" not in unpacked(captured.export(tmp_path / "plain.html", values=False))
