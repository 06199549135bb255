"""A graph explorer and debugger for JAX's compiler. In a notebook, start with ``%load_ext graphviz_ext``."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._version import __version__ as __version__

if TYPE_CHECKING:
    from .analyses.watch import watch as watch
    from .api import graph as graph
    from .files.load import load as load
    from .magics import load_ipython_extension as load_ipython_extension
    from .magics import unload_ipython_extension as unload_ipython_extension
    from .model import Error as Error
    from .model import Graph as Graph
    from .model import GraphWarning as GraphWarning
    from .model import Node as Node
    from .model.ownership import mark_as_own as mark_as_own
    from .pipeline import Device as Device
    from .pipeline import Diff as Diff
    from .pipeline import Pipeline as Pipeline
    from .pipeline import Run as Run
    from .pipeline import Stage as Stage
    from .pipeline import Trail as Trail
    from .pipeline import explore as explore
    from .pipeline import optimizing_pipeline as optimizing_pipeline
    from .pipeline import standard_pipeline as standard_pipeline
    from .view import Rule as Rule
    from .view import View as View
    from .view import cosmetics as cosmetics

# Each name is imported on first use, so that importing the package loads neither JAX nor the widgets.
_HOMES = {
    "watch": "analyses.watch",
    "graph": "api",
    "load": "files.load",
    "load_ipython_extension": "magics",
    "unload_ipython_extension": "magics",
    "Error": "model",
    "Graph": "model",
    "GraphWarning": "model",
    "Node": "model",
    "mark_as_own": "model.ownership",
    "Rule": "view",
    "View": "view",
    "cosmetics": "view",
    "Device": "pipeline",
    "Diff": "pipeline",
    "Pipeline": "pipeline",
    "Run": "pipeline",
    "Stage": "pipeline",
    "Trail": "pipeline",
    "explore": "pipeline",
    "optimizing_pipeline": "pipeline",
    "standard_pipeline": "pipeline",
}

__all__ = sorted(name for name in _HOMES if not name.endswith("_extension"))


def __getattr__(name: str) -> Any:
    if name == "steps":
        return import_module(".pipeline.steps", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "steps"]
