"""Errors on the graph. The line that must be blamed ends in ``# here``."""

import linecache
import traceback
import warnings

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import graphviz_ext as gx
from graphviz_ext.model import Table

A, B = jnp.ones((2, 3)), jnp.ones((4, 5))


@pytest.fixture(autouse=True)
def nothing_falls_back():
    with warnings.catch_warnings():
        warnings.simplefilter("error", gx.GraphWarning)
        yield


def failed(run, name="trace"):
    """The stage's graph, its red node, and for each operand its type and where it came from."""
    stage = run[name]
    stage.graph.check()
    (id,) = [id for id, mark in stage.overlay.marks.items() if mark == "error"]
    node = stage.graph[id]
    assert linecache.getline(node.source.file, node.source.line).rstrip().endswith("# here")
    assert any(box.members[:1] == (id,) for box in stage.graph.view(expand="all").nodes)
    assert str(stage.error).splitlines()[0] in stage.overlay.blocks[-1].text
    tables = [
        block for block in stage.overlay.blocks if isinstance(block, Table) and "came into" in block.title
    ]
    return stage.graph, node, [row.cells[:2] for table in tables for row in table.rows]


def product(a, b):
    c = jnp.sin(a)
    return c @ b  # here


def test_a_shape_mismatch():
    run = gx.explore(product, A, B)
    graph, node, operands = failed(run)
    assert node.op == "dot_general" and graph[node.inputs[0]] is graph.find(op="sin")[0]
    assert operands == [("f32[2,3]", "sin"), ("f32[4,5]", "the argument b")]
    with pytest.raises(TypeError) as caught:
        run["lower"]
    assert caught.value is run["trace"].error
    assert node in run.follow(run["parse"].graph.find(op="matmul")[0])["trace"]


def test_jaxs_frames_are_hidden_as_usual():
    before = jax.config.jax_traceback_filtering
    frames = traceback.extract_tb(gx.explore(product, A, B)["trace"].error.__traceback__)
    with pytest.raises(TypeError) as plain:
        jax.jit(product)(A, B)
    assert frames[-1] == traceback.extract_tb(plain.tb)[-1]
    assert jax.config.jax_traceback_filtering == before


def test_a_failure_inside_a_nested_jit():
    def outer(x, y):
        return jax.jit(product)(x * 2, jnp.cos(y))

    graph, node, operands = failed(gx.explore(outer, A, B))
    assert [caller.op for caller in graph.callers(node.region)] == ["jit"]
    assert [frame.function.rpartition(".")[2] for frame in node.stack] == ["outer", "product"]
    assert operands == [("f32[2,3]", "sin"), ("f32[4,5]", "cos")]


def test_shapes_are_those_seen_under_grad_and_vmap():
    f = jax.grad(lambda a, b: jax.vmap(product, (0, None))(a, b).sum())
    assert failed(gx.explore(f, A, B))[2] == [("f32[3]", "sin"), ("f32[4,5]", "the argument b")]


def test_a_tracer_in_an_if():
    def f(x):
        if x.sum() > 0:  # here
            return x

    run = gx.explore(f, A)
    graph, node, _ = failed(run)
    assert isinstance(run["trace"].error, jax.errors.TracerBoolConversionError)
    assert (node.op, graph[node.inputs[0]].op) == ("bool", "gt")


def test_a_scan_carry_that_changes_type():
    def f(xs):
        return lax.scan(lambda c, x: (c + jnp.exp(x), None), jnp.sin(xs[0, 0]), xs)  # here

    graph, node, operands = failed(gx.explore(f, A))
    assert node.op == "scan" and operands == [("f32[]", "sin"), ("f32[2,3]", "the argument xs")]
    assert graph.find(op="exp")[0].region == node.calls[0].region


def test_a_half_traced_body_with_a_closed_over_value():
    def f(xs, w):
        w = jnp.exp(w)

        def body(c, x):
            return c, jnp.cos(x) + w  # here

        return lax.scan(body, 0.0, xs)

    graph, node, operands = failed(gx.explore(f, A, B))
    assert graph.callers(node.region)[0].op == "scan"
    assert operands == [("f32[3]", "cos"), ("f32[4,5]", "exp")]


MISTAKES = {
    "cond": lambda x: lax.cond(x[0, 0] > 0, lambda: x, lambda: x[0]),  # here
    "while": lambda x: lax.while_loop(lambda c: c.sum() > 0, lambda c: c[0], x),  # here
    "reshape": lambda x: x.reshape(7),  # here
    "concatenate": lambda x: jnp.concatenate([x, x.T]),  # here
    "index": lambda x: x[0, 0, 0],  # here
    "mask": lambda x: x[x > 0],  # here
    "assignment": lambda x: x.__setitem__(0, 1),  # here
    "numpy": lambda x: np.sin(x),  # here
    "int": lambda x: range(x.argmax()),  # here
    "numpy operand": lambda x: x + np.ones(7),  # here
    "python": lambda x: {}[x.shape],  # here
    "vmap": lambda x: jax.vmap(jnp.add)(x, x.T),  # here
    "einsum": lambda x: jnp.einsum("ij,jk", x, x),  # here
    "grad": lambda x: jax.grad(jnp.sin)(x),  # here
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_other_mistakes_have_a_red_node_with_operands(mistake):
    _, node, operands = failed(gx.explore(MISTAKES[mistake], A))
    assert operands and node.inputs


def test_a_failure_inside_a_library():
    dense = nn.Dense(4)
    params = jax.eval_shape(dense.init, jax.random.key(0), A)

    def f(params, x):
        return dense.apply(params, jnp.tanh(x))  # here

    assert ("f32[4,5]", "tanh") in failed(gx.explore(f, params, B))[2]


def test_equinox_arguments_keep_their_paths():
    @eqx.filter_jit
    def f(model, x):
        return model(x)  # here

    operands = failed(gx.explore(f, eqx.nn.Linear(3, 2, key=jax.random.key(0)), B))[2]
    assert operands == [("f32[2,3]", "the argument model.weight"), ("f32[4,5]", "the argument x")]


def test_a_result_that_is_no_array_keeps_the_trace():
    stage = gx.explore(lambda x: (jnp.sin(x), "text"), A)["trace"]
    assert isinstance(stage.error, TypeError) and stage.graph.find(op="sin")
    assert "str" in stage.overlay.summary


def test_a_failure_in_lowering():
    mine = jax.extend.core.Primitive("mine")
    mine.def_abstract_eval(lambda x: x)

    def inner(x):
        return mine.bind(x + 1)  # here

    run = gx.explore(lambda x: jax.jit(inner)(jnp.where(x > 0, x, 0)), A)
    _, node, operands = failed(run, "lower")
    assert node.op == "mine" and node.id.startswith("lower:") and operands[0][0] == "f32[2,3]"
    with pytest.raises(NotImplementedError):
        run["compile"]


def test_a_failure_in_compiling():
    def f(x):
        return jax.ffi.ffi_call("no_such_target", x)(jnp.sin(x))  # here

    run = gx.explore(f, A)
    if run["compile"].error is None:
        pytest.skip("this XLA looks for the target only when the program runs")
    assert failed(run, "compile")[1].op == "custom-call"


def test_a_transformation_that_refuses_is_named():
    def mapped(a, b):
        return jax.vmap(jnp.add)(a, b)  # here

    def derived(a):
        return jax.grad(lambda a: jnp.sin(a).T)(a)  # here

    _, node, operands = failed(gx.explore(mapped, A, B))
    assert (node.op, [type_ for type_, _ in operands]) == ("vmap", ["f32[2,3]", "f32[4,5]"])
    _, node, operands = failed(gx.explore(derived, A))
    assert (node.op, [type_ for type_, _ in operands]) == ("grad", ["f32[3,2]"])


class Unspeakable(Exception):
    def __str__(self):
        raise RuntimeError("no words")

    __repr__ = __str__


def refuse(*args):
    raise Unspeakable


@pytest.mark.parametrize("name", ["trace", "mine"])
def test_an_error_whose_text_cannot_be_had_is_still_the_stages(name, tmp_path):
    pipeline = gx.standard_pipeline.insert_after("trace", mine=refuse)
    run = pipeline.explore(refuse if name == "trace" else jnp.sin, A)
    text = "Unspeakable: <its __str__ raised RuntimeError>"
    assert isinstance(run[name].error, Unspeakable)
    assert text in run[name].overlay.summary and text in repr(run)
    assert str(gx.load(run.save(tmp_path / "failed.gxrun"))[name].error) == text


def test_a_tracer_that_raises_such_an_error_only_warns():
    with pytest.warns(gx.GraphWarning, match="the tracer raised Unspeakable"):
        assert gx.standard_pipeline.with_tracer(refuse).explore(jnp.sin, A)["trace"].error is None
