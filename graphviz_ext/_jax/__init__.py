"""The only place that touches private names of JAX and jaxlib, each through :func:`private`."""

from importlib import import_module
from typing import Any

from ..model import Error


class Moved(Error):
    """This version of JAX lacks a private name that one feature needs."""


def private(feature: str, *paths: str) -> Any:
    """The first of ``"module:attribute.attribute"`` that exists. Call it where the name is used, not on import."""
    for path in paths:
        module, _, attributes = path.partition(":")
        try:
            found = import_module(module)
            for attribute in filter(None, attributes.split(".")):
                found = getattr(found, attribute)
        except (ImportError, AttributeError):
            continue
        return found
    version = import_module("jax").__version__
    raise Moved(f"{feature} is not available with JAX {version}, which has no {paths[0].replace(':', '.')}")
