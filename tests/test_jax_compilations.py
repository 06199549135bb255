import jax
import numpy as np

from graphviz_ext._jax.compilations import COMPILED, LOWERED, TRACED, listen


def test_jax_tells_once_of_each_phase_by_the_functions_name(monkeypatch):
    monkeypatch.setattr("jax._src.monitoring._event_duration_secs_listeners", [])
    heard = []

    def hear(event, seconds, fun_name="", **_):
        heard.append((event, fun_name))

    def mine(x):
        return x

    listen(hear)
    listen(hear)
    jax.jit(mine)(np.ones(2))
    assert heard == [(TRACED, "mine"), (LOWERED, "jit(mine)"), (COMPILED, "jit(mine)")]
