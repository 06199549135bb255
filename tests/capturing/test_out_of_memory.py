import jax
import jax.numpy as jnp
import pytest

import graphviz_ext as gx


def distances(points):
    return jnp.sort(jnp.abs(points[:, None] - points[None, :]))[:, 1]


def many_steps(x):
    for _ in range(30):
        x = jnp.sin(x)
    return x


def test_running_out_of_memory_leads_to_the_report_on_that_program():
    with pytest.raises(Exception, match="Out of memory") as raised, gx.capture() as captured:
        jax.jit(many_steps)(1.0)
        nearest = jax.jit(distances)(jnp.arange(2.0**23))  # 256 TiB, which no machine can even map
        float(nearest.sum())
    assert "most likely distances" in raised.value.__notes__[-1] and captured.main.name == "many_steps"
    report = captured.out_of_memory
    assert report.run.name == captured.as_modules().current == "distances" and report.peak_bytes >= 1 << 48
    assert f"The largest holder is test_out_of_memory.py:{distances.__code__.co_firstlineno + 1}" in repr(
        captured
    )


def test_another_error_is_left_as_it_is():
    with pytest.raises(KeyError) as raised, gx.capture() as captured:
        jax.jit(lambda x: x + 1)(1.0)
        raise KeyError("out of memory")
    assert captured.out_of_memory is None and not hasattr(raised.value, "__notes__")
