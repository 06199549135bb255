"""What a step did to the program, as its stage shows it by default."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from ..model import Graph, Overlay, Row, Table
from ..pipeline import Kind, Stage
from .diff import REORDERED, Diff


def has_changed(stage: Stage) -> bool:
    before = stage.previous
    if before is None or stage.value is None or before.value is None:
        return before is None or (before.text != stage.text and bool(Diff(before, stage)))
    if type(before.value) is not type(stage.value):
        return True
    return before.value is not stage.value and bool(Diff(before, stage))


def changes_overlay(stage: Stage) -> Overlay | None:
    before = stage.previous
    if before is not None and stage.is_pass and not stage.changed:
        return Overlay("diff", f"{stage.name} changed nothing.")
    # A pass that changed nothing has the program of the one before it, which is more likely to be read already.
    while before is not None and before.is_pass and before.program.changed is False and before.previous:
        before = before.previous
    if before is None or before.error is not None or not before.graph.nodes:
        return None
    if before.graph.dialect == stage.graph.dialect and stage.kind is not Kind.COMPILED:
        diff = Diff(before, stage)
        what = diff.summary if diff or not stage.is_pass else REORDERED
        return replace(diff.overlay_after(), summary=f"{stage.name}: {what}.")
    return _translation(before, stage)


def _translation(before: Stage, stage: Stage) -> Overlay:
    """Where nearly everything is written anew, marks would say nothing; counts and losses do."""
    old, new = _operations(before.graph), _operations(stage.graph)
    summary = f"From {before.name} to {stage.name}: {old.total():,} operations became {new.total():,}"
    if new["fusion"]:
        summary += f" with {new['fusion']:,} fusion{'s' * (new['fusion'] > 1)}"
    blocks = []
    if stage.origins is not None:
        ops = [node for node in before.graph.nodes if node.kind == "op" and not node.calls]
        followed = stage.run.follow_all([node.id for node in ops], stage)
        if lost := Counter((node.op, str(node.source or "")) for node in ops if not followed[node.id].ids):
            summary += f"; {lost.total():,} went"
            rows = tuple(Row((op, count, source)) for (op, source), count in lost.most_common(200))
            blocks.append(Table("Gone", ("operation", "count", "source"), rows))
    if before.graph.dialect == stage.graph.dialect:
        rows = tuple(Row((op, old[op], new[op])) for op, _ in (old + new).most_common() if old[op] != new[op])
        blocks.append(Table("Operations", ("operation", before.name, stage.name), rows))
    return Overlay("diff", summary + ".", blocks=tuple(block for block in blocks if block.rows))


def _operations(graph: Graph) -> Counter[str]:
    return Counter(node.op for node in graph.nodes if node.kind == "op")
