import jax
import jax.numpy as jnp
import pytest

from graphviz_ext._jax import Moved, jit


def f(x, n, *, mode="a"):
    return x * n


JITTED = jax.jit(f, static_argnums=1, static_argnames="mode", donate_argnums=0)


def test_is_jitted():
    assert jit.is_jitted(JITTED) and not jit.is_jitted(f)


def test_split_static():
    assert jit.split_static(JITTED, (1.0, 2), {"mode": "b"}) == (((1.0,), {}), {1: 2, "mode": "b"})


def test_pmap_options():
    mapped = jit.as_shard_map(jax.pmap(f, static_broadcasted_argnums=1, donate_argnums=0))
    assert jit.pmap_options(mapped) == {"static_argnums": (1,), "donate_argnums": (0,)}
    assert jit.pmap_options(f) is None


def test_rejit_keeps_the_options():
    traced = jit.rejit(JITTED, lambda inner: lambda x, n: -inner(x, n)).trace(jnp.ones(2), 3)
    assert "neg" in str(traced.jaxpr) and jit.donated(traced) == (True,)
    assert jit.leading_constants(traced) == []


def test_another_jaxpr_keeps_the_donation():
    x = jnp.ones(2)
    traced = JITTED.trace(x, 3)
    same = jit.with_jaxpr(traced, jax.make_jaxpr(jnp.sin)(x)).lower().as_text()
    other = jit.with_signature(traced, jax.make_jaxpr(jnp.add)(x, x), [None, 0]).lower().as_text()
    assert "sine" in same and "aliasing_output" in same
    assert other.index("%arg1") < other.index("aliasing_output")


def test_blank_traced():
    traced = jit.with_signature(jit.blank_traced("mine"), jax.make_jaxpr(jnp.negative)(1.0), [None])
    assert "jit_mine" in traced.lower().as_text() and traced.lower().compile()(2.0) == [-2]


def test_a_moved_field_names_the_feature():
    with pytest.raises(Moved, match=f"provenance is not available with JAX {jax.__version__}"):
        jit.with_jaxpr(object(), None)
