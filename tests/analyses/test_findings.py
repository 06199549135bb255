"""``run.findings()``: each mistake is found, and its innocent neighbours are not."""

import linecache
import warnings

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax
from jax.experimental import pallas as pl

import graphviz_ext as gx
from tests import programs

X = jnp.ones((4, 4))
HALF = X.astype(jnp.bfloat16)


def kinds(f, *args):
    return [finding.kind for finding in gx.explore(f, *args).findings()]


def test_a_large_captured_array():
    table = np.ones((1000, 1000), np.float32)
    run = gx.explore(lambda x: table @ x, jnp.ones(1000))
    (finding,) = run.findings()
    assert finding.node.kind == "constant" and "3.81 MiB" in finding.message
    assert run.findings().overlay().blocks[0].rows[0].nodes == (finding.node.id,)
    assert run.peek("lower") is None
    assert kinds(lambda x: table[:4, :4] @ x, X) == []


@pytest.mark.parametrize("transform", [lambda f: f, jax.grad, jax.jit])
def test_an_unrolled_loop(transform):
    def f(w, xs):
        h = 0.0
        for x in xs:
            h = jnp.tanh(h * w + x)
        return h

    (finding,) = gx.explore(transform(f), 1.0, jnp.ones(50)).findings()
    assert finding.kind == "unrolled_loop" and "scan" in finding.message
    assert linecache.getline(finding.source.file, finding.source.line).strip() == "for x in xs:"
    assert kinds(transform(f), 1.0, jnp.ones(8)) == []


def test_loops_that_are_no_scans():
    def layers(ws, x):
        for w in ws:
            x = jnp.tanh(x @ w)
        return x

    assert kinds(layers, [X] * 40, X) == []
    assert kinds(lambda tree: jax.tree.map(jnp.zeros_like, jax.tree.map(jnp.sin, tree)), [X] * 40) == []
    assert kinds(lambda x: jnp.polyval(jnp.ones(40), x, unroll=40), X) == []


def test_silent_promotions():
    assert (
        kinds(jnp.matmul, HALF, X) == kinds(lambda a, b: jnp.einsum("ij,jk", a, b), X, HALF) == ["promotion"]
    )
    assert kinds(lambda a, b: (a * np.float32(2)) @ b, HALF, HALF) == ["promotion"]
    dense = nn.Dense(4)
    assert kinds(dense.apply, jax.eval_shape(dense.init, jax.random.key(0), HALF), HALF) == ["promotion"]


def test_open_promotions():
    def accumulated(a, b):
        return jnp.dot(a, b, preferred_element_type=jnp.float32).sum()

    assert kinds(jnp.matmul, HALF, HALF) == kinds(jax.grad(accumulated), HALF, HALF) == []
    assert kinds(lambda a, b: a.astype(jnp.float32) @ b, HALF, X) == []


@pytest.mark.parametrize("join", [jnp.concatenate, jnp.stack, jnp.array, jnp.vstack])
def test_a_very_wide_concatenate(join):
    (finding,) = gx.explore(lambda xs: join(xs), [X] * 300).findings()
    assert finding.kind == "concatenate" and "300" in finding.message
    assert kinds(lambda xs: join(xs), [X] * 20) == []


def test_an_unused_argument():
    def f(params, key, x):
        return params["w"] @ x

    args = {"w": X, "spare": X}, jax.random.key(0), X
    for function in (f, lambda params, key, x: jax.jit(f)(params, key, x)):
        (finding,) = gx.explore(function, *args).findings()
        assert (finding.kind, finding.node.name) == ("unused_argument", "key")
    assert kinds(jax.grad(lambda a, b: a + b), 1.0, 1.0) == []


@pytest.mark.parametrize(
    "f", [lambda a, b: a + b, lambda a, b: (a + b).sum(), lambda a, b: (a + 1, (b + 1).ravel())]
)
def test_unused_donations_are_those_that_jax_warns_of(f):
    jitted = jax.jit(f, donate_argnums=(0, 1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        jitted.lower(X, X)
    assert kinds(jitted, X, X) == ["donation"] * sum(str(w.message).count("float32[4,4]") for w in caught)


def test_ordinary_programs_raise_no_alarm():
    def solver(a, key):
        noise = jax.random.normal(key, a.shape)
        return lax.scan(lambda c, _: (jnp.linalg.solve(a, c), None), jax.scipy.linalg.expm(noise), length=100)

    for f, args in (programs.mlp_grad(), programs.train_step(2), (solver, (X, jax.random.key(0)))):
        assert repr(gx.explore(f, *args).findings()) == "No findings."


def test_a_failed_trace_has_no_findings():
    assert "failed" in repr(gx.explore(lambda a, b: a @ b[:2], X, X).findings())


def test_an_argument_that_is_there_for_its_shape():
    assert kinds(optax.adam(1e-3).init, {"w": X, "b": X[0]}) == []
    assert kinds(lambda key, x: jax.random.normal(key, x.shape), jax.random.key(0), X) == []
    assert kinds(lambda a, b: a / len(b), X, X) == []
    assert kinds(lambda a, b: jnp.zeros_like(a) + a.shape[0], X, X[0]) == ["unused_argument"]


def test_a_concatenate_that_jax_makes_for_itself():
    assert kinds(lambda x: jnp.pad(x, 200, "wrap"), X[0]) == []


def test_a_kernel_mixes_precisions_on_purpose():
    def kernel(a, b, out):
        out[...] = a[...] @ b[...]

    assert kinds(pl.pallas_call(kernel, out_shape=X), HALF, X) == []
