import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.experimental import sparse
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import graphviz_ext as gx
from tests.view.helpers import boxes, graph_of, marks, named, ops_behind, view_of

X = jnp.ones((16, 32))
ROWS = jnp.arange(2)


def constrained(x):
    mesh = Mesh(np.array(jax.devices()), ("data",))
    return lax.with_sharding_constraint(x, NamedSharding(mesh, P("data")))


# The rule, a function of X, an index and some rows, the label on the edge, and an operation behind it.
ON_EDGES = [
    ("getitem", lambda x, i, rows: x[0], "[0]", "squeeze"),
    ("getitem", lambda x, i, rows: x[:, 1:], "[:, 1:]", "slice"),
    ("getitem", lambda x, i, rows: x[2:8, 3], "[2:8, 3]", "slice"),
    # JAX 0.8 makes a gather of a subscript with a stride, so this one is spelled as the slice.
    ("getitem", lambda x, i, rows: lax.slice_in_dim(x, 2, 8, 2), "[2:8:2]", "slice"),
    ("getitem", lambda x, i, rows: x[::-1], "[::-1]", "rev"),
    ("getitem", lambda x, i, rows: x[i], "[i]", "select_n"),
    ("getitem", lambda x, i, rows: x[:, i], "[:, i]", "dynamic_slice"),
    ("getitem", lambda x, i, rows: x[i, 1:3], "[i, 1:3]", "dynamic_slice"),
    ("getitem", lambda x, i, rows: lax.dynamic_slice(x, (i, 0), (2, 32)), "[i:i+2]", "lt"),
    ("getitem", lambda x, i, rows: x[rows], "[rows]", "gather"),
    ("getitem", lambda x, i, rows: x[:, rows], "[:, rows]", "add"),
    ("getitem", lambda x, i, rows: x[rows, rows], "[rows, rows]", "concatenate"),
    ("getitem", lambda x, i, rows: jnp.split(x, [5], 1)[1], "[:, 5:]", "split"),
    ("cast", lambda x, i, rows: x.astype(jnp.bfloat16), "!bf16", "convert_element_type"),
    ("cast", lambda x, i, rows: rows.astype(jnp.float32), "!f32", "convert_element_type"),
    ("cast", lambda x, i, rows: lax.bitcast_convert_type(x, jnp.int32), "!i32 bits", "bitcast_convert_type"),
    ("tagged", lambda x, i, rows: checkpoint_name(x, "keep"), "@keep", "name"),
    ("tagged", lambda x, i, rows: constrained(x), "@P('data',)", "sharding_constraint"),
    ("distribute", lambda x, i, rows: x.reshape(4, 128), "→ 4×128", "reshape"),
    ("distribute", lambda x, i, rows: jnp.broadcast_to(x, (2, 16, 32)), "→ 2×16×32", "broadcast_in_dim"),
    ("to_array", lambda x, i, rows: i.reshape(1), "to array", None),
    ("transpose", lambda x, i, rows: x.T, "T", "transpose"),
]


@pytest.mark.parametrize(
    ("rule", "f", "label", "op"), ON_EDGES, ids=[f"{row[0]} {row[2]}" for row in ON_EDGES]
)
def test_plumbing_rides_on_the_edge_until_its_rule_is_off(rule, f, label, op):
    args = X, jnp.int32(1), ROWS
    view = view_of(f, *args)
    assert boxes(view) == ["x", "i", "rows", "result"]
    assert op is None or op in ops_behind(view, named(view.edges, label))
    assert label not in marks(view_of(f, *args, rules=gx.cosmetics.without(rule)))


# The rule, a function of X, and the label of its one box.
IN_BOXES = [
    ("sum", lambda x: x.sum(0), "sum 16×32 → 32"),
    ("sum", lambda x: x.max(), "max 16×32 → scalar"),
    ("array_map", lambda x: x.mean(1), "mean 16×32 → 16"),
    ("array_map", lambda x: jax.nn.relu(x), "[relu]"),
    ("array_map", lambda x: jax.nn.softmax(x), "[softmax]"),
    ("array_map", lambda x: jnp.tanh(2 * x + 1), "tanh(2 * x + 1)"),
    ("array_map", lambda x: 2 * (x + 1), "2 * (x + 1)"),
    ("array_map", lambda x: 1 - (x - 3), "1 - (x - 3)"),
    ("array_map", lambda x: (-x) ** 2, "(-x) ** 2"),
    ("distributed_constant", lambda x: x + jnp.full(x.shape, 0.1), "x + 0.1"),
    ("resolve", lambda x: x @ x.T, "x @ x.T"),
    ("resolve", lambda x: lax.dot_general(x, x, (((0,), (0,)), ((), ()))), "ij,ik→jk (x, x)"),
    ("setitem", lambda x: x.at[3].set(0.0), "x.at[3].set(0)"),
    ("setitem", lambda x: x.at[:, 2:5].add(1.0), "x.at[:, 2:5].add(1)"),
]


@pytest.mark.parametrize(("rule", "f", "label"), IN_BOXES, ids=[row[2] for row in IN_BOXES])
def test_what_the_author_wrote_is_one_box_until_its_rule_is_off(rule, f, label):
    assert boxes(view_of(lambda x: f(x), X)) in (["x", label, "result"],)
    assert label not in boxes(view_of(f, X, rules=gx.cosmetics.without(rule)))


def test_a_subscript_keeps_what_lies_between_its_parts():
    assert "::-1" in "".join(marks(view_of(lambda x, i: x[i, ::-1], X, 1)))


def test_a_shared_index_computation_is_not_swallowed():
    def f(x, i):
        j = jnp.where(i < 0, i + 16, i)
        return x[j], j

    assert any("jnp.where" in label for label in boxes(view_of(f, X, 1)))


def test_one_result_of_many():
    view = view_of(lambda x: lax.top_k(x, 2)[1] + 1, X)
    assert marks(view) == ["[1]"]


def test_to_scalar():
    assert marks(view_of(lambda x: x.reshape(()), jnp.ones(1))) == ["to scalar"]


def test_keys_are_tagged_and_untagged():
    view = view_of(jax.random.split, jax.random.PRNGKey(0))
    assert marks(view) == ["@key", "!u32"]
    assert ops_behind(view, named(view.edges, "!u32")) == ["random_unwrap"]
    assert "!u32" not in marks(
        view_of(jax.random.split, jax.random.PRNGKey(0), rules=gx.cosmetics.without("casttag"))
    )


@pytest.mark.parametrize(
    ("before", "after", "narrows"),
    [
        ("float32", "bfloat16", True),
        ("float32", "int32", True),
        ("bfloat16", "float16", True),
        ("float16", "bfloat16", True),
        ("bfloat16", "float32", False),
        ("int8", "int32", False),
        ("bool", "bfloat16", False),
    ],
)
def test_only_a_narrowing_cast_stands_out(before, after, narrows):
    (edge,) = view_of(lambda x: x.astype(after), X.astype(before)).edges
    assert ("narrowing" in edge.classes) == narrows


def test_results_are_one_box_with_named_slots():
    def f(x):
        return {"loss": x.sum(), "twice": 2 * x}

    view = view_of(f, X)
    assert named(view.nodes, "(...)").slots == ("['loss']: f32[]", "['twice']: f32[16,32]")
    assert "(...)" not in boxes(view_of(f, X, rules=gx.cosmetics.without("make_tuple")))


def test_a_pytree_argument_is_one_box_with_paths_on_its_edges():
    def f(params):
        return params["w"] @ params["more"][0]

    params = {"w": X, "more": [X.T], "unused": X}
    view = view_of(f, params)
    assert len(named(view.nodes, "params").members) == 3
    assert sorted(marks(view)) == ["['more'][0]", "['w']"]
    assert "params['w']" in boxes(view_of(f, params, rules=gx.cosmetics.without("record_getitem")))


def test_the_selector_leads_to_each_branch():
    def f(i, x):
        return lax.switch(i, [jnp.sin, jnp.cos, jnp.exp], x)

    view = view_of(f, 1, X)
    shown = {box.id: box.label for box in view.nodes}
    assert {edge.label: shown[edge.target] for edge in view.edges if edge.label} == {
        f"?{k}": f"branch {k}" for k in range(3)
    }
    assert "lax.switch" in boxes(view)
    assert "?0" not in marks(view_of(f, 1, X, rules=gx.cosmetics.without("hastag")))


def test_a_loop_has_its_name_and_an_edge_back():
    view = view_of(lambda h, xs: lax.scan(lambda h, x: (h * x, None), h, xs)[0], X[0], X)
    assert named(view.nodes, "lax.scan").detail == "16 steps"
    (back,) = view.loops
    assert view.graph[back.source].kind == "output"
    assert view.graph[back.target].name == "h"


def test_edges_go_straight_through_a_plain_call():
    @jax.jit
    def inner(a):
        return jnp.sin(a)

    assert boxes(view_of(lambda x: inner(x), X)) == ["x", "inner", "sin", "result"]
    assert "a" in boxes(view_of(lambda x: inner(x), X, rules=gx.cosmetics.without("arguments")))


def test_what_is_saved_for_a_derivative_stays_in_its_box():
    gradient = jax.grad(lambda x: jnp.tan(x).sum())
    view = view_of(gradient, X)
    assert ops_behind(view, named(view.nodes, "tan"))[::2] == ["add", "tan"]
    assert len(view_of(gradient, X, rules=gx.cosmetics.without("saved")).nodes) > len(view.nodes)


def test_a_derivative_of_several_operations_is_one_box():
    assert "[∂ lax.abs]" in boxes(view_of(jax.grad(lambda x: jax.lax.abs(x).sum()), X))


def test_recomputed_work_is_not_called_a_derivative():
    view = view_of(jax.grad(jax.checkpoint(lambda x: jax.nn.softmax(x).var())), X)
    again = [box.label for box in view.nodes if "rematted_computation" in (box.parent or "")]
    assert "[softmax]" in again
    assert not any("∂" in label for label in again)


def test_calls_in_a_row_stay_apart():
    def f(x):
        for _ in range(2):
            x = jax.nn.gelu(x)
        return x

    assert boxes(view_of(f, X)).count("[gelu]") == 2


def test_operands_get_letters_where_their_order_matters():
    def f(x):
        a = jnp.sin(x)
        b = jnp.cos(x)
        return b - a

    view = view_of(f, X)
    shown = {box.id: box.label for box in view.nodes}
    assert {edge.operand: shown[edge.source] for edge in view.edges if edge.operand} == {
        "a": "cos",
        "b": "sin",
    }


def test_a_sparse_array_is_one_value():
    matrix = sparse.BCOO.fromdense(jnp.eye(4))
    view = view_of(lambda m, v: m @ v, matrix, jnp.ones(4))
    assert [(box.label, box.detail) for box in view.nodes][::2] == [
        ("m", "BCOO 4×4, nse=4"),
        ("m @ v", "f32[4]"),
    ]
    assert len(view.edges) == 3
    assert (
        len(view_of(lambda m, v: m @ v, matrix, jnp.ones(4), rules=gx.cosmetics.without("sparse")).edges) == 4
    )


COO = sparse.BCOO.fromdense(jnp.eye(4, 6), nse=5)
M, M_T, TWICE = "BCOO 4×6, nse=5", "BCOO 6×4, nse=5", "BCOO 4×6, nse=10"
# A function of the sparse m and the dense d, and its boxes between the arguments and the result.
SPARSE = [
    (lambda m, d: (m * 2) @ d.T, [("m * 2", M), ("_ @ d.T", "f32[4,4]")]),
    (lambda m, d: jnp.sin(m.T) @ d, [("m.T", M_T), ("sin", M_T), ("_ @ d", "f32[6,6]")]),
    (lambda m, d: m.T.T @ d.T, [("m.T", M_T), ("_.T", M), ("_ @ d.T", "f32[4,4]")]),
    (lambda m, d: (m + m) @ d.T, [("m + m", M), ("_ @ d.T", "f32[4,4]")]),
    (lambda m, d: (m * d) @ d.T, [("sampled d", M), ("m * _", M), ("_ @ d.T", "f32[4,4]")]),
    (lambda m, d: m.astype(jnp.bfloat16).T, [("m.T", M_T)]),
]


@pytest.mark.parametrize(("f", "expected"), SPARSE)
def test_a_sparse_array_stays_one_value_under_sparsify(f, expected):
    view = view_of(sparse.sparsify(f), COO, jnp.ones((4, 6)))
    assert [(box.label, box.detail) for box in view.nodes][:-1] == [("m", M), ("d", "f32[4,6]"), *expected]
    label = {box.id: box.label for box in view.nodes}
    assert not [edge for edge in view.edges if "[0]" in edge.label]
    assert all("sampled" in label[edge.target] for edge in view.edges if "[1]" in edge.label)


def test_a_sum_of_sparse_arrays_is_one_box():
    view = view_of(sparse.sparsify(lambda m, n, v: (m + n) @ v), COO, COO, jnp.ones(6))
    assert [box.detail for box in view.nodes] == [M, M, "f32[6]", TWICE, "f32[4]", "f32[4]"]
    assert "m + n" in boxes(view) and len(view.edges) == 5


def test_new_indices_meet_their_data_before_the_array_is_used():
    view = view_of(sparse.sparsify(lambda m, v: m[:2] @ v), COO, jnp.ones(6))
    details = {box.id: box.detail for box in view.nodes}
    product = named(view.nodes, "_ @ v")
    sources = [details[edge.source] for edge in view.edges if edge.target == product.id]
    assert sources == ["BCOO 2×6, nse=5", "f32[6]"]


def test_a_sparse_gradient_is_a_sampled_product():
    view = view_of(sparse.value_and_grad(lambda m, v: jnp.sin(m @ v).sum()), COO, jnp.ones(6))
    assert named(view.nodes, "sampled i,j→ij (_, v)").detail == M
    assert named(view.nodes, "(...)").slots == ("[0]: f32[]", f"[1]: {M}")


def test_sparse_arrays_that_are_made_or_closed_over():
    made = view_of(lambda d: sparse.BCSR.fromdense(d, nse=5), jnp.eye(4, 6))
    assert [box.detail for box in made.nodes] == ["f32[4,6]", "BCSR 4×6, nse=5", "BCSR 4×6, nse=5"]
    large = sparse.BCOO.fromdense(jnp.eye(16))
    closed = view_of(lambda v: large @ v, jnp.ones(16))
    assert named(closed.nodes, "constant").detail == "BCOO 16×16, nse=16"
    assert len(made.edges) == 2 and len(closed.edges) == 3


def test_one_arrays_data_with_anothers_indices_is_not_drawn_as_either():
    def f(pair, v):
        return sparse.BCOO((pair[0].data, pair[1].indices), shape=(4, 6)) @ v

    assert sorted(marks(view_of(f, (COO, COO), jnp.ones(6)))) == [f"[0][0] {M}", "[1][1]"]


UNUSED = [
    ("cast", lambda x: x.astype(jnp.bfloat16), "x !bf16"),
    ("cast", lambda x: lax.bitcast_convert_type(x, jnp.int32), "x !i32 bits"),
    ("distribute", lambda x: jnp.zeros(3), "0 → 3"),
    ("distribute", lambda x: x.reshape(4, 128), "x → 4×128"),
    ("transpose", lambda x: x.T, "x.T"),
    ("tagged", lambda x: checkpoint_name(x, "keep"), "x @keep"),
    ("getitem", lambda x: lax.rev(x, (1,)), "x[:, ::-1]"),
]


@pytest.mark.parametrize(("rule", "f", "label"), UNUSED, ids=[row[2] for row in UNUSED])
def test_unused_plumbing_is_spelled_as_on_an_edge(rule, f, label):
    def discards(x):
        f(x)
        return x

    assert boxes(view_of(discards, X)) == ["x", label, "result"]
    assert label not in boxes(view_of(discards, X, rules=gx.cosmetics.without(rule)))


def test_a_cast_that_is_all_of_a_call_is_spelled_as_on_an_edge():
    assert "x !bf16" in boxes(view_of(lambda x: jax.jit(lambda y: y.astype(jnp.bfloat16))(x) + 1, X))


def test_ref_accesses_are_subscripts_in_order():
    def f(x):
        ref = jax.new_ref(x)
        ref[0] = 2 * ref[1]
        return ref[:, 2:4]

    view = view_of(f, X)
    shown = {box.id: box.label for box in view.nodes}
    order = [(shown[edge.source], shown[edge.target]) for edge in view.edges if edge.kind == "order"]
    assert order == [("_[1, :]", "a[0, :] = b"), ("a[0, :] = b", "_[:, 2:4]")]


def test_the_raw_view_has_a_box_for_each_node():
    graph = graph_of(lambda x: jax.nn.relu(x.T[0]) + 1, X)
    view = graph.view(rules=(), expand="all")
    assert sorted(box.members for box in view.nodes) == sorted((node.id,) for node in graph.nodes)
    assert not marks(view)
