import random

import jax
import jax.numpy as jnp
import optax
import pytest
from jax import lax

from tests import programs
from tests.view.helpers import boxes, check, check_every_depth, graph_of, named, view_of

X = jnp.ones((4, 4))


@pytest.fixture(scope="module")
def step():
    f, args = programs.train_step(12)
    return graph_of(f, *args).view()


def children(view, parent):
    return [box for box in view.tree.boxes if box.parent == parent]


def repeats(view):
    return [box.label for box in view.tree.boxes if box.repeat]


def test_the_network_can_be_read_off_a_gradient():
    f, args = programs.mlp_grad()
    labels = boxes(check_every_depth(graph_of(f, *args)))
    assert len(labels) <= 30
    start = labels.index("x @ w")
    assert labels[start : start + 6] == ["x @ w", "tanh(_ + b)", "_ @ w", "tanh(_ + b)", "_ @ w", "_ + b"]


def test_a_training_step_opens_small(step):
    assert 5 <= len(step.nodes) <= 40
    assert {"forward", "backward", "optimizer", "Block ×12", "params", "opt_state"} <= set(boxes(step))
    check_every_depth(step.graph)
    check_every_depth(step.graph, rules=())


def test_three_clicks_reach_attention(step):
    view = step
    for label in ("Block ×12", "Block_7", "MultiHeadDotProductAttention_0"):
        view = view.with_expanded({*view.expanded, named(view.nodes, label).id})
    assert "[softmax]" in boxes(view)


def test_adam_is_one_update_for_each_parameter(step):
    leaves = [node for node in step.graph.nodes if node.kind == "input" and node.name.startswith("params")]
    folds = [box for box in children(step, "optimizer") if box.label.startswith("adam update")]
    assert {box.detail: box.repeat for box in folds} == {
        leaf.types[0]: sum(other.types == leaf.types for other in leaves) for leaf in leaves
    }


def test_a_global_norm_does_not_tie_the_updates_together():
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(0.1))

    def step(params, state):
        gradient = jax.grad(lambda ws: jnp.linalg.multi_dot(ws).sum())(params)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(params, updates), state

    params = [X] * 6
    assert "adam update ×6" in repeats(check_every_depth(graph_of(step, params, optimizer.init(params))))


def test_a_handwritten_update_is_an_optimizer_and_a_norm_is_not():
    gradient = jax.grad(lambda w: jnp.sin(w).sum())
    assert "optimizer" in boxes(view_of(lambda w: w - 0.1 * gradient(w), X))
    assert "optimizer" not in boxes(view_of(lambda w: jnp.linalg.norm(gradient(w)), X))


def layer(w, x, activation=jnp.tanh, scale=0.5):
    hidden = activation(x @ w)
    return x + scale * hidden


def test_calls_from_one_line_are_told_apart_and_folded():
    def stack(ws, x):
        for w in ws:
            x = layer(w, x)
        return x

    view = view_of(stack, [X] * 5, X)
    assert repeats(view) == ["layer ×5"]
    assert boxes(view_of(stack, [X] * 5, X, fold_repeats=False)).count("layer") == 5
    assert not repeats(view_of(stack, [X] * 5, X, fold_repeats=False))


@pytest.mark.parametrize(
    ("odd", "folds"),
    [
        ({"activation": jnp.sin}, {"layer ×2": "", "layer ×3": ""}),
        ({"activation": lambda h: jnp.tanh(h.T)}, {"layer ×2": "", "layer ×3": ""}),
        ({"scale": 0.25}, {"layer ×6": "1 differs in a constant: 0.5, 0.25"}),
        ({"scale": 0.5000001}, {"layer ×6": "1 differs in a constant: 0.5, 0.5000001"}),
    ],
)
def test_a_layer_that_differs_is_apart_or_its_fold_says_how(odd, folds):
    def stack(ws, x):
        for k, w in enumerate(ws):
            x = layer(w, x, **(odd if k == 2 else {}))
        return x

    found = {box.label: box.detail for box in view_of(stack, [X] * 6, X).nodes if box.repeat}
    assert list(found) == list(folds)
    assert all(
        found[label].startswith(detail) and ("differ" in found[label]) == bool(detail)
        for label, detail in folds.items()
    )


def test_layers_of_other_sizes_fold_and_those_of_other_wiring_do_not():
    def affine(w, x):
        hidden = x @ w
        return jnp.tanh(hidden)

    def widen(ws, x):
        for w in ws:
            x = affine(w, x)
        return x

    view = view_of(widen, [jnp.ones((4, 5)), jnp.ones((5, 6)), jnp.ones((6, 7))], X)
    assert named(view.nodes, "affine ×3").detail == "differ in size: 5, 6, 7"

    def mix(x, swap):
        a = jnp.sin(x)
        b = jnp.cos(x)
        return lax.sub(*((b, a) if swap else (a, b)))

    assert not repeats(view_of(lambda x: [x := mix(x, k % 2) for k in range(4)][-1], X))


def test_a_loop_inside_one_call_is_not_many_calls():
    def rounds(x):
        for _ in range(8):
            y = x @ x
            x = jnp.sin(y)
        return x

    view = view_of(lambda x: rounds(x) + 1, X)
    assert boxes(view).count("rounds") == 1
    assert [box.repeat for box in children(view, "rounds") if box.repeat] in ([7], [8])


def test_an_embedding_does_not_set_the_first_layer_apart():
    def loss(table, ws, tokens):
        x = table[tokens]
        for w in ws:
            x = layer(w, x)
        return jnp.sin(x).sum()

    view = view_of(jax.grad(loss, (0, 1)), X, [X] * 3, jnp.arange(4))
    assert repeats(view) == ["layer ×3"] * 2
    assert not any("select_n" in label for label in boxes(view))


def test_work_hoisted_out_of_a_loop_stays_in_the_forward_pass():
    def loss(ws, x):
        x = jnp.exp(x)
        return lax.scan(lambda x, w: (x @ w / x.var(), None), x, ws)[0].sum()

    view = view_of(jax.grad(loss), jnp.stack([X] * 3), X, expand=0)
    assert boxes(view) == ["ws", "x", "forward", "backward", "result"]


def test_an_optax_update_by_itself_is_one_lane_for_each_parameter():
    adam, params = optax.adam(0.1), [X] * 8
    assert repeats(view_of(adam.update, params, adam.init(params))) == ["adam update ×8"]


def test_scopes_and_functions_nest_either_way():
    def head(x):
        with jax.named_scope("project"):
            y = x @ x
        return jnp.sin(y)

    def model(x):
        with jax.named_scope("encoder"):
            x = layer(x, jnp.exp(x))
        return head(x)

    assert view_of(model, X).groups == ["encoder", "encoder/layer", "head", "head/project"]


def test_a_scope_entered_twice_makes_no_cycle():
    def f(x):
        with jax.named_scope("a"):
            y = jnp.sin(x)
        with jax.named_scope("b"):
            z = jnp.cos(y)
        with jax.named_scope("a"):
            return y @ z

    assert check_every_depth(graph_of(f, X)).groups == ["a", "b", "a#2"]


def test_a_transformed_function_says_so():
    assert "vmap(layer)" in boxes(view_of(lambda x: jax.vmap(layer, (None, 0))(x, x) + 1, X))


def test_a_long_function_without_repeats_is_cut_into_parts():
    def f(x):
        for k in range(400):
            x = (x + k) @ x
        return x

    view = check_every_depth(graph_of(f, X))
    assert 5 <= len(view.nodes) <= 40


def test_deep_recursion_draws():
    def f(x, depth):
        return f(jnp.sin(x), depth - 1) @ x if depth else x

    assert len(check_every_depth(graph_of(lambda x: f(x, 150), X)).nodes) <= 40


def random_program(rng, depth):
    """A function of two arrays that gives one, with scopes, calls, control flow and plumbing."""
    steps = []
    for _ in range(rng.randint(1, 7)):
        inner = random_program(rng, depth - 1) if depth and rng.random() < 0.4 else None
        nested = [
            lambda a, b, f=inner: jax.jit(f)(a, b),
            lambda a, b, f=inner: f(b, f(a, b)),
            lambda a, b, f=inner: jax.checkpoint(f)(a, b),
            lambda a, b, f=inner: lax.cond(a[0, 0] > 0, f, lambda a, b: b, a, b),
            lambda a, b, f=inner: lax.scan(lambda c, x: (f(c, b), x), a, b)[0],
        ]
        plain = [
            lambda a, b: a @ b,
            lambda a, b: jnp.tanh(a * b - 1),
            lambda a, b: a.T,
            lambda a, b: a.astype(jnp.bfloat16).astype(jnp.float32),
            lambda a, b: jax.nn.softmax(a) + b[0],
            lambda a, b: jnp.where(a > 0, a, b),
            lambda a, b: a.at[jnp.argmax(b[0])].set(b[1]),
            lambda a, b: jnp.ones_like(a),
            lambda a, b: a,
        ]
        steps.append((rng.choice(nested if inner else plain), rng.random(), rng.random(), rng.choice("  ab")))

    def program(a, b):
        values = [a, b]
        for step, left, right, scope in steps:
            operands = values[int(left * len(values))], values[-1 - int(right * 2)]
            values.append((step if scope == " " else jax.named_call(step, name=scope))(*operands))
        return values[-1]

    return program


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_lose_nothing_and_make_no_cycle(seed):
    rng = random.Random(seed)
    program = random_program(rng, 2)
    f = jax.value_and_grad(lambda a, b: program(a, b).sum(), (0, 1)) if seed % 2 else program
    graph = graph_of(f, X, X)
    view = check_every_depth(graph)
    check(view.with_expanded(id for id in view.groups if rng.random() < 0.6))
    rules = view.options.rules
    check_every_depth(
        graph, rules=rules.without(*rng.sample(rules.names, 4)), duplicate_constants=seed % 3 > 0
    )
    check_every_depth(graph, rules=())
