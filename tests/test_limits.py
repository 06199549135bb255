"""Deep nesting and much sharing either draw or are refused at once, under a cap on memory and time."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import graphviz_ext as gx
from graphviz_ext.dialects.text import MAX_CALL_DEPTH

REFUSED = """
import resource, jax, jax.numpy as jnp, graphviz_ext as gx
g = jax.jit(jnp.sin)
for _ in range(30):
    g = jax.jit(lambda x, g=g: g(g(x)))
run = gx.explore(g, jnp.ones(4))
used = resource.getrusage(resource.RUSAGE_SELF)
resource.setrlimit(resource.RLIMIT_CPU, (int(used.ru_utime + used.ru_stime) + 10,) * 2)
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + (1 << 30),) * 2)
for look in (lambda: run["trace"].graph, run.values, run.cost, lambda: run["trace"].function, lambda: run["hlo"]):
    try:
        look()
    except gx.Error as error:
        print(error)
"""


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="the cap on memory is Linux's")
def test_a_jit_shared_along_a_billion_paths_is_refused():
    done = subprocess.run([sys.executable, "-c", REFUSED], capture_output=True, text=True, timeout=120)
    assert ["past the limit of 500,000" in line for line in done.stdout.splitlines()] == [True] * 5, (
        done.stderr
    )


def nested(depth):
    """Each level is traced by itself, so that JAX needs no deep stack."""
    function = jnp.sin
    for _ in range(depth):
        function = jax.jit(lambda x, inner=function: inner(x) + 1)
        function.trace(jnp.ones(4))
    return function


def test_calls_nested_up_to_the_limit_draw_and_past_it_are_refused(tmp_path):
    run = gx.explore(nested(MAX_CALL_DEPTH), jnp.ones(4))
    assert run["trace"].graph.view(expand="all").nodes and run.cost().flops == 4 * (MAX_CALL_DEPTH + 1)
    assert run.find_nan(compiled=False) is None  # JAX 0.9 crashes on compiling it.
    run.export(tmp_path / "deep.html", stages=["trace"])
    assert gx.load(run.save(tmp_path / "deep.gxrun", stages=["trace"]))["trace"].graph.view().nodes
    with pytest.raises(gx.Error, match=f"deeper than the limit of {MAX_CALL_DEPTH}"):
        gx.explore(nested(MAX_CALL_DEPTH + 1), jnp.ones(4))["trace"].graph.view()


def test_a_file_with_the_longest_chain_of_calls_draws(tmp_path):
    text = "HloModule deep\nf0 { x = f32[] parameter(0)\n ROOT y = f32[] sine(x) }\n"
    for k in range(1, MAX_CALL_DEPTH):
        text += f"{'ENTRY ' * (k == MAX_CALL_DEPTH - 1)}f{k} {{\n x{k} = f32[] parameter(0)\n"
        text += f" y{k} = f32[] call(x{k}), to_apply=f{k - 1}\n ROOT z{k} = f32[] add(y{k}, y{k})\n}}\n"
    (tmp_path / "deep.hlo").write_text(text)
    assert gx.load(tmp_path / "deep.hlo").export(tmp_path / "deep.html").exists()


def test_name_scopes_of_any_depth_draw():
    def scoped(x, depth):
        with jax.named_scope(f"level{depth}"):
            return scoped(x * 2, depth - 1) + 1 if depth else x

    assert gx.explore(lambda x: scoped(x, 300), 1.0)["trace"].graph.view(expand="all").nodes
