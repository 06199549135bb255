"""A state, and the snapshot that it comes to. The notebook and an exported page both show these."""

from .schema import State
from .session import Session
from .snapshot import Snapshot, snapshot

__all__ = ["Session", "Snapshot", "State", "snapshot"]
