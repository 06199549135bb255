import jax
import jax.numpy as jnp
import pytest
from jax.extend import core

from graphviz_ext._jax import equations


def test_effects_follow_their_ref():
    jaxpr = jax.make_jaxpr(lambda ref: ref[...] + 1)(jax.new_ref(1.0)).jaxpr
    read, add = jaxpr.eqns
    assert equations.is_pure(add) and not equations.is_pure(read)
    other = core.Var(read.invars[0].aval)
    moved = read.replace(invars=[other], effects=equations.move_effects(read.effects, lambda _: other, int))
    assert len(equations.effects_of([], [other], [], [moved])) == 1


def test_unspecified():
    [eqn] = jax.make_jaxpr(jax.jit(lambda x: -x))(1.0).eqns
    assert eqn.params["in_shardings"] == (equations.unspecified(),)


def test_evaluate_and_check():
    jaxpr = jax.make_jaxpr(lambda x: -(x * x))(1.0).jaxpr
    assert equations.evaluate(jaxpr.eqns[0], [jnp.float32(3)] * 2) == [9]
    equations.check(jaxpr)
    with pytest.raises(TypeError):
        equations.check(jaxpr.replace(eqns=jaxpr.eqns[1:]))


def test_a_marker_shows_in_the_source_map():
    jaxpr = jax.make_jaxpr(jax.lax.sin)(1.0).jaxpr
    marker, found = equations.Marker(7), []
    marked = jaxpr.eqns[0].replace(source_info=jaxpr.eqns[0].source_info.replace(traceback=marker))
    jaxpr.replace(eqns=[marked]).pretty_print(source_map=found)
    assert [source.file_name for line in found for _, _, source in line] == [marker.file_name]
