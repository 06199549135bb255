"""Cosmetic rules: one table for each dialect."""

from . import hlo, jaxpr, mlir, networkx
from .rule import Rule, Rules

cosmetics = Rules(
    (
        *jaxpr.RULES,
        *mlir.RULES,
        *hlo.RULES,
        *networkx.RULES,
    )
)

__all__ = ["Rule", "Rules", "cosmetics"]
