"""What all reports share: they print plainly, display over the graph, and reach the other stages."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ..model import Error, Graph, Overlay
from ..pipeline.parts import Part
from .carry import carry
from .plain import overlay_text

if TYPE_CHECKING:
    from ..pipeline.run import Run


def traced_graph(run: Run, analysis: str) -> Graph:
    """The graph of the run's jaxpr, or an error that says why the analysis cannot have it."""
    if "trace" not in run:
        raise Error(f"{analysis} needs a jaxpr, as gx.explore(f, x) traces, and {run.name} has none")
    if error := run["trace"].error:
        raise error
    return run["trace"].graph


class Report(Part):
    """The result of an analysis. A subclass sets ``name``, adds its figures and writes ``_draw``.

    The run keeps its latest report of each name, for the explorer and for saved and exported files.
    """

    #: The overlay's name in the catalog.
    name: str

    def __init__(self, run: Run, stage: str) -> None:
        self.run = run
        #: The name of the stage whose nodes the report speaks of.
        self.stage = stage
        run.keep_report(self.name, self)

    def overlay(self, stage: str | None = None) -> Overlay:
        """The report as an overlay on its own stage, or carried to another through provenance."""
        if stage is None or stage == self.stage:
            return self._overlay
        return carry(self._overlay, self.run, self.stage, stage)

    def _draw(self) -> Overlay:
        """The overlay on the report's own stage. Its summary and blocks are also what ``repr`` prints."""
        raise NotImplementedError

    @cached_property
    def _overlay(self) -> Overlay:
        overlay, device = self._draw(), self.run.device
        if device is None or isinstance(self, FixedReport):
            return overlay
        note = (
            f"This is for the {device.name}, without the card: nothing was autotuned, so a real one's kernels "
            "and workspace can differ."
        )
        return replace(overlay, summary=f"{overlay.summary} {note}")

    def __repr__(self) -> str:
        return overlay_text(self._overlay)

    def _ipython_display_(self) -> None:
        from ..render.display import display

        display(self.run, stage=self.stage, overlay=self._overlay)


class FixedReport(Report):
    """A report that is only its overlay: one read from a file, or one that has nothing more to say."""

    def __init__(self, run: Run, stage: str, overlay: Overlay) -> None:
        self.name = overlay.name
        self._fixed = overlay
        super().__init__(run, stage)

    def _draw(self) -> Overlay:
        return self._fixed
