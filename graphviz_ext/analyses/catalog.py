"""The overlays that the explorer offers. A new analysis is one more row of ``OVERLAYS``."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from ..model import Error, Overlay
from .report import Report

if TYPE_CHECKING:
    from ..pipeline.run import Progress, Run


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    stage: str
    """The stage that the analysis reads."""
    function: str
    """``module.function`` in this package, imported on first use. It takes the run and makes a report."""
    runs_program: bool = False
    """It executes the user's program, and so takes a ``progress`` argument too."""

    def applies(self, run: Run) -> bool:
        """Whether the overlay can be offered. Computes nothing."""
        if self.name in run.reports:
            return True
        if run.call is not None:
            return self.stage in run and not (self.runs_program and run.device)
        # A file cannot be run. Its one program may stand in for any stage but the jaxpr.
        return not self.runs_program and (self.stage in run or self.stage != "trace")

    def make(self, run: Run, progress: Progress | None = None) -> Report:
        """The run's latest report of this kind, computed now if there is none."""
        if self.name not in run.reports:
            module, _, function = self.function.rpartition(".")
            analysis = getattr(import_module(f".{module}", __package__), function)
            analysis(run, **({"progress": progress} if self.runs_program else {}))
        return run.reports[self.name]


OVERLAYS = (
    Entry("values", "Values", "trace", "values.values", runs_program=True),
    Entry("nan", "NaN and inf", "trace", "nan.find_nan", runs_program=True),
    Entry("cost", "Cost: FLOPs", "trace", "cost.cost"),
    Entry("findings", "Findings", "trace", "findings.findings"),
    Entry("profile", "Measured time", "compile", "profile.profile", runs_program=True),
    Entry("memory", "Memory at the peak", "compile", "memory.memory"),
    Entry("collectives", "Collectives", "compile", "collectives.collectives"),
    Entry("sharding", "Shardings", "lower", "sharding.sharding"),
)


def available(run: Run) -> list[Entry]:
    """The overlays that this run can have."""
    return [entry for entry in OVERLAYS if entry.applies(run)]


def computed(run: Run) -> list[Report]:
    """The reports that the run has already, to be saved or exported."""
    return list(run.reports.values())


def overlay_for(run: Run, name: str, stage: str | None = None, progress: Progress | None = None) -> Overlay:
    """The named overlay on a stage (by default the analysis's own), computed if the run does not have it."""
    if name in run.reports:
        return run.reports[name].overlay(stage)
    for entry in OVERLAYS:
        if entry.name == name:
            return entry.make(run, progress).overlay(stage)
    known = ", ".join(entry.name for entry in OVERLAYS)
    raise Error(f"there is no overlay named {name!r}; the overlays are {known}")
