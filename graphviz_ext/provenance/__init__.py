"""What the stages of a run have to do with each other: links between their nodes, fates, and diffs."""

from .diff import Diff
from .trail import Trail

__all__ = ["Diff", "Trail"]
