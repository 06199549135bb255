"""What an explorer or an export is about: a run, how to view it, and what each wish comes to."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

from ..analyses import catalog
from ..analyses.carry import carry
from ..analyses.report import Report
from ..files.run import FileRun
from ..model import Block, Error, Graph, GraphWarning, Overlay
from ..pipeline import Diff, Run, Stage, run_of
from ..pipeline.error_text import error_text
from ..pipeline.run import Progress
from ..view import Options, View
from . import packets
from .schema import Offer, Outline, StageInfo, Wish
from .sources import file_reader

#: How the strip names the first side of a diff between two runs.
OTHER_RUN = "the other run"
_KEPT_PASSES = 4
_LONGEST_ERROR = 4000
#: Beside a stage with more nodes, reading the others just to count theirs would keep the user waiting.
_QUICKLY_READ = 2000


@dataclass(eq=False)
class Sight:
    """One stage, or one diff, as a view. Its packets are made when first sent."""

    stage: Stage
    view: View
    diff: Diff | None = None

    @property
    def nodes_are_slow(self) -> bool:
        """Whether the picture had better not wait for ``graph_packet``."""
        return len(self.view.graph.nodes) > _QUICKLY_READ and "graph_packet" not in vars(self)

    @cached_property
    def graph_packet(self) -> bytes:
        return packets.seal(packets.graph_packet(self.view.graph, file_reader(self.stage.run)))

    @cached_property
    def tree_packet(self) -> bytes:
        return packets.seal(packets.tree_packet(self.view))

    @cached_property
    def listing_packet(self) -> bytes:
        return packets.seal(packets.listing_packet(self.view.graph, self.stage.text, self.stage.lines))


class Subject:
    def __init__(self, thing: object, stage: str | int | Stage | None = None, **options: Any) -> None:
        view = thing if isinstance(thing, View) and not options else None
        diff = thing if isinstance(thing, Diff) else None
        self.run, own_stage, own_options = _unwrap(thing)
        stage, options = own_stage if stage is None else stage, {**own_options, **options}
        overlay = options.pop("overlay", None)
        self.options = options
        self.has_rules = bool(Options.of(**options).rules)
        self._sights: dict[tuple[str, str, bool], Sight] = {}
        self._given: dict[str, tuple[str, Overlay]] = {}
        self._diff = diff
        self._viewing = threading.Lock()

        first = self._reach(self.run.current if stage is None else stage)
        against = "" if diff is None else diff.before.key if diff.before.run is self.run else OTHER_RUN
        name = self.name_overlay(overlay, first.key)
        module = self.run.module if isinstance(self.run, FileRun) else ""
        #: What is shown first.
        self.start = Wish(
            module=module,
            stage=first.key,
            overlay=name,
            against=against,
            raw=False,
            text=False,
            passes=first.is_pass,
        )
        if view is not None:
            self._sights[first.key, "", False] = Sight(first, view)

    def of_module(self, name: str) -> Subject:
        """The same for another program of the file or folder that the run was loaded from."""
        assert isinstance(self.run, FileRun)
        return Subject(self.run.open(name), **self.options)

    def name_overlay(self, overlay: object, stage: str) -> str:
        """The name to wish for an overlay by. An ``Overlay`` is taken to be about the given stage."""
        if isinstance(overlay, Report):
            return self.name_overlay(overlay.overlay(), overlay.stage)
        if isinstance(overlay, Overlay):
            self._given[overlay.name or "overlay"] = stage, overlay
            return overlay.name or "overlay"
        names = [offer["name"] for offer in self.offers()]
        if overlay and overlay not in names:
            raise Error(f"there is no overlay {overlay!r} here; there are: {', '.join(names) or 'none'}")
        return str(overlay or "")

    def reachable(self, wish: Wish, progress: Progress | None = None) -> Wish:
        """The wish, with its stages computed. What lies behind a failure cannot be shown, so the failure is."""
        stage = self._reach(wish["stage"], progress)
        if wish["passes"] and (last := self._reach(self.run.stages[-1], progress)).error is not None:
            stage = last
        elif stage.key == wish["stage"]:
            return wish
        return {**wish, "stage": stage.key, "against": "", "passes": False}

    def sight(self, wish: Wish, progress: Progress | None = None) -> Sight:
        key = wish["stage"], wish["against"], wish["raw"]
        if known := self._sights.get(key):
            return known
        stage = self.run.stage(wish["stage"], progress)
        diff = self._compare(wish["against"], stage, progress) if wish["against"] else None
        with self._viewing:
            if progress:
                progress(f"Drawing {stage.name}", None)
            if key not in self._sights:
                options = {**self.options, "rules": ()} if wish["raw"] else self.options
                view = self._view(stage.graph if diff is None else diff.graph, options)
                self._sights[key] = Sight(stage, view, diff)
            passing = [key for key, sight in self._sights.items() if sight.stage.is_pass or key[1]]
            for old in passing[:-_KEPT_PASSES]:
                if old != key:
                    del self._sights[old]
            return self._sights[key]

    def preparations(self, wish: Wish, ready: Callable[[Sight], None]) -> list[Callable[[], object]]:
        """Jobs that make going to each stage quick, of those that are computed already."""

        def draw(name: str) -> None:
            ready(self.sight({**wish, "stage": name, "against": ""}))

        def link(name: str) -> object:
            return self.run[name].overlay, self.run[name].origins

        return [partial(job, name) for job in (draw, link) for name in reversed(self.computed_stages())]

    def computed_stages(self) -> list[str]:
        return [name for name in self.run.stages if self.run.peek(name)]

    def overlay(self, wish: Wish, sight: Sight, progress: Progress | None = None) -> Overlay | None:
        name, key = wish["overlay"], sight.stage.key
        if sight.diff is not None:
            return sight.diff.overlay
        if name in self._given:
            home, overlay = self._given[name]
            return overlay if home == key else carry(overlay, self.run, home, key)
        if name and sight.stage.error is None:
            return catalog.overlay_for(self.run, name, key, progress)
        return sight.stage.overlay

    def stand_in(self, wish: Wish, sight: Sight) -> Overlay | None:
        """What to show until the overlay is ready, if that is a translation's summary which takes long.

        It marks nothing in the picture, and needs the stage before to be read.
        """
        stage = sight.stage
        unasked = not (wish["overlay"] or sight.diff is not None or stage.error)
        slow = len(sight.view.graph.nodes) > _QUICKLY_READ and "overlay" not in vars(stage)
        if unasked and slow and stage.key in ("lower", "hlo", "compile") and stage.previous is not None:
            return Overlay("diff", f"From {stage.previous.name} to {stage.name}: comparing …")
        return None

    def computed_overlays(self) -> list[str]:
        return [
            name
            for name in {**self._given, **self.run.reports}
            if name != "findings" or self.start["overlay"] == name
        ]

    def offers(self) -> list[Offer]:
        offers = {
            name: Offer(name=name, title=name.capitalize(), runs_program=False)
            for name in (*self._given, *self.run.reports)
        }
        for entry in catalog.available(self.run):
            runs = entry.runs_program and entry.name not in offers
            offers[entry.name] = Offer(name=entry.name, title=entry.title, runs_program=runs)
        return list(offers.values())

    def strip(self, sight: Sight, hurried: bool) -> list[StageInfo]:
        """A ``hurried`` one may lack the sizes of the stages that have not been read."""
        read = not hurried or len(sight.view.graph.nodes) <= _QUICKLY_READ
        stages = [_stage_info(name, self.run.peek(name), read) for name in self.run.stages]
        if self.run.device is not None:
            stages[-1]["name"] += f" for {self.run.device.name}"
        return stages

    def outline(self, wish: Wish, sight: Sight, hurried: bool = False) -> Outline:
        run = self.run
        can = {
            "raw": self.has_rules,
            "text": sight.view.graph.dialect != "networkx",
            "passes": "compile" in run and len(run) > 1,
            "diff": len(run) > 1 or bool(wish["against"]),
        }
        return {
            "shown": wish,
            "modules": list(run.modules) if isinstance(run, FileRun) else [],
            "stages": self.strip(sight, hurried),
            "passes": [_stage_info(p.key, p, p is sight.stage) for p in run.passes] if wish["passes"] else [],
            "overlays": self.offers(),
            "can": [name for name, able in can.items() if able],  # type: ignore[misc]
            "error": describe_error(sight.stage.error),
            "findings": packets.plain(self.findings(sight.stage)),
            "fate": "",
        }

    def _reach(self, key: str | int | Stage, progress: Progress | None = None) -> Stage:
        """The stage, or the one before it that failed."""
        try:
            return self.run.stage(key, progress)
        except Exception as error:
            for name in self.run.stages:
                if (stage := self.run.peek(name)) and stage.error is error:
                    return stage
            raise

    def _view(self, graph: Graph, options: dict[str, Any]) -> View:
        """Paths of groups to open are those of the first stage shown; another stage may not have them."""
        if not self._sights or not isinstance(Options.of(**options).expand, tuple):
            return graph.view(**options)
        view = graph.view(**{**options, "expand": "auto"})
        first = next(iter(self._sights.values())).view
        return view.with_expanded(first.expanded.intersection(view.groups) or view.expanded)

    def _compare(self, against: str, stage: Stage, progress: Progress | None) -> Diff:
        if self._diff is not None and against == self.start["against"]:
            if self._diff.after is stage:
                return self._diff
            other = self._diff.before.run
            alike = against == OTHER_RUN and stage.key in other
            return Diff(other.stage(stage.key, progress) if alike else self._diff.before, stage)
        return Diff(self.run.stage(against, progress), stage)

    def findings(self, stage: Stage) -> tuple[Block, ...]:
        if stage.key != "trace" or stage.error or not any(o["name"] == "findings" for o in self.offers()):
            return ()
        try:
            overlay = catalog.overlay_for(self.run, "findings", stage.key)
        except Exception as error:
            warnings.warn(f"the findings are left out: {describe_error(error)}", GraphWarning, stacklevel=2)
            return ()
        return overlay.blocks if overlay.marks or overlay.focus else ()


def _unwrap(thing: object) -> tuple[Run, Stage | str | None, dict[str, Any]]:
    """The run behind anything that can be shown, and the stage and view options that it brings."""
    match thing:
        case Run():
            return thing, None, {}
        case Stage():
            return thing.run, thing, {}
        case Diff():
            return thing.after.run, thing.after, {}
        case Report():
            return thing.run, thing.stage, {"overlay": thing}
        case View():
            return (
                run_of(thing.graph),
                None,
                {f.name: getattr(thing.options, f.name) for f in fields(Options)},
            )
    return run_of(thing), None, {}


def _stage_info(key: str, stage: Stage | None, read: bool) -> StageInfo:
    if stage is None:
        return StageInfo(key=key, name=key, computed=False, nodes=None, seconds=None, changed=None, error="")
    return StageInfo(
        key=key,
        name=stage.name,
        computed=True,
        nodes=len(stage.graph.nodes) if read and stage._size is None else stage._size,
        seconds=stage.seconds,
        changed=None if stage.error else stage.changed,
        error=describe_error(stage.error),
    )


def describe_error(error: BaseException | None) -> str:
    if error is None:
        return ""
    text = error_text(error, with_type=not isinstance(error, Error))
    return text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR]} …"
