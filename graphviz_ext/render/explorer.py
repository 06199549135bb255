"""The explorer widget. Its traits are the state of the viewer's source; see ``js/src/source.ts``.

Setting a trait in Python does its work at once. What the browser asks for is an errand, done in a thread.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import anywidget
import ipywidgets
import traitlets

from ..model import Error, Node, Overlay
from ..pipeline import Stage
from ..pipeline.run import Progress
from ..view import View
from . import packets
from .bundle import bundle_version, shared_bundle
from .errands import IDLE, Errands
from .following import follow
from .schema import Status, Wish
from .static import read_static
from .subject import Sight, Subject, groups_around


class Explorer(anywidget.AnyWidget):
    """Shows a run, stage, diff, graph or view. The four public traits are live both ways."""

    #: The key of the stage on screen. It takes an index or a ``Stage`` too.
    stage = traitlets.Any().tag(sync=True)
    #: The ids of the selected graph nodes. It takes nodes too, also of other stages.
    selection = traitlets.Any([]).tag(sync=True)
    #: The paths of the open groups.
    expanded = traitlets.Any([]).tag(sync=True)
    #: The name of the overlay, or ``None``. It takes a report or an ``Overlay`` too.
    overlay = traitlets.Any(None, allow_none=True).tag(sync=True)

    _esm = traitlets.Unicode().tag(sync=True)
    _bundle = traitlets.Any().tag(sync=True, **ipywidgets.widget_serialization)
    _version = traitlets.Unicode().tag(sync=True)
    _still = traitlets.Unicode().tag(sync=True)
    _outline = traitlets.Any().tag(sync=True)
    _status = traitlets.Any(IDLE).tag(sync=True)
    _notes = traitlets.Any({}).tag(sync=True)
    _graph = traitlets.Bytes().tag(sync=True)
    _tree = traitlets.Bytes().tag(sync=True)
    _layer = traitlets.Bytes().tag(sync=True)
    _listing = traitlets.Bytes().tag(sync=True)

    def __init__(self, thing: object, stage: str | int | Stage | None = None, **options: Any) -> None:
        self._errands = Errands(self._report)
        self._own: dict[str, Any] = {}
        self._subject: Subject | None = None
        self._pending = Subject(thing, stage, **options)
        super().__init__(
            _esm=read_static("widget.js").decode(), _bundle=shared_bundle(), _version=bundle_version()
        )
        self.on_msg(self._received)

    def open(self) -> None:
        """Ipywidgets calls this while constructing. The first picture goes along in its one message."""
        if subject := vars(self).pop("_pending", None):
            self._show(subject, subject.start)
        super().open()

    @property
    def view(self) -> View:
        """What is on screen."""
        self._live_subject()
        return self._sight.view.with_expanded(self.expanded)

    def push(self, thing: object, stage: str | int | Stage | None = None, **options: Any) -> None:
        """Show another graph, stage or run in place. View options stay as they are, unless given."""
        kept = {} if isinstance(thing, View) else dict(self._live_subject().options)
        if not isinstance(kept.get("expand"), int) and kept.get("expand") != "all":
            kept.pop("expand", None)  # Paths are those of the old graph.
        subject = Subject(thing, stage, **{**kept, **options})
        self._show(subject, {**subject.start, "text": self._wish["text"]})

    def close(self) -> None:
        """Remove the explorer from the page, and let go of the run."""
        if getattr(self, "comm", None) is not None:
            self.layout.close()
        super().close()
        self._errands.give_up()
        self._subject = None
        for name in ("_sight", "_shown_overlay"):
            vars(self).pop(name, None)
        self._graph = self._tree = self._layer = self._listing = b""

    def __repr__(self) -> str:
        if self._subject is None:
            return "<Explorer, closed>"
        return f"<Explorer of {self._subject.run.name} at {self.stage}: {len(self.view.nodes)} boxes>"

    def _ipython_display_(self) -> None:
        from .display import display

        display(self)

    def _live_subject(self) -> Subject:
        if self._subject is None:
            raise Error("this explorer has been closed")
        return self._subject

    def _show(self, subject: Subject, wish: Wish, progress: Progress | None = None) -> None:
        """Work out all that a wish needs, and then change the traits in one message."""
        if progress is None:
            self._errands.give_up()
        if wish["passes"]:
            subject.run.load_passes(progress)
        sight = subject.sight(wish, progress)
        overlay = subject.overlay(wish, sight, progress)
        outline = subject.outline(wish, sight)
        fresh = subject is not self._subject
        new_overlay = fresh or overlay is not self._shown_overlay
        selection = [] if fresh else self.selection
        if not fresh and sight.view.graph is not self._sight.view.graph:
            selection, outline["fate"] = follow(self._chosen, sight)
        elif not fresh:
            outline["fate"] = self._outline["fate"]
        focused = overlay and new_overlay and (not selection or wish["overlay"] != self._wish["overlay"])
        focus = list(overlay.focus) if overlay and focused else []
        if focus:
            outline["fate"] = ""
        state = {
            "stage": wish["stage"],
            "overlay": wish["overlay"] or None,
            "selection": focus or selection,
            "expanded": sorted(self._carry_expanded(sight, subject) | groups_around(sight.view, focus)),
            "_outline": outline,
            "_notes": _notes(overlay, focus or selection),
            "_graph": sight.graph_packet,
            "_tree": sight.tree_packet,
            "_layer": packets.seal(packets.layer_packet(overlay)) if overlay else b"",
            "_listing": sight.listing_packet if wish["text"] else b"",
            "_status": IDLE,
        }
        with self._errands.lock, self.hold_sync():
            if progress is not None:
                progress("Drawing", None)  # Raises if the user has moved on.
            self._subject, self._wish, self._sight, self._shown_overlay = subject, wish, sight, overlay
            if fresh or focus:
                #: The nodes that the user selected, in whichever stage. Every stage's selection follows from them.
                self._chosen: list[str] = focus
            self._set_own(state)

    def _set_own(self, state: dict[str, Any]) -> None:
        """Set traits without taking that for the user's wish. Observers hear of it when all are set."""
        self._own = state
        with self.hold_trait_notifications():
            for name, value in state.items():
                setattr(self, name, value)

    def _is_own(self, name: str, value: object) -> bool:
        return name in self._own and self._own[name] is value

    def _carry_expanded(self, sight: Sight, subject: Subject) -> set[str]:
        """The new view's own open groups, with those that the user opened or closed in the old one."""
        if self._subject is None or subject.options.get("expand") is not self._subject.options.get("expand"):
            return set(sight.view.expanded)
        if sight is self._sight:
            return set(self.expanded)
        was, now = self._sight.view.expanded, set(self.expanded)
        return set(sight.view.expanded - (was - now)) | (now - was).intersection(sight.view.groups)

    @traitlets.validate("stage", "overlay", "selection", "expanded")
    def _normalise(self, proposal: Any) -> Any:
        name, value = proposal["trait"].name, proposal["value"]
        if self._is_own(name, value):
            return value
        subject = self._live_subject()
        if name == "stage":
            if isinstance(value, Stage) and value.run is not subject.run:
                raise Error(f"{value!r} is a stage of another run; show it with push()")
            return subject.run.stage(value).key
        if name == "overlay":
            chosen = subject.name_overlay(value, self._sight.stage.key)
            subject.overlay({**self._wish, "overlay": chosen}, self._sight)
            return chosen or None
        items = [value] if isinstance(value, str | Node) else () if value is None else value
        if not isinstance(items, Iterable):
            raise Error(f"{name} must be a list, not {value!r}")
        ids = list(dict.fromkeys(getattr(item, "id", item) for item in items))
        return self._as_shown(ids) if name == "selection" else self._as_groups(ids)

    def _as_shown(self, ids: list[str]) -> list[str]:
        graph = self._sight.view.graph
        away = self._live_subject().run.follow_all(
            [str(id) for id in ids if id not in graph], self._sight.stage
        )
        return list(dict.fromkeys(here for id in ids for here in (away[id].ids if id in away else (id,))))

    def _as_groups(self, paths: list[str]) -> list[str]:
        if unknown := set(paths).difference(self._sight.view.groups):
            raise Error(f"there is no group {unknown.pop()!r}; `explorer.view.groups` lists them")
        return paths

    @traitlets.observe("stage", "overlay")
    def _wished(self, change: Any) -> None:
        if self._subject is not None and (change["new"] or "") != self._wish.get(change["name"]):
            passes = self._wish["passes"] or self._subject.run[self.stage].is_pass
            wish = {
                **self._wish,
                "stage": self.stage,
                "overlay": self.overlay or "",
                "against": "",
                "passes": passes,
            }
            self._show(self._subject, wish)  # type: ignore[arg-type]

    @traitlets.observe("selection")
    def _selected(self, change: Any) -> None:
        if not self._is_own("selection", change["new"]):
            with self._errands.lock, self.hold_sync():
                self._chosen = change["new"]
                self._outline = {**self._outline, "fate": ""}
                self._notes = _notes(self._shown_overlay, change["new"])

    def _received(self, _: object, message: dict[str, Any], buffers: object) -> None:
        if message["type"] == "bundle":
            self.send({}, [read_static("viewer.js.gz")])
        elif message["type"] == "prepare":
            self._errands.in_spare_time(self._live_subject().preparations(self._wish))
        elif message["type"] == "stop":
            self._errands.give_up()
            self._status = IDLE
        elif message["type"] == "ask":
            # While keys are pressed quickly, these may be of a view that is gone.
            with suppress(Error):
                self.selection, self.expanded = message["selection"], message["expanded"]
            self._errands.start(partial(self._grant, message["wish"]))

    def _grant(self, wish: Wish, progress: Progress) -> None:
        subject = self._live_subject()
        if wish["module"] != self._wish["module"]:
            subject = Subject(subject.run.open(wish["module"]), **subject.options)  # type: ignore[attr-defined]
            wish = subject.start
        self._show(subject, subject.reachable(wish, progress), progress)

    def _report(self, status: Status) -> None:
        self._status = status


def _notes(overlay: Overlay | None, selection: list[str]) -> dict[str, Any]:
    """The panel describes the first of the selected nodes."""
    return {id: packets.plain(overlay.notes[id]) for id in selection[:1] if overlay and id in overlay.notes}
