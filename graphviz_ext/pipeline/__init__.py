"""Steps turn one stage's program into the next. A run holds the stages of one call, computed on demand."""

from .base_run import BaseRun, Progress
from .devices import Device
from .kinds import Kind
from .pipeline import BasePipeline, Event
from .program import Origins, Program, Stored
from .stage import Stage

__all__ = [
    "BasePipeline",
    "BaseRun",
    "Device",
    "Event",
    "Kind",
    "Origins",
    "Program",
    "Progress",
    "Stage",
    "Stored",
]
