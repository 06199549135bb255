"""How JAX tells of its traces and compilations."""

from collections.abc import Callable
from typing import Any

import jax

from . import private

TRACED = "/jax/core/compile/jaxpr_trace_duration"
LOWERED = "/jax/core/compile/jaxpr_to_mlir_module_duration"
COMPILED = "/jax/core/compile/backend_compile_duration"


def listen(listener: Callable[..., Any]) -> None:
    """Have ``listener(event, seconds, fun_name=...)`` called after each, once however often this is asked."""
    if listener not in private("gx.watch", "jax._src.monitoring:get_event_duration_listeners")():
        jax.monitoring.register_event_duration_secs_listener(listener)
