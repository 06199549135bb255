"""Reads a jaxpr as ``print`` shows it. The text has no source lines, names of arguments or values of constants."""

from .reader import read_printed_jaxpr

__all__ = ["read_printed_jaxpr"]
