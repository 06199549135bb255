import jax
import jax.numpy as jnp
import pytest

import graphviz_ext as gx
from tests.view.helpers import boxes, graph_of, marks, named, ops_behind, view_of

X = jnp.ones((4, 4))


def scoped(x):
    with jax.named_scope("outer"):
        y = -x
        with jax.named_scope("inner"):
            z = jnp.sin(y) + 2
            return z @ (y * 2)


@pytest.mark.parametrize(
    ("expand", "opened"),
    [
        (0, set()),
        (1, {"outer"}),
        ("all", {"outer", "outer/inner"}),
        (["outer"], {"outer"}),
        (["inner"], {"outer", "outer/inner"}),
        ("outer/inner", {"outer", "outer/inner"}),
        ([], set()),
    ],
)
def test_expand(expand, opened):
    assert view_of(scoped, X, expand=expand).expanded == opened


def test_a_closed_group_has_all_that_is_inside():
    view = view_of(scoped, X, expand=0)
    assert ops_behind(view, named(view.nodes, "outer")) == ["add", "dot_general", "mul", "neg", "sin"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expand": ["outr"]}, "no group 'outr'.*'outer'"),
        ({"expand": 1.5}, "expand must be"),
        ({"direction": "up"}, "'TB' or 'LR'"),
        ({"colour": "red"}, "no view option 'colour'"),
        ({"rules": ["cast"]}, "not a rule"),
        ({"rules": None}, "sequence of gx.Rule"),
        ({"label": "text"}, "function of a node"),
        ({"style": "red"}, "style must be"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(gx.Error, match=message):
        graph_of(scoped, X).view(**options)


def test_switching_off_an_unknown_rule_is_an_error():
    with pytest.raises(gx.Error, match="no rule 'casts'"):
        gx.cosmetics.without("casts")


def test_a_users_rule_goes_into_the_table():
    negate = gx.Rule("negate", "neg", lambda box: box.to_edge("−"))
    view = view_of(scoped, X, rules=gx.cosmetics.with_rules(negate))
    assert marks(view) == ["−", "−"]
    assert ops_behind(view, next(edge for edge in view.edges if edge.label)) == ["neg"]


def test_a_rule_that_raises_gives_one_warning_and_no_half_done_work():
    def broken(box):
        box.to_edge("half")
        raise ValueError("oops")

    with pytest.warns(gx.GraphWarning, match="'mine'.*oops") as caught:
        view = view_of(scoped, X, rules=gx.cosmetics.with_rules(gx.Rule("mine", ["neg", "sin"], broken)))
    assert len(caught) == 1
    assert (boxes(view), marks(view)) == (boxes(view_of(scoped, X)), [])


def test_hooks_change_boxes():
    view = view_of(
        scoped,
        X,
        label=lambda node: "MATMUL" if node.op == "dot_general" else None,
        tooltip=lambda node: node.types[0],
        classes=lambda node: "hot big",
    )
    box = named(view.nodes, "MATMUL")
    assert (box.tooltip, box.classes) == ("f32[4,4]", ("hot", "big"))
    assert "x" in boxes(view)


@pytest.mark.parametrize("hook", ["label", "tooltip", "classes"])
def test_a_hook_that_raises_gives_one_warning(hook):
    with pytest.warns(gx.GraphWarning, match=f"{hook} hook.*ZeroDivision") as caught:
        view = view_of(scoped, X, **{hook: lambda node: "x" if node.kind == "input" else 1 / 0})
    assert len(caught) == 1
    assert view.nodes == view_of(scoped, X).nodes


def test_constants_can_be_shared():
    view = view_of(scoped, X, duplicate_constants=False)
    assert sum(edge.source == named(view.nodes, "2").id for edge in view.edges) == 2
    assert "2" not in boxes(view_of(scoped, X))


def test_functions_can_stand_outside_their_nodes():
    view = view_of(jnp.sin, X, function_in_node=False)
    assert (named(view.nodes, "sin").id, named(view.nodes, "apply").id) in [edge[:2] for edge in view.edges]


def test_a_view_prints_as_an_outline():
    lines = repr(view_of(scoped, X, expand=1)).splitlines()
    assert [line.split("   ")[0] for line in lines if "▾" in line or "▸" in line] == ["▾ outer", "  ▸ inner"]
