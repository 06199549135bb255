import jax
import numpy as np

from graphviz_ext._jax.compilations import COMPILED, LOWERED, TRACED, listen


def test_jax_tells_once_of_each_phase_by_the_functions_name():
    heard = []

    def hear(event, seconds, fun_name="", **_):
        heard.append((event, fun_name))

    def mine(x):
        return x

    listen(hear)
    listen(hear)
    try:
        jax.jit(mine)(np.ones(2))
    finally:
        jax.monitoring.unregister_event_duration_listener(hear)
    assert heard == [(TRACED, "mine"), (LOWERED, "jit(mine)"), (COMPILED, "jit(mine)")]
