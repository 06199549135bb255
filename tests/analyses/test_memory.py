import io

import jax
import jax.numpy as jnp
import pytest

import graphviz_ext as gx
from graphviz_ext.model import Chart
from tests import programs, samples

MIB = 1 << 20


def abstract(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def outer(x):
    return jnp.tanh(jnp.outer(x, x)).sum()


def deep(wrap):
    def layer(h, w):
        return jnp.tanh(jnp.tanh(h @ w) @ w.T), None

    return jax.grad(lambda ws, x: jax.lax.scan(wrap(layer), x, ws)[0].sum()), (
        abstract(8, 32, 128),
        abstract(256, 32),
    )


def test_the_largest_buffer_leads_with_its_line():
    lead = gx.explore(jax.grad(outer), abstract(2048)).memory().live_at_peak[0]
    assert (lead.bytes, lead.shape) == (16 * MIB, (2048, 2048))
    assert (lead.source.file, lead.source.line) == (__file__, outer.__code__.co_firstlineno + 1)
    assert lead.node.id.startswith("compile:")


@pytest.mark.parametrize(
    "program", [programs.mlp_grad, samples.control_flow, samples.sharded, lambda: deep(lambda f: f)]
)
def test_the_parts_add_up_to_the_peak_and_to_xlas_total(program):
    f, args = program()
    run = gx.explore(f, *args)
    memory, xla = run.memory(), run["compile"].value.memory_analysis()
    sizes = [buffer.bytes for buffer in memory.live_at_peak]
    assert sizes == sorted(sizes, reverse=True)
    assert sum(sizes) == sum(memory.by_role.values()) == max(memory.timeline) == memory.peak_bytes
    assert memory.by_role["argument"] == xla.argument_size_in_bytes
    held = xla.argument_size_in_bytes + xla.output_size_in_bytes
    assert held <= memory.peak_bytes <= memory.reserved_bytes
    # XLA's statistics leave out constants and the scalars of reducers.
    assert 0 <= memory.reserved_bytes - (held + xla.temp_size_in_bytes) < 512
    assert not memory.estimated and memory.overlay().basis == "xla"
    assert f"{memory.reserved_bytes:,}" in repr(memory)


def test_checkpointing_shows_in_a_comparison():
    plain, saving = (gx.explore(f, *args) for f, args in (deep(lambda f: f), deep(jax.checkpoint)))
    role = "saved for the backward pass"
    lead = plain.memory().live_at_peak[0]
    assert (lead.role, lead.source.line) == (
        role,
        deep.__code__.co_firstlineno + 2,
    )  # in the layer, not the scan
    assert saving.memory().by_role[role] < plain.memory().by_role[role] / 2
    change = plain.memory().compare(saving)
    assert change.change_bytes < -MIB / 2
    assert role in repr(change).splitlines()[4]


def test_donation_shows_in_a_comparison():
    plain, giving = (gx.explore(jax.jit(jnp.sin, donate_argnums=n), abstract(512, 512)) for n in ((), 0))
    assert [(each.role, each.bytes) for each in plain.memory().live_at_peak] in (
        [("argument", MIB), ("result", MIB)],
        [("result", MIB), ("argument", MIB)],
    )
    assert plain.memory().compare(giving.memory()).change_bytes == -MIB


def test_a_model_too_big_to_run():
    memory = gx.explore(lambda a: jnp.tanh(a @ a) @ a, abstract(1 << 17, 1 << 17)).memory()
    assert memory.live_at_peak[0].bytes == 64 << 30
    assert "GiB" in repr(memory)


def test_the_overlay_has_the_timeline_and_reaches_the_jaxpr():
    run = gx.explore(jax.grad(outer), abstract(2048))
    memory = run.memory()
    (chart,) = [block for block in memory.overlay().blocks if isinstance(block, Chart)]
    assert max(chart.series[0].y) == sum(memory.overlay().heat.values()) == memory.peak_bytes
    assert sum(memory.overlay("trace").heat.values()) > 0.99 * memory.peak_bytes


@pytest.mark.parametrize("donated", [(), 0])
def test_the_estimate_for_a_lone_file_is_marked_and_near_xlas_figure(donated):
    f, args = deep(lambda f: f)
    run = gx.explore(jax.jit(f, donate_argnums=donated), *args)
    estimate = gx.load(io.StringIO(run["compile"].text)).memory()
    assert estimate.estimated and estimate.overlay().basis == "estimate" and "our estimate" in repr(estimate)
    assert estimate.peak_bytes == pytest.approx(run.memory().peak_bytes, rel=0.15)


def test_a_program_without_a_schedule_says_what_to_open():
    with pytest.raises(gx.Error, match="after_optimizations"):
        gx.load(io.StringIO(samples.MLIR)).memory()


def test_the_headline_names_the_largest_holder_and_the_lines_and_modules_add_up():
    def loss(state, x):
        with jax.named_scope("encoder"):
            wide = jnp.outer(x, state["w"])
        with jax.named_scope("head"):
            return wide, jnp.sin(state["v"])

    state = {"w": abstract(1024), "v": abstract(1024, 4)}
    memory = gx.explore(loss, state, abstract(1024)).memory()
    line, size = memory.by_line.most_common(1)[0]
    assert line.line == loss.__code__.co_firstlineno + 2 and size >= 4 * MIB
    assert f"The largest holder is {line}, with" in memory.overlay().summary
    assert sum(memory.by_line.values()) == sum(memory.by_module.values()) == memory.peak_bytes
    assert next(iter(memory.by_module)) == "encoder" and memory.by_module["argument state"] == 5 * 4096
    summed = gx.explore(lambda state: state["v"].sum(), {"v": abstract(1024, 1024)}).memory()
    assert "The largest holder is the argument state, with 4 MiB" in repr(summed)
