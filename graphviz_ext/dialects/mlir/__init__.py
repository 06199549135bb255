"""Reads StableHLO, MHLO and the dialects around them into a graph, from text in the custom or generic form.

``syntax`` cuts the text into operations and regions, ``operation`` reads each one's attributes and types,
``forms`` keeps those, and ``reader`` links them. jaxlib's parser is not used, as it refuses what its own
version does not know.
"""

from .reader import read_mlir

__all__ = ["read_mlir"]
