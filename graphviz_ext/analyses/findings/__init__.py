"""``run.findings()``: things that are nearly always mistakes. It reads the jaxpr's graph, and compiles nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from ...dialects.python import shapes_read
from ...model import Overlay, Row, Table, Text
from ...pipeline import BaseRun, Kind
from ..plain import count, place
from ..report import Report, traced_graph
from ..unknown import none_or_unknown
from .checks import Finding, captured_constants, promotions, unused_arguments, unused_donations, wide_joins
from .loops import unrolled_loops

#: A new finding is one more function from the graph to a sequence of ``Finding``.
CHECKS = (captured_constants, unrolled_loops, promotions, wide_joins)


def findings(run: BaseRun) -> Findings:
    if Kind.TRACED in run and run[Kind.TRACED].error is not None:
        return Findings(run, [], "The trace failed, so nothing was checked.")
    graph = traced_graph(run, "findings")
    found = [finding for check in CHECKS for finding in check(graph)]
    found += unused_arguments(graph, shapes_read(run.call.function) if run.call else ())
    found += unused_donations(graph, run.call.donated if run.call else ())
    return Findings(
        run, found, f"{count(len(found), 'finding')}." if found else none_or_unknown("findings", graph)
    )


class Findings(Report, Sequence[Finding]):
    name = "findings"

    def __init__(self, run: BaseRun, found: Sequence[Finding], summary: str) -> None:
        self._found, self._summary = tuple(found), summary
        super().__init__(run, Kind.TRACED)

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Finding]: ...
    def __getitem__(self, index: int | slice) -> Finding | Sequence[Finding]:
        return self._found[index]

    def __len__(self) -> int:
        return len(self._found)

    def __repr__(self) -> str:
        return "\n".join([self._summary, *(f"- {finding}" for finding in self)])

    def figures(self) -> dict[str, Any]:
        listed = [
            {
                **each._asdict(),
                "nodes": [node.id for node in each.nodes],
                "source": each.source and str(each.source),
            }
            for each in self
        ]
        return {"findings": listed}

    def draw(self) -> Overlay:
        rows = tuple(Row((f.message, place(f.source)), tuple(node.id for node in f.nodes)) for f in self)
        notes = {node.id: (Text(finding.message),) for finding in self for node in finding.nodes}
        return Overlay(
            self.name,
            self._summary,
            marks=dict.fromkeys(notes, "warning"),
            notes=notes,
            blocks=(Table("Findings", ("finding", "line"), rows),) if rows else (),
        )
