"""The standard steps: what JAX really does, and nothing else. JAX is imported when a step runs."""

from importlib import import_module
from typing import Any

from .kinds import Kind
from .pipeline import Resources, Step
from .stage import Stage


def _step(module: str, name: str, kind: Kind | None = None) -> Step:
    def step(stage: Stage, resources: Resources) -> Any:
        return getattr(import_module(module, __package__), name)(stage, resources)

    step.__name__ = step.__qualname__ = name
    vars(step)["kind"] = kind
    return step


STANDARD_STEPS = {
    kind.value: _step(".parse" if kind is Kind.SOURCE else ".jax_steps", kind.value, kind)
    for kind in Kind
    if kind is not Kind.OTHER
}
OPTIMIZING_STEPS = [
    _step(".steps", name)
    for name in ("inline", "fold_constants", "cse", "dce", "hoist_constants", "drop_unused_params")
]
