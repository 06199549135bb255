import re
from collections import Counter

import jax
import jax.numpy as jnp
import pytest

import graphviz_ext as gx
from graphviz_ext.api import run_of
from graphviz_ext.dialects.hlo import read_hlo
from graphviz_ext.pipeline import Stored
from graphviz_ext.pipeline.base_run import Fixed
from tests import programs
from tests.programs import roundabout

X = jnp.ones((4, 4))
PLUMBING = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "copy"}


def trails(run, op, stage="trace"):
    return [run.follow(node) for node in run[stage].graph.find(op=op)]


def ops(nodes):
    return [node.op for node in nodes]


def instructions(text):
    nodes = read_hlo(text, "x").nodes
    return Counter((node.op, node.types, node.attrs.get("layout")) for node in nodes)


def test_removed_by_algsimp():
    [trail] = trails(gx.explore(lambda x: roundabout(x), X), "exp")
    assert ops(trail["lower"]) == ["stablehlo.exponential"] and ops(trail["hlo"]) == ["exponential"]
    assert trail["compile"] == [] and trail.fate == "removed by algsimp" and not trail.inferred


def test_merged_fused_unused_and_folded_early():
    def f(x):
        a = jnp.sin(x)
        b = jnp.sin(x)
        jnp.cos(x)
        return jax.lax.stop_gradient(a / b)

    run = gx.explore(f, X)
    first, second = trails(run, "sin")
    [fusion] = run["compile"].graph.find(op="fusion")
    assert re.fullmatch(rf"fused into {fusion.name} by \S*fusion\S*", first.fate)
    assert second.fate == f"merged with sin at {first.node.source} by cse"
    assert trails(run, "cos")[0].fate == "removed in lowering: its result is unused"
    assert "needs no operation" in trails(run, "stop_gradient")[0].fate
    assert set(ops(run.follow(fusion)["trace"])) == {"sin", "div"}
    assert run.follow(fusion).fate.startswith("made from")


def test_two_operations_on_a_line_and_two_calls_are_told_apart():
    inner = jax.jit(lambda x: jnp.tanh(x))
    run = gx.explore(lambda x, y: jnp.sin(x) * jnp.sin(y) + inner(x) * inner(y), X, X)
    for op, opcode in (("sin", "sine"), ("tanh", "tanh")):
        a, b = trails(run, op)
        assert ops(a["compile"]) == ops(b["compile"]) == [opcode] and a["compile"] != b["compile"]
        assert run.follow(b["compile"][0])["trace"] == [b.node]
        assert run.follow(b["compile"][0])["lower"] == b["lower"]


def test_two_functions_named_f_do_not_mix():
    def make(op):
        def f(x):
            return op(x)

        return jax.jit(f)

    sin, cos = make(jnp.sin), make(jnp.cos)
    for function, opcode in ((sin, "sine"), (cos, "cosine")):
        last = gx.explore(function, X).passes[-1].graph
        assert [op for op in ("sine", "cosine") if last.find(op=op)] == [opcode]
    run = gx.explore(lambda x: sin(x) + cos(x), X)
    assert [ops(trail["compile"]) for trail in trails(run, "jit")] == [["sine"], ["cosine"]]


def test_a_rewritten_equation_is_marked_as_inferred():
    run = gx.explore(lambda a, b: (a @ b).T, X, X + 1)
    [trail] = trails(run, "dot_general")
    assert "dot" in ops(trail["compile"]) and "dot" in ops(trail.inferred)
    assert trail.fate.startswith("rewritten by algsimp") and trail.fate.endswith("(inferred)")


def test_an_operation_that_loses_its_metadata_is_found_again():
    run = gx.explore(lambda a: (jnp.cumsum(a) + 1, jnp.cumsum(roundabout(a) * 2)), X[0])
    windows = [[n for n in trail["compile"] if n.op == "reduce-window"] for trail in trails(run, "cumsum")]
    assert [len(nodes) for nodes in windows] == [1, 1] and windows[0] != windows[1]
    assert trails(run, "exp")[0]["compile"] == []


def test_a_result_of_a_call_that_nothing_uses():
    run = gx.explore(lambda x: jax.jit(lambda x: (jnp.sort(x), -x))(x)[1], X)
    assert trails(run, "sort")[0].fate == "removed in lowering: its result is unused"


def test_a_node_of_another_run_is_refused():
    run = gx.explore(jnp.sin, X)
    for node in (gx.explore(jnp.cos, X)["trace"].graph.find(op="cos")[0], "trace:99", []):
        with pytest.raises(gx.Error):
            run.follow(node)


def test_source_leads_to_instructions_and_back():
    def unrolled(x):
        for _ in range(3):
            x = jnp.sin(x)
        return x

    run = gx.explore(unrolled, X)
    written = trails(run, "sine", "compile")[0]["parse"]
    assert written and all(ops(run.follow(node)["hlo"]).count("sine") == 3 for node in written)


@pytest.mark.parametrize("make", [programs.mlp_grad, lambda: programs.train_step(1)])
def test_workloads_lead_back_and_have_fates(make):
    f, args = make()
    run = gx.explore(f, *args)
    counted = [n for n in run["compile"].graph.nodes if n.kind == "op" and n.op not in PLUMBING]
    found = [[n for n in run.follow(node)["trace"] if n.kind == "op"] for node in counted]
    assert sum(map(bool, found)) >= 0.95 * len(counted)
    for node, origins in zip(counted, found):
        assert node.op != "dot" or "dot_general" in ops(origins)
        assert not origins or node.scope == origins[0].scope
    for node in run["trace"].graph.nodes:
        if node.kind == "op":
            trail = run.follow(node)
            assert bool(trail["compile"]) != trail.fate.startswith(("removed", "merged")), trail
            assert trail.fate != "removed by XLA"
    assert instructions(run["compile"].text) == instructions(jax.jit(f).lower(*args).compile().as_text())


def test_looking_keeps_donation_and_shardings():
    mesh = jax.sharding.Mesh(jax.devices(), ("d",))
    rows, whole = jax.NamedSharding(mesh, jax.P("d")), jax.NamedSharding(mesh, jax.P())

    def step(w, x):
        total = jax.lax.scan(lambda c, _: (jnp.where(c > 0, c, jnp.cumsum(c)), None), w, length=2)[0]
        return w - (x * jnp.where(total > 0, total, 1)).sum(0), x.at[:3].set(0.0)

    jitted = jax.jit(step, in_shardings=(whole, rows), out_shardings=(whole, rows), donate_argnums=(0, 1))
    args = jnp.ones(4), jnp.ones((8, 4))
    ours, theirs = gx.explore(jitted, *args)["compile"], jitted.lower(*args).compile()
    assert instructions(ours.text) == instructions(theirs.as_text()) and ours.graph.find(op="all-reduce")
    assert ours.text.partition("\n")[0] == theirs.as_text().partition("\n")[0]
    assert "input_output_alias" in ours.text and not args[0].is_deleted()


def test_a_bare_lowered_object_is_followed_by_its_metadata():
    run = run_of(jax.jit(lambda a, b: roundabout(a.T @ b)).lower(X, X))
    assert trails(run, "stablehlo.exponential", "lower")[0].fate == "removed by algsimp"
    assert ops(trails(run, "stablehlo.dot_general", "lower")[0]["hlo"]) == ["dot"]


def test_without_the_hlo_stage_the_pass_is_still_named():
    run = gx.standard_pipeline.without_step("hlo").explore(lambda x: roundabout(x), X)
    assert trails(run, "exp")[0].fate == "removed by algsimp"


def test_an_iota_under_another_name():
    [trail] = trails(gx.explore(lambda x: x + jnp.arange(4.0), X), "iota")
    assert "iota" in ops(trail["compile"])


def test_programs_without_tokens_are_linked_by_likeness():
    live = gx.explore(lambda x: roundabout(x) * jnp.sin(x), X)

    def stored(stage):
        return Stored(lambda prefix: read_hlo(stage.text, prefix), lambda: stage.text, changed=stage.changed)

    stages = {name: stored(live[name]) for name in ("hlo", "compile")}
    run = gx.Run("dump", Fixed(stages, lambda: [(stage.name, stored(stage)) for stage in live.passes]))
    assert trails(run, "exponential", "hlo")[0].fate == "removed by algsimp"
    [sine] = trails(run, "sine", "hlo")
    assert ops(sine["compile"]) == ["sine"] and " by fusion" in sine.fate
