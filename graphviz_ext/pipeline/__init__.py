"""Steps turn one stage's program into the next. A run holds the stages of one call, computed on demand."""

from .devices import Device
from .diff import Diff
from .pipeline import Event, Pipeline
from .program import Origins, Program, Stored
from .run import Progress, Run
from .stage import Stage
from .standard import explore, optimizing_pipeline, run_of, standard_pipeline
from .trail import Trail

__all__ = [
    "Device",
    "Diff",
    "Event",
    "Origins",
    "Pipeline",
    "Program",
    "Progress",
    "Run",
    "Stage",
    "Stored",
    "Trail",
    "explore",
    "optimizing_pipeline",
    "run_of",
    "standard_pipeline",
]
