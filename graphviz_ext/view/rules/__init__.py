"""Cosmetic rules: one table for each dialect."""

from . import hlo, jaxpr, mlir, networkx, python
from .rule import Rule, Rules

cosmetics = Rules(
    (
        *jaxpr.RULES,
        *mlir.RULES,
        *hlo.RULES,
        *networkx.RULES,
        *python.RULES,
    )
)

__all__ = ["Rule", "Rules", "cosmetics"]
