import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import graphviz_ext as gx
from graphviz_ext import steps

X = np.linspace(-1, 1, 3, dtype="float32")
PASSES = [
    steps.inline,
    steps.cse,
    steps.dce,
    steps.fold_constants,
    steps.hoist_constants,
    steps.drop_unused_params,
]


def after(step, f, *args):
    run = gx.standard_pipeline.insert_after("trace", mine=step, check=steps.validate).explore(f, *args)
    assert run["check"].error is None
    return run["mine"]


def count(stage, op):
    return len(stage.graph.find(op=op))


def in_a_loop(body):
    return lambda x: lax.fori_loop(0, 2, lambda _, c: lax.cond(c[0] < 9, body, jnp.negative, c), x)


def random_block(seed, values, depth, log):
    """A value made by a few random operations. The same seed gives the same code each time it is traced."""
    rng, values = random.Random(seed), list(values)
    for _ in range(rng.randint(2, 5)):
        a, b, inner_seed = rng.choice(values), rng.choice(values), rng.random()

        def inner(x, shift=0, b=b, inner_seed=inner_seed):
            return random_block(inner_seed + shift, [x, b], depth - 1, log)

        def mutate(a=a, b=b):
            ref = jax.new_ref(jnp.asarray(a))
            before = ref[...]
            jax.jit(lambda r: r.__setitem__(0, (b + X)[1]))(ref)
            return before - ref[...]

        def tell(a=a):
            for _ in range(2):
                jax.debug.callback(lambda x: log.append(np.round(x, 3).tolist()), a, ordered=True)
            return a

        leaves = [
            lambda a=a: jnp.sin(a) + jnp.sin(a),
            lambda a=a, b=b: jnp.where(a > b, a, -b),
            lambda a=a: a * (jnp.arange(3.0) + 1) / jnp.sqrt(9.0),
            lambda a=a: jax.nn.relu(a + X[::-1]),
            mutate,
            tell,
        ]
        nested = [
            lambda a=a: jax.jit(inner)(a),
            lambda a=a: lax.cond(a[0] > 0.1234, inner, lambda x: inner(x, 1), a),
            lambda a=a, b=b: lax.scan(lambda c, _: ((inner(c[0]), c[1] * 2), c[1]), (a, b), length=2)[0][0],
            lambda a=a: lax.while_loop(
                lambda c: c[0] < X.sum() + 2, lambda c: (c[0] + 1, inner(c[1])), (0, a)
            )[1],
            lambda a=a: jax.checkpoint(jax.jit(lambda x: x * X))(a),
        ]
        values.append(rng.choice(leaves + nested * depth)())
    return jnp.tanh(values[-1] + rng.choice(values))


@pytest.mark.parametrize("seed", range(8))
def test_each_pass_keeps_results_and_effects(seed):
    log = []

    def program(x, unused, y):
        return random_block(seed, [x, y], 2, log)

    def observe(function):
        log.clear()
        result = function(X, X, X * 2 + 0.3)
        jax.effects_barrier()
        return result, list(log)

    expected, effects = observe(jax.jit(program))
    shuffled = random.Random(seed).sample(PASSES, len(PASSES))
    for step in [*PASSES, steps.fixpoint(*shuffled)]:
        stage = after(step, program, X, X, X)
        result, seen = observe(
            stage.run["compile"].function if step not in PASSES else jax.jit(stage.function)
        )
        np.testing.assert_allclose(result, expected, atol=1e-4, err_msg=step.__name__)
        np.testing.assert_allclose(seen, effects, atol=2e-3, err_msg=step.__name__)


def test_inline_reaches_inside_and_keeps_sources():
    stage = after(steps.inline, in_a_loop(jax.jit(lambda x: jnp.where(x > 0, x * X, 0))), X)
    assert count(stage.previous, "jit") == 2 and count(stage, "jit") == 0
    assert stage.graph.find(op="select_n")[0].source.file == __file__
    assert stage.run.follow(stage.previous.graph.find(op="jit")[0]).fate == "inlined by mine"


def test_cse_merges_inside_and_tells_zeros_apart():
    stage = after(steps.cse, in_a_loop(lambda x: jnp.sin(x) * jnp.sin(x) + x * 0.0 + x * -0.0), X)
    assert (count(stage, "sin"), count(stage, "mul")) == (1, 3)
    assert stage.run.follow(stage.previous.graph.find(op="sin")[1]).fate.startswith("merged with sin")


def test_dce_reaches_inside():
    stage = after(steps.dce, in_a_loop(lambda x: (jnp.exp(x), x + 1)[1]), X)
    assert (count(stage.previous, "exp"), count(stage, "exp")) == (1, 0)


def test_fold_constants_reaches_inside_but_makes_nothing_big():
    stage = after(steps.fold_constants, in_a_loop(lambda x: x * jnp.exp(jnp.arange(3.0))), X)
    assert count(stage, "exp") == count(stage, "iota") == 0
    assert (
        count(after(steps.fold_constants, lambda x: x + jnp.ones((999, 999)), 1.0), "broadcast_in_dim") == 1
    )


def test_hoisting_and_dropping_change_the_inputs_but_not_the_call():
    f = in_a_loop(jax.jit(lambda x: x * X))
    stage = after(steps.hoist_constants, f, X)
    assert len(stage.value.in_avals) == 2 and count(stage, "const") == 0
    np.testing.assert_allclose(stage.run["compile"].function(X), f(X))

    stage = after(steps.drop_unused_params, jax.jit(lambda a, b: b + 1, donate_argnums=1), X, X)
    assert [stage.graph[id].name for id in stage.graph.entry.inputs] == ["b"]
    assert "input_output_alias" in stage.run["compile"].text
    np.testing.assert_allclose(stage.function(X, X * 2), X * 2 + 1)


def test_fixpoint_loops_until_nothing_changes():
    def f(x):
        return jax.jit(jnp.sin)(x) + jnp.sin(x)

    stage = after(steps.fixpoint(steps.cse, steps.inline), f, X)
    assert count(stage, "sin") == 1
    assert all(stage.run.follow(node)["mine"] for node in stage.previous.graph.find(op="sin"))
    grow = steps.rewrite(lambda eqn, x, *_: jnp.sin(x) * 1 if eqn.primitive.name == "sin" else None)
    with pytest.raises(gx.Error, match="after 3 rounds"):
        steps.fixpoint(grow, max_rounds=3)(jax.make_jaxpr(f)(X))


@pytest.mark.filterwarnings("ignore:the failure of validate")
def test_validate_catches_a_broken_jaxpr():
    def drop_first(stage, resources):
        return stage.value.jaxpr.replace(eqns=stage.value.eqns[1:])

    run = gx.standard_pipeline.insert_after("trace", drop_first, steps.validate).explore(lambda x: -x + 1, X)
    assert "not defined" in str(run["validate"].error)


def test_rewrite_takes_ordinary_jax_code():
    @steps.rewrite
    def cheap_cube(eqn, x=None, *rest):
        return x * x * x if eqn.primitive.name == "integer_pow" and eqn.params["y"] == 3 else None

    f = in_a_loop(lambda x: x**3)
    stage = after(cheap_cube, f, X)
    np.testing.assert_allclose(stage.function(X), f(X))
    assert [n.op for n in stage.run.follow(stage.previous.graph.find(op="integer_pow")[0])["mine"]] == [
        "mul"
    ] * 2
    with pytest.raises(gx.Error, match="the rule gave"):
        steps.rewrite(lambda eqn, x: x[0])(jax.make_jaxpr(jnp.sin)(X))
