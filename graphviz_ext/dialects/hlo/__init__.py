"""Reads HLO text into a graph, without JAX: ``syntax`` cuts it into instructions, ``reader`` links them."""

from .reader import read_hlo
from .syntax import read_header

__all__ = ["read_header", "read_hlo"]
