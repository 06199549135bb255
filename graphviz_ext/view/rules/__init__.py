"""Cosmetic rules: one table for each dialect."""

from .rule import Rule, Rules

__all__ = ["Rule", "Rules"]
