"""Each motif is found in every dialect and with no names to go by, and its near misses are not."""

import jax
import jax.numpy as jnp
import optax
import pytest
from jax import lax, nn

import graphviz_ext as gx
from tests.view.helpers import check, graph_of, stripped

X, V, W = jnp.ones((2, 6, 16)), jnp.ones(16), jnp.ones((16, 16))
UP, DOWN = jnp.ones((16, 64)), jnp.ones((64, 16))
IMAGE, KERNEL = jnp.ones((2, 5, 5, 16)), jnp.ones((3, 3, 16, 16))
TOKENS, TABLE, KEY = jnp.ones((2, 6), int), jnp.ones((100, 16)), jax.random.key(0)
NAMES = {motif.name for motif in gx.motifs}


def conv(x, kernel):
    return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def by_hand(x, axis=-1, keepdims=True):
    e = jnp.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=keepdims)


def standardised(x, axis):
    return (x - x.mean(axis, keepdims=True)) / jnp.sqrt(x.var(axis, keepdims=True) + 1e-5)


def turned(x, angle, sign=-1):
    a, b = jnp.split(x, 2, -1)
    c, s = jnp.cos(angle), jnp.sin(angle)
    return jnp.concatenate([a * c - b * s if sign < 0 else a * c + b * s, b * c + a * s], -1)


def mixture(x, gate, experts):
    shares, chosen = lax.top_k(nn.softmax(x @ gate), 2)
    return jnp.einsum("btk,btd,btkde->bte", shares, x, experts[chosen])


def stepped(optimizer):
    def step(w, g, state):
        updates, state = optimizer.update(g, state, w)
        return w + updates, state

    return step, W, W, optimizer.init(W)


def labelled(x, y):
    return optax.softmax_cross_entropy_with_integer_labels(x, y).mean()


# A motif, then a function and its arguments.
HITS = [
    ("softmax", by_hand, X),
    ("softmax", lambda x: by_hand(x * 2, 1), X),
    ("attention", lambda q, k, v: nn.softmax(q @ k.mT / 4) @ v, X, X, X),
    ("attention", lambda q, k, v: by_hand(jnp.where(jnp.tri(16), q @ k.T, -1e9)) @ v, W, W, W),
    ("attention", nn.dot_product_attention, IMAGE, IMAGE, IMAGE),
    ("layer norm", lambda x, g, b: standardised(x, -1) * g + b, X, V, V),
    ("layer norm", lambda x: nn.standardize(x), X),
    ("RMS norm", lambda x, g: x * lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + 1e-6) * g, X, V),
    ("RMS norm", lambda x, g: (1 + g) * (x / jnp.sqrt(jnp.square(x).mean(-1)[..., None] + 1e-6)), X, V),
    ("batch norm", lambda x, g: standardised(x, (0, 1, 2)) * g, IMAGE, V),
    ("batch norm", lambda x, m, v, g: (x - m) * (lax.rsqrt(v + 1e-5) * g), IMAGE, V, V, V),
    ("gated MLP", lambda x, a, b, c: (nn.silu(x @ a) * (x @ b)) @ c, X, UP, UP, DOWN),
    ("gated MLP", lambda x, a, b, c: ((x @ b) * nn.gelu(x @ a)) @ c, X, UP, UP, DOWN),
    ("MLP", lambda x, a, b: nn.gelu(x @ a, approximate=False) @ b, X, UP, DOWN),
    ("convolution block", lambda x, k, b: nn.relu(conv(x, k) + b), IMAGE, KERNEL, V),
    ("convolution block", lambda x, k: nn.relu(standardised(conv(x, k), (0, 1, 2))), IMAGE, KERNEL),
    ("embedding", lambda t, i, w: (t[i] * 4) @ w, TABLE, TOKENS, W),
    ("rotary", turned, X, jnp.ones((6, 8))),
    ("rotary", lambda x, c, s: x * c + jnp.concatenate([-x[..., 8:], x[..., :8]], -1) * s, X, X[0], X[0]),
    ("dropout", lambda x, k: jnp.where(jax.random.bernoulli(k, 0.9, x.shape), x / 0.9, 0), X, KEY),
    ("cross-entropy", labelled, X, TOKENS),
    ("cross-entropy", lambda x, y: -jnp.sum(nn.one_hot(y, 16) * nn.log_softmax(x), -1).mean(), X, TOKENS),
    (
        "cross-entropy",
        lambda x, y: -jnp.take_along_axis(nn.log_softmax(x), y[..., None], -1).mean(),
        X,
        TOKENS,
    ),
    ("Adam", *stepped(optax.adam(0.1))),
    ("Adam", *stepped(optax.adamw(0.1))),
    ("routing", mixture, X, W[:, :4], jnp.ones((4, 16, 16))),
    ("random generator", lambda k: jax.random.bits(k, (64,)), KEY),
]
MISSES = [
    ("softmax", lambda x: by_hand(x, keepdims=False), W),
    ("softmax", lambda x, y: jnp.exp(x) / jnp.exp(y).sum(-1, keepdims=True), X, X),
    ("softmax", lambda x: x / x.sum(-1, keepdims=True), X),
    ("softmax", lambda x: jnp.exp(x) / jnp.exp(x).mean(-1, keepdims=True), X),
    ("attention", lambda x, a, b: nn.softmax(x @ a) @ b, W, W, W),
    ("attention", lambda q, k, v: nn.sigmoid(q @ k.mT / 4) @ v, X, X, X),
    ("layer norm", lambda x: standardised(x, 1), X),
    ("layer norm", lambda x, y: (x - x.mean(-1)[..., None]) / jnp.sqrt(y.var(-1)[..., None] + 1e-5), X, X),
    ("layer norm", lambda x: (x - x.mean(-1, keepdims=True)) / (x.var(-1, keepdims=True) + 1e-5), X),
    ("RMS norm", lambda x: x * lax.rsqrt(jnp.sum(x**2, -1, keepdims=True) + 1e-6), X),
    ("RMS norm", lambda x, y: y * lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + 1e-6), X, X),
    ("RMS norm", lambda x: standardised(x, -1), X),
    ("batch norm", lambda x: standardised(x, (1, 2)), IMAGE),
    ("gated MLP", lambda x, a, c: nn.silu(x @ a) @ c, X, UP, DOWN),
    ("gated MLP", lambda x, a, b, c: (nn.sigmoid(x @ a) * jnp.tanh(x @ b)) @ c, X, UP, UP, DOWN),
    ("gated MLP", lambda x, y, a, b, c: (nn.silu(x @ a) * (y @ b)) @ c, X, X, UP, UP, DOWN),
    ("convolution block", lambda x, k: jnp.abs(conv(x, k)), IMAGE, KERNEL),
    ("embedding", lambda t, i: (t[i] ** 2).sum(), TABLE, TOKENS),
    ("rotary", lambda x, angle: turned(x, angle, 1), X, jnp.ones((6, 8))),
    ("dropout", lambda x: jnp.where(x > 0.1, x / 0.9, 0), X),
    ("dropout", lambda x, k: jnp.where(jax.random.bernoulli(k, 0.9, x.shape), x, 0), X, KEY),
    ("cross-entropy", lambda x: -jnp.sum(nn.softmax(x) * nn.log_softmax(x), -1).mean(), X),
    ("Adam", *stepped(optax.rmsprop(0.1))),
    ("Adam", *stepped(optax.rmsprop(0.1, momentum=0.9))),
    ("routing", lambda x, w: lax.top_k(nn.softmax(x @ w), 5), X, W),
]


def seen(graph):
    view = graph.view(expand="all")
    check(view)
    return view.nodes


def found(graph):
    return {box.label for box in seen(graph) if "inferred" in box.classes} & NAMES


def without_names(f, args):
    run = gx.explore(f, *args)
    return {stage: stripped(run[stage].text) for stage in ("hlo", "compile")}


@pytest.mark.parametrize("row", HITS, ids=[row[0] for row in HITS])
def test_a_motif_is_named_without_names(row):
    name, f, *args = row
    assert [stage for stage, graph in without_names(f, args).items() if name not in found(graph)] == []


@pytest.mark.parametrize("row", MISSES, ids=[row[0] for row in MISSES])
def test_a_near_miss_is_not(row):
    name, f, *args = row
    graphs = {"trace": graph_of(f, *args), **without_names(f, args)}
    assert [stage for stage, graph in graphs.items() if name in found(graph)] == []


@pytest.mark.parametrize("stage", ["trace", "lower"])
def test_the_author_s_own_code_is_named_too_and_marked(stage):
    def f(x, g, a, b, c):
        h = x * lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + 1e-6) * g
        h = nn.softmax(h @ h.mT / 4) @ h
        return x + (nn.silu(h @ a) * (h @ b)) @ c

    graph = gx.explore(f, X, V, UP, UP, DOWN)[stage].graph
    assert found(graph) >= {"RMS norm", "attention", "gated MLP"}
    assert all(box.detail.startswith("inferred") for box in seen(graph) if box.label in NAMES)
    assert not NAMES & {box.label for box in graph.view(motifs=(), expand="all").nodes}


def test_a_name_of_the_author_s_is_not_said_twice():
    def rms_norm(x):
        return x * lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + 1e-6)

    assert graph_of(lambda x: rms_norm(x) @ W, X).view().groups == ["rms_norm"]


@pytest.mark.parametrize("stage", ["trace", "lower", "hlo", "compile"])
def test_a_user_s_motif_holds_in_every_dialect(stage):
    motifs = (*gx.motifs, gx.Motif("softsign", "x / (1 + abs(x))"))
    for f, expected in (
        (lambda x, y: x / (jnp.abs(x) + 1) @ y, True),
        (lambda x, y: x / (jnp.abs(y) + 1), False),
    ):
        view = gx.explore(f, W, W)[stage].graph.view(motifs=motifs)
        assert any(group.endswith("softsign") for group in view.groups) == expected


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x +", "no Python expression"),
        ("x[0]", "cannot have"),
        ("x", "must end in"),
        ("mean(x, y)", "takes 1"),
    ],
)
def test_a_bad_formula_is_refused(formula, message):
    with pytest.raises(gx.Error, match=message):
        gx.Motif("mine", formula)
