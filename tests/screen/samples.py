"""Small programs and overlays for the tests of drawing."""

import jax
import jax.numpy as jnp
import networkx as nx

import graphviz_ext as gx
from graphviz_ext.model import Chart, Facts, Grid, Overlay, Row, Series, Table

HOSTILE = [
    '<img src=x onerror="window.hacked=1">',
    "</script><script>window.hacked=1</script>",
    'a" b \\N \\ &lt; ]> {|}',
    "__proto__",
]


def simplified(a, b):
    product = a.T @ b
    grown = jnp.exp(product)
    return product + jnp.log(grown) ** 0.0


def simplified_run():
    return gx.explore(simplified, jnp.ones((3, 4)), jnp.ones((3, 5)))


def control_flow(w, xs, flag):
    def cell(h, x):
        h = jnp.tanh(h @ w + x)
        return h, jax.lax.cond(flag, jnp.sum, lambda v: v[0].astype(jnp.bfloat16).astype(v.dtype), h)

    h, ys = jax.lax.scan(cell, jnp.zeros(4), xs)
    _, doubled = jax.lax.while_loop(lambda c: c[0] < 10, lambda c: (c[0] + 1, c[1] * 2), (0, h))
    return doubled, ys[1:]


def control_flow_run():
    return gx.explore(control_flow, jnp.ones((4, 4)), jnp.ones((5, 4)), True)


def failed_run():
    return gx.explore(lambda w, x: jnp.tanh(x @ w) @ x.T, jnp.ones((3, 5)), jnp.ones((2, 3)))


def hostile_run():
    def f(tree):
        with jax.named_scope(HOSTILE[0]):
            wave = jnp.sin(tree[HOSTILE[1]])  # <img src=x onerror=alert(1)>
            return jnp.sort(wave).sum() * tree[HOSTILE[0]]

    f.__name__ = HOSTILE[1]
    return gx.explore(f, {name: jnp.ones(3) for name in HOSTILE})


def hostile_graph():
    """A cycle with a loop on one node, whose names are markup."""
    graph = nx.DiGraph(name=HOSTILE[1])
    nx.add_cycle(graph, HOSTILE)
    graph.add_edge(HOSTILE[0], HOSTILE[0])
    return gx.graph(graph)


def overlay_on(graph):
    """An overlay that no analysis makes, on the graph of ``simplified``."""
    dot, exp, log = (graph.find(op=op)[0].id for op in ("dot_general", "exp", "log"))
    rows = (Row(("the exp", 1024), (exp,)), Row((HOSTILE[0], None), (log,)), Row(("the dot", 3072), (dot,)))
    return Overlay(
        "mine",
        "Four KiB in all.",
        "measured",
        heat={dot: 3072, exp: 1024},
        unit="bytes",
        unknown=frozenset({log}),
        notes={dot: (Facts("Mine", (("colour", "teal"),)), Grid("Devices", (("cpu0", "cpu1"),)))},
        blocks=(
            Table("Sizes", ("what", "size"), rows, ("", "bytes")),
            Chart("Spots", (Series("points", (1, 10, 20), (5, float("nan"), 50), nodes=(exp, log, dot)),)),
        ),
    )
