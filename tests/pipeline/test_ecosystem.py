"""Awkward programs go through every stage, and through the optional passes, unharmed."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import jet, sparse
from jax.experimental import pallas as pl
from jax.experimental.pallas.ops.tpu.megablox import gmm

import graphviz_ext as gx
from graphviz_ext.provenance.fates import Fates

X = np.arange(64, dtype="float32").reshape(8, 8) / 64
OPTIMIZING = gx.optimizing_pipeline.insert_before("lower", gx.steps.validate)


def kernel(given, result):
    result[...] = given[...] * 2


def sharded(x):
    def local(a):
        return lax.psum(jnp.where(a > 0, a * jnp.arange(8.0), 0), "d") + lax.all_to_all(
            a, "d", 1, 1, tiled=True
        )

    mesh = jax.sharding.Mesh(jax.devices(), ("d",))
    return jax.shard_map(local, mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))(x)


def descend(model, x):
    return eqx.apply_updates(model, eqx.filter_grad(lambda m: m(x).sum())(model))


def decay(y):
    return diffrax.diffeqsolve(diffrax.ODETerm(lambda t, y, _: -y), diffrax.Euler(), 0, 1, 0.5, y).ys


PROGRAMS = {
    "pallas": lambda: (pl.pallas_call(kernel, out_shape=X, interpret=True), X),
    "sparse": lambda: (sparse.sparsify(lambda m, v: m @ v), sparse.BCOO.fromdense(X), X[0]),
    "jet": lambda: (lambda x: jet.jet(jnp.sin, (x,), ((x, x),)), X),
    "shard_map": lambda: (sharded, X),
    "pmap": lambda: (
        jax.pmap(lambda a, n: sum([lax.psum(a, "i")] * n), "i", static_broadcasted_argnums=1),
        X[:4],
        2,
    ),
    "keys": lambda: (
        lambda key: jax.random.uniform(key) + jax.random.uniform(jax.random.key(1)),
        jax.random.key(0),
    ),
    "equinox": lambda: (descend, eqx.nn.MLP(8, 2, 4, 1, key=jax.random.key(0)), X[0]),
    "diffrax": lambda: (decay, X[0]),
    "nothing": lambda: (lambda: None,),
}


def look_at(run, names):
    for name in names:
        stage = run[name]
        assert stage.error is None
        stage.graph.check()
        assert "gxeq" not in stage.text + repr([(n.id, n.attrs, n.scope) for n in stage.graph.nodes])
    for node in run["trace"].graph.nodes:
        assert run.part(Fates).of(node.id, passes=False)


@pytest.mark.parametrize("name", PROGRAMS)
def test_results_are_jaxs_own(name):
    f, *args = PROGRAMS[name]()
    run = OPTIMIZING.explore(f, *args)
    look_at(run, run.stages[1:])
    ours, theirs = run["compile"].function(*args), f(*args)
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs)):
        assert a is b or np.allclose(a, b, atol=1e-5)


def test_a_tpu_kernel_lowers_without_a_tpu():
    args = jnp.ones((128, 128)), jnp.ones((2, 128, 128)), jnp.array([64, 64])
    run = gx.standard_pipeline.with_resources(platform="tpu").explore(gmm, *args)
    look_at(run, ["trace", "lower", "hlo"])
    [call] = run["trace"].graph.find(op="pallas_call")
    assert "custom-call" in [node.op for node in run.follow(call)["hlo"]]
    assert "kernel" in run.follow(run["trace"].graph.find(op="dot_general")[0]).fate
