"""Disguises of a graph: cosmetic rules, then groups and repeats. The graph itself never changes."""

from .options import Options
from .rules import Rule, Rules
from .structure import MOTIFS as motifs
from .structure import Motif
from .tree import Box, Edge, Tree
from .view import View, make_view

__all__ = ["Box", "Edge", "Motif", "Options", "Rule", "Rules", "Tree", "View", "make_view", "motifs"]
