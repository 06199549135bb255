"""The standard pipeline: what JAX really does, and nothing else. JAX is imported when a step runs."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from ..model import Graph
from .parse import parse
from .pipeline import Pipeline, Resources, Step
from .program import Stored
from .run import Run
from .stage import Stage


def _step(module: str, name: str) -> Step:
    def step(stage: Stage, resources: Resources) -> Any:
        return getattr(import_module(module, __package__), name)(stage, resources)

    step.__name__ = step.__qualname__ = name
    return step


standard_pipeline = Pipeline(
    {"parse": parse, **{name: _step(".jax_steps", name) for name in ("trace", "lower", "hlo", "compile")}}
)

optimizing_pipeline = standard_pipeline.insert_after(
    "trace",
    *(
        _step(".steps", name)
        for name in ("inline", "fold_constants", "cse", "dce", "hoist_constants", "drop_unused_params")
    ),
)


def explore(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Run:
    """Trace ``function(*args, **kwargs)`` without running it. The result displays as the explorer."""
    return standard_pipeline.explore(function, *args, **kwargs)


def run_of(program: Any) -> Run:
    """A run that starts at a graph, a jaxpr, or a ``Traced``, ``Lowered`` or ``Compiled`` object."""
    if isinstance(program, Graph):
        prefix = program.entry.id.partition(":")[0] if program.regions else ""
        return Run.of(program.name, {prefix or "graph": Stored(lambda _: program)})

    from .jax_programs import start_of
    from .runner import resume

    stage, name, given = start_of(program)
    return resume(standard_pipeline, stage, given, name)
