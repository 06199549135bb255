"""``run.memory()``: the peak of live bytes, the buffers that make it up, and how it relates to XLA's totals."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ...dialects.hlo import read_header
from ...model import Chart, Error, Facts, Frame, Graph, Node, Overlay, Row, Series, Table, Type
from ...model.overlay import Basis
from ...pipeline import BaseRun, Kind, Stage
from ...pipeline.parts import Kept
from ..plain import count, figure, place, where
from ..report import Report
from ..unknown import caveat
from . import listing as listings
from .estimate import estimate_schedule
from .lifetimes import Lifetime, Schedule

Role = Literal["argument", "result", "temporary", "saved for the backward pass", "constant"]
_MOST_POINTS = 600
_MOST_ROWS = 500
_SHARE_THAT_JAX_TAKES = 0.75


@dataclass(frozen=True)
class Buffer:
    bytes: int
    node: Node | None
    """The instruction that writes it, in the ``compile`` stage."""
    source: Frame | None
    type: Type
    role: Role

    @property
    def shape(self) -> tuple[int | str, ...] | None:
        return self.type.shape


def memory(run: BaseRun) -> Memory:
    """The memory of the compiled program on one device. Nothing is run, so abstract arguments do."""
    if Kind.COMPILED not in run:
        raise Error(
            f"memory needs XLA's schedule, which only the compiled program has; {run.name} has "
            f"{', '.join(run.stages)}. Open the dump's after_optimizations file, or its whole folder."
        )
    stage = run[Kind.COMPILED]
    if stage.error is not None:
        raise stage.error
    known = run.reports.get(Memory.name)
    return known if isinstance(known, Memory) else Memory(stage)


class Memory(Report):
    """The bytes of ``live_at_peak`` add up to ``peak_bytes``, as do those of ``by_role``."""

    name = "memory"

    def __init__(self, stage: Stage) -> None:
        #: XLA's listing of buffers, which is saved with the run.
        self.listing = listings.listing_of(stage)
        schedule = listings.read_schedule(self.listing, stage.graph)
        #: Whether the lifetimes are our estimate rather than XLA's own.
        self.estimated = schedule is None
        self._schedule = schedule = schedule or _estimate(stage)
        #: The live bytes at each step of the schedule.
        self.timeline = schedule.timeline()
        # Of equally high steps, the one with the most temporaries in a result's space says the most.
        busiest = list(zip(self.timeline, schedule.timeline(lent=True)))
        self._peak = busiest.index(max(busiest))
        self.peak_bytes = self.timeline[self._peak]
        buffers = (_buffer(*each, schedule, stage.graph) for each in schedule.live_at(self._peak))
        self.live_at_peak = tuple(sorted(buffers, key=lambda each: (-each.bytes, each.source is None)))
        sums = self._sum(lambda each: each.role)
        self.by_role = {role: sums[role] for role in get_args(Role)}
        #: What XLA sets aside for one call, where it is known: the figure that must fit on the device.
        self.reserved_bytes = None if self.estimated else listings.reserved_bytes(self.listing)
        device = stage.run.device
        #: Whether it fits the card that the run is for; ``None`` where the run is not from ``for_device``.
        self.fits = self._needed <= device.memory if device and device.memory else None
        self._statistics = stage.value.memory_analysis() if hasattr(stage.value, "memory_analysis") else None
        super().__init__(stage.run, stage.name)

    def compare(self, other: Memory | BaseRun) -> Comparison:
        """How the peak of another run differs from this one."""
        return Comparison(self, other if isinstance(other, Memory) else memory(other))

    @property
    def _needed(self) -> int:
        return self.reserved_bytes or self.peak_bytes

    def _verdict(self) -> str:
        device = self.run.device
        if device is None or device.memory is None:
            return ""
        needed, has = figure(self._needed, "bytes"), figure(device.memory, "bytes")
        text = (
            f"It {'fits' if self.fits else 'does not fit'} the {device.name}: it needs {needed} of its {has}"
        )
        if self.fits and self._needed > _SHARE_THAT_JAX_TAKES * device.memory:
            share = f"{_SHARE_THAT_JAX_TAKES:.0%}"
            text += f", more than the {share} that JAX takes unless XLA_PYTHON_CLIENT_MEM_FRACTION is raised"
        return f"{text}. "

    def _sum(self, key: Callable[[Buffer], str]) -> Counter[str]:
        sums: Counter[str] = Counter()
        for buffer in self.live_at_peak:
            sums[key(buffer)] += buffer.bytes
        return sums

    def figures(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("peak_bytes", "estimated", "by_role", "reserved_bytes", "fits")
        }

    def draw(self) -> Overlay:
        heat = self._sum(lambda buffer: buffer.node.id if buffer.node else "")
        heat.pop("", None)
        at = self._schedule.steps[self._peak]
        basis = "our estimate from XLA's schedule" if self.estimated else "by XLA's own buffer assignment"
        summary = (
            f"{self._verdict()}{figure(self.peak_bytes, 'bytes')} are live on one device at the peak, in "
            f"{count(len(self.live_at_peak), 'buffer')}, {basis}."
        )
        if self.estimated:
            summary += caveat(self.run[self.stage].graph)
        if at:
            summary += (
                f" The peak is at {at.name}, {at.source}." if at.source else f" The peak is at {at.name}."
            )
        return Overlay(
            self.name,
            summary,
            "estimate" if self.estimated else "xla",
            heat=dict(heat),
            unit="bytes",
            blocks=(self._parts(), self._chart(), self._table(), *self._other_totals()),
        )

    def _parts(self) -> Facts:
        parts = [(role, size) for role, size in self.by_role.items() if size]
        parts.append(("= live at the peak", self.peak_bytes))
        if self.reserved_bytes is not None:
            parts.append(("+ set aside but idle at the peak", self.reserved_bytes - self.peak_bytes))
            parts.append(("= XLA's total of allocations", self.reserved_bytes))
        return Facts("How it adds up", tuple((name, _exactly(size)) for name, size in parts))

    def _other_totals(self) -> Iterator[Facts]:
        totals = {
            f"memory_analysis().{kind}_in_bytes": getattr(self._statistics, f"{kind}_in_bytes", None)
            for kind in ("argument_size", "output_size", "alias_size", "temp_size", "peak_memory")
        }
        totals["the moment that the live-range dump picks"] = listings.own_peak(self.listing)
        if items := tuple((name, _exactly(size)) for name, size in totals.items() if size is not None):
            yield Facts("XLA's other figures, not shown above", items)

    def _table(self) -> Table:
        rows = [
            Row((each.bytes, str(each.type)[:60], each.role, _name(each), where(each.node)), _ids(each.node))
            for each in self.live_at_peak[:_MOST_ROWS]
        ]
        if rest := self.live_at_peak[_MOST_ROWS:]:
            rows.append(Row((sum(each.bytes for each in rest), "", "", f"{len(rest):,} smaller ones", "")))
        columns = ("Bytes", "Shape", "Role", "Buffer", "Source")
        return Table("Live at the peak", columns, tuple(rows), ("bytes", "", "", "", ""))

    def _chart(self) -> Chart:
        """A long schedule shows the highest step of each stretch, so the peak is among them."""
        timeline, steps = self.timeline, self._schedule.steps
        width = math.ceil(len(timeline) / _MOST_POINTS)
        stretches = (range(k, min(k + width, len(timeline))) for k in range(0, len(timeline), width))
        shown = [max(stretch, key=timeline.__getitem__) for stretch in stretches]

        def series(style: Literal["area", "points"], at: list[int], label: str) -> Series:
            nodes = tuple("".join(_ids(steps[k])) for k in at)
            return Series(style, tuple(at), tuple(timeline[k] for k in at), label, nodes)

        both = series("area", shown, "live"), series("points", [self._peak], "peak")
        return Chart("Live bytes", both, "step of XLA's schedule", "live", "bytes")


class Comparison(Report):
    """The peaks of two runs side by side, by role and by source line. It displays on the second run."""

    name = "memory change"

    def __init__(self, before: Memory, after: Memory) -> None:
        self._before, self._after = Kept(before), Kept(after)
        self._other_run = None if before.run is after.run else before.run
        #: How much higher the second peak is; negative if it is lower.
        self.change_bytes = after.peak_bytes - before.peak_bytes
        super().__init__(after.run, after.stage)

    @property
    def before(self) -> Memory:
        return self._before.of(self.run if self._other_run is None else self._other_run)

    @property
    def after(self) -> Memory:
        return self._after.of(self.run)

    def draw(self) -> Overlay:
        peaks = " to ".join(figure(each.peak_bytes, "bytes") for each in (self.before, self.after))
        tables = (
            self._table("Role", lambda each: each.role),
            self._table("Source", lambda each: place(each.source)),
        )
        basis: Basis = "estimate" if self.before.estimated or self.after.estimated else "xla"
        summary = f"The peak goes from {peaks}" + (", by our estimate." if basis == "estimate" else ".")
        return Overlay(self.name, summary, basis, self.after.overlay().heat, "bytes", blocks=tables)

    def _table(self, title: str, key: Callable[[Buffer], str]) -> Table:
        before, after = self.before._sum(key), self.after._sum(key)
        rows = []
        for name in sorted(before | after, key=lambda name: -abs(after[name] - before[name])):
            nodes = (id for each in self.after.live_at_peak if key(each) == name for id in _ids(each.node))
            rows.append(Row((name, before[name], after[name], after[name] - before[name]), tuple(nodes)))
        return Table(
            f"By {title.lower()}",
            (title, "Before", "After", "Change"),
            tuple(rows),
            ("", "bytes", "bytes", "bytes"),
        )


def _estimate(stage: Stage) -> Schedule:
    text = stage.text
    if "ENTRY" not in text:
        raise Error(
            f"memory needs the whole text of the compiled program, and that of {stage.run.name} "
            "is cut short before its ENTRY computation, or was left out when the run was saved"
        )
    return estimate_schedule(stage.graph, read_header(text).attributes.get("input_output_alias", ""))


def _buffer(lifetime: Lifetime, size: int, schedule: Schedule, graph: Graph) -> Buffer:
    node = lifetime.node
    return Buffer(size, node, node.source if node else None, lifetime.type, _role(lifetime, schedule, graph))


def _role(lifetime: Lifetime, schedule: Schedule, graph: Graph) -> Role:
    node, reader = lifetime.node, schedule.steps[lifetime.last]
    if node and node.kind == "input" and node.region == graph.entry.id:
        return "argument"
    if lifetime.is_result:
        return "result"
    if node and node.kind == "constant":
        return "constant"
    made = [each.transforms for each in _with_insides(node, graph) if each.kind == "op"] if node else []
    forward = any("jvp" in each for each in made) and not any("transpose" in each for each in made)
    needed = reader and any("transpose" in each.transforms for each in _with_insides(reader, graph))
    return "saved for the backward pass" if forward and needed else "temporary"


def _with_insides(node: Node, graph: Graph) -> list[Node]:
    """The node, then what is fused into it, from the root up."""
    inside = graph.nodes_in(node.calls[0].region) if node.op == "fusion" and node.calls else ()
    return [node, *reversed(inside)]


def _name(buffer: Buffer) -> str | None:
    return buffer.node.name if buffer.node else None


def _ids(node: Node | None) -> tuple[str, ...]:
    return (node.id,) if node else ()


def _exactly(size: int) -> str:
    return figure(size, "bytes") + (f" ({size:,})" if size >= 1024 else "")
