"""Cosmetic rules: one table for each dialect."""

from . import hlo, jaxpr, mlir
from .rule import Rule, Rules

cosmetics = Rules(
    (
        *jaxpr.RULES,
        *mlir.RULES,
        *hlo.RULES,
    )
)

__all__ = ["Rule", "Rules", "cosmetics"]
