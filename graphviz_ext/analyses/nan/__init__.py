"""``run.find_nan()``: the NaN or inf that really reaches a result."""

from __future__ import annotations

import warnings

import numpy as np

from ...model import GraphWarning, Overlay, Text
from ...pipeline import BaseRun, Progress
from ..evaluate.execution import STAGE, Execution, execution_of
from ..report import Report
from .compiled import NotCompared, compiled_results, why_bad, why_finite
from .elements import first_bad, floats_of
from .report import CompiledOnlyReport, NanReport, number
from .search import Birth, find_birth


def find_nan(
    run: BaseRun, progress: Progress | None = None, compiled: bool | None = None
) -> NanReport | None:
    """Where the NaN or inf that reaches a result was born; ``None`` if every result is finite.

    ``compiled`` says whether to run the compiled program too, and compare. By default that is done if the
    program is small or has been compiled already.
    """
    execution = execution_of(run, "find_nan")
    with execution.machine("Searching for NaN", progress) as machine:
        birth = find_birth(machine, execution.program, execution.args)
    try:
        return _compared(run, execution, birth, compiled)
    except NotCompared as reason:
        note = f"The compiled program was not compared: {reason}."
        if birth:
            return NanReport(run, birth, None, note, execution.stopped)
        if execution.stopped:
            warnings.warn(f"No result is NaN or inf.{execution.stopped}", GraphWarning, stacklevel=2)
        return _nothing_found(run, note + execution.stopped)


def _compared(
    run: BaseRun, execution: Execution, birth: Birth | None, compiled: bool | None
) -> NanReport | None:
    graph = execution.graph
    results = dict(zip(graph.entry.outputs, map(floats_of, compiled_results(run, execution, compiled))))
    if birth is None:
        for id, array in results.items():
            if array is not None and (index := first_bad(array)) is not None:
                return CompiledOnlyReport(run, graph[id], array[index], why_bad())
        return _nothing_found(run, "So are those of the compiled program.")
    if birth.result.step.id not in results:
        raise NotCompared("the bad element is in a ref")
    value = results[birth.result.step.id][birth.result.index]
    if not np.isfinite(value):
        return NanReport(run, birth, False, f"The compiled program gives {number(value)} there too.")
    culprits = [graph[seen.step.id] for seen in (birth.sighting, birth.lead.became_nan) if seen]
    return NanReport(run, birth, True, f"Compiled, it is {number(value)}. {why_finite(run, culprits)}")


def _nothing_found(run: BaseRun, note: str) -> NanReport | None:
    """The explorer still has an overlay to show."""
    summary = "Evaluated step by step, all results are finite."
    Report(run, STAGE, Overlay(NanReport.name, summary, "measured", blocks=(Text(note),)))
    return None
