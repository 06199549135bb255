"""The widget's Python side."""

import gzip
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphviz_ext as gx
from graphviz_ext.render.bundle import shared_bundle
from tests import programs
from tests.render import samples


@pytest.fixture
def run():
    return samples.simplified_run()


def ops(explorer):
    return [explorer.view.graph[id].op for id in explorer.selection]


def test_showing_computes_no_later_stage(run):
    assert run.show().stage == "trace"
    assert run.peek("lower") is None


def test_the_selection_follows_and_returns_from_where_it_is_gone(run):
    explorer = run.show()
    explorer.selection = run["trace"].graph.find(op="exp")
    seen = []
    for stage in ("hlo", "compile", run["lower"], 1):
        explorer.stage = stage
        seen.append((explorer.stage, ops(explorer)))
    assert seen == [
        ("hlo", ["exponential"]),
        ("compile", []),
        ("lower", ["stablehlo.exponential"]),
        ("trace", ["exp"]),
    ]


def test_nodes_of_another_stage_select_their_counterparts(run):
    explorer = run.show("hlo")
    explorer.selection = run["trace"].graph.find(op="dot_general")[0]
    assert ops(explorer) == ["dot"]


def test_an_observer_sees_the_whole_new_state(run):
    explorer, seen = run.show(), []
    explorer.selection = run["trace"].graph.find(op="log")
    explorer.observe(lambda change: seen.append((explorer.stage, ops(explorer))), "selection")
    explorer.stage = "hlo"
    assert seen == [("hlo", ["log"])]


def test_groups_opened_and_closed_by_the_user_stay_so_in_the_next_stage():
    f, args = programs.mlp_grad()
    explorer = gx.explore(f, *args).show(expand=0)
    explorer.expanded = {"backward"}
    explorer.stage = "lower"
    assert explorer.expanded == ["backward"]


@pytest.mark.parametrize(
    ("trait", "value"),
    [
        ("stage", "link"),
        ("overlay", "speed"),
        ("selection", ["nothing"]),
        ("selection", 3),
        ("expanded", ["nowhere"]),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(run, trait, value):
    explorer = run.show()
    before = explorer.get_state()
    with pytest.raises(gx.Error, match=str(value[0] if isinstance(value, list) else value)):
        setattr(explorer, trait, value)
    assert explorer.get_state() == before


def test_an_overlay_is_a_name_a_report_or_an_overlay_and_is_carried_along(run):
    explorer = run.show(overlay="cost")
    for given, name in ((None, None), (run.cost(), "cost"), (samples.overlay_on(run["trace"].graph), "mine")):
        explorer.overlay = given
        assert explorer.overlay == name
    explorer.stage = "hlo"
    heat = json.loads(gzip.decompress(explorer._layer))["heat"]
    assert {run["hlo"].graph[id].op: size for id, size in heat.items()} == {"dot": 3072, "exponential": 1024}


def test_push_takes_every_kind_of_thing_and_keeps_the_options(run):
    explorer = gx.explore(jnp.sin, 1.0).show(direction="LR")
    for thing, stage in (
        (run, "trace"),
        (run["hlo"], "hlo"),
        (run["lower"].graph, "lower"),
        (jax.make_jaxpr(jnp.cos)(1.0), "trace"),
    ):
        explorer.push(thing)
        assert (explorer.stage, explorer.view.options.direction) == (stage, "LR")
    assert explorer.view.graph.find(op="cos")
    with pytest.raises(gx.Error):
        explorer.push("no program")


def test_a_failed_run_opens_at_its_failure():
    explorer = samples.failed_run().show()
    assert ops(explorer) == ["dot_general"] and "contracting dimensions" in explorer._outline["error"]


def test_a_big_constant_is_not_sent():
    table = np.random.default_rng(0).normal(size=200_000)
    explorer = gx.explore(lambda x: x * table, 1.0).show()
    assert len(gzip.decompress(explorer._graph) + gzip.decompress(explorer._tree)) < 20_000


def test_the_bundle_is_shared_and_made_anew_once_closed(run):
    assert run.show()._bundle is run.show()._bundle
    shared_bundle().close()
    assert run.show()._bundle.comm is not None


def test_a_closed_explorer_says_so(run):
    explorer = run.show()
    assert "simplified at trace" in repr(explorer)
    explorer.close()
    with pytest.raises(gx.Error, match="closed"):
        explorer.stage = "hlo"


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr("graphviz_ext.render.subject._QUICKLY_READ", 0)


def ask(explorer, stage):
    """Go to a stage as the page does."""
    wish = {**explorer._outline["shown"], "stage": stage}
    explorer._received(None, {"type": "ask", "wish": wish, "selection": [], "expanded": []}, None)


def summary(explorer):
    return json.loads(gzip.decompress(explorer._layer))["summary"]


def test_a_large_stage_is_drawn_before_its_nodes_are_packed_and_the_stage_before_is_read(run, all_is_large):
    explorer, seen = run.show(), []

    def look(change):
        state = (
            bool(explorer._graph),
            explorer._status["busy"],
            summary(explorer),
            "nodes" in repr(run["hlo"]),
        )
        seen.extend([state] if state not in seen else [])

    explorer.observe(look, ["_tree", "_graph", "_layer"])
    ask(explorer, "compile")
    explorer._errands.wait()
    assert seen == [
        (False, True, "From hlo to compile: comparing …", False),
        (True, False, "From hlo to compile: comparing …", False),
        (True, False, run["compile"].overlay.summary, True),
    ]


def test_what_comes_late_for_one_stage_does_not_reach_the_next(run, all_is_large):
    explorer = run.show()

    def move_on(change):
        if explorer.stage == "compile":
            ask(explorer, "lower")

    explorer.observe(move_on, "_tree")
    ask(explorer, "compile")
    first = explorer._errands._latest
    first.join()
    explorer._errands.wait()
    assert (explorer.stage, explorer._status["busy"]) == ("lower", False)
    assert summary(explorer) == run["lower"].overlay.summary
    assert explorer._graph == run.show("lower")._graph


def test_a_stage_that_is_set_from_python_is_whole_at_once(run, all_is_large):
    explorer = run.show()
    explorer.stage = "compile"
    assert explorer._graph
    assert summary(explorer) == run["compile"].overlay.summary
