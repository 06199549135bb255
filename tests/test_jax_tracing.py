"""The private names behind errors on the graph."""

import traceback

import jax
import jax.numpy as jnp
import pytest

from graphviz_ext._jax.tracing import shorten_traceback, staged, unfinished_in, whole_tracebacks


def fail(f):
    with pytest.raises(TypeError) as caught, whole_tracebacks():
        jax.jit(f).trace(jnp.ones(3))
    return caught.value


def test_tracebacks_are_whole_until_they_are_shortened():
    error = fail(lambda x: x + x[:2])
    assert "bind" in [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    shorten_traceback(error)
    names = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    assert "bind" not in names and "<lambda>" in names


def test_the_unfinished_jaxpr_and_the_variable_behind_a_tracer():
    seen = []

    def f(x):
        seen.append(jnp.exp(x))
        raise TypeError

    frames = traceback.walk_tb(fail(jax.vmap(jax.grad(f))).__traceback__)
    unfinished = next(filter(None, (unfinished_in(frame) for frame, _ in frames)))
    (exp,) = [eqn for eqn in unfinished.jaxpr.eqns if eqn.primitive.name == "exp"]
    assert unfinished.traced_for == "jit" and staged(seen[0]) is exp.outvars[0]
    assert staged(1.0) is None
