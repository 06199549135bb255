"""The explorer widget. Its traits are the state of the viewer's source; see ``js/src/source.ts``.

Setting a trait in Python does its work at once. What the browser asks for is an errand, done in a thread.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import ipywidgets
import traitlets

from ..model import Error, Node
from ..pipeline import Stage
from ..pipeline.run import Progress
from ..view import View
from . import packets
from .bundle import shared_bundle
from .errands import IDLE, Errands, busy_with
from .polled import PolledWidget
from .schema import LARGE_STAGE, Wish
from .screen import Screen
from .spare_time import SpareTime
from .static import read_static
from .subject import Sight, Subject, describe_error


class Explorer(PolledWidget):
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
        """Given a ``Subject``, it stays blank until ``_send_picture`` and ``_send_nodes`` have been called."""
        bundle = shared_bundle()  # The page starts it while the view is built.
        self._errands = Errands(partial(setattr, self, "_status"))
        self._spare_time = SpareTime(self._errands.wait, self._catch_up)
        #: The stages that were computed when the page last had them got ready.
        self._prepared: list[str] = []
        self._sent_ahead: weakref.WeakSet[Sight] = weakref.WeakSet()
        self._screen = None if isinstance(thing, Subject) else Screen.first(Subject(thing, stage, **options))
        #: The values that were last put in the traits from here, and so need no checking.
        self._own = _state(self._screen) if self._screen else {"_status": busy_with("Building the view")}
        script = read_static("widget.js").decode()
        super().__init__(_esm=script, _bundle=bundle, _version=bundle.version, **self._own)
        self.on_msg(self._received)

    @property
    def view(self) -> View:
        """What is on screen."""
        return self._live().view

    def push(self, thing: object, stage: str | int | Stage | None = None, **options: Any) -> None:
        """Show another graph, stage or run in place. View options stay as they are, unless given."""
        kept = {} if isinstance(thing, View) else dict(self._live().subject.options)
        if not isinstance(kept.get("expand"), int) and kept.get("expand") != "all":
            kept.pop("expand", None)  # Paths are those of the old graph.
        subject = Subject(thing, stage, **{**kept, **options})
        self._show(subject, {**subject.start, "text": self._live().wish["text"]})

    def close(self) -> None:
        """Remove the explorer from the page, and let go of the run."""
        if getattr(self, "comm", None) is not None:
            self._errands.give_up()
            self._spare_time.do([])
            self.layout.close()
            super().close()
            self._screen, self._own = None, {}
            self._graph = self._tree = self._layer = self._listing = b""

    def __repr__(self) -> str:
        return "<Explorer, closed>" if self._screen is None else self._screen.title

    def _ipython_display_(self) -> None:
        from .display import display

        display(self)

    def _live(self) -> Screen:
        if self._screen is None:
            raise Error("this explorer has been closed")
        return self._screen

    def _send_picture(self, screen: Screen) -> None:
        self._set(screen, _state(screen, with_nodes=False))

    def _send_nodes(self, screen: Screen) -> None:
        try:
            late = {"_graph": screen.sight.graph_packet, "_status": IDLE}
        except BaseException as error:
            late = {"_status": {**IDLE, "message": f"The nodes were not sent: {describe_error(error)}"}}
            raise
        finally:
            self._add_to(screen, late)

    def _send_overlay(self, screen: Screen) -> None:
        if screen.provisional and self._screen is screen:
            try:
                screen.complete()
            finally:
                self._add_to(screen, {"_layer": _layer(screen), "_notes": screen.notes()})

    def _add_to(self, screen: Screen, late: dict[str, Any]) -> None:
        """Send what has come late, unless the user has gone to another stage."""
        with self._errands.lock:
            if self._errands.is_another_at_work():
                late.pop("_status", None)
            if self._screen is screen:
                self._set(screen, late)

    def _show(self, subject: Subject, wish: Wish) -> None:
        """Work out all that a wish needs, and only then show it."""
        self._errands.give_up()
        screen = Screen.of(subject, wish, self._live())
        state = _state(screen)
        with self._errands.lock:
            self._set(screen, state)

    def _show_in_steps(self, subject: Subject, wish: Wish, progress: Progress) -> None:
        """Of a large stage the picture goes first, then its nodes, then what it says of the stage before."""
        if True:
            screen = Screen.of(subject, wish, self._live(), progress, hurried=True)
            with_nodes = not screen.sight.nodes_are_slow
            state = _state(screen, with_nodes)
            with self._errands.lock, self.hold_sync():
                progress("Drawing", None)  # Raises if the user has moved on.
                self._set(screen, state)
        if not with_nodes:
            self._send_nodes(screen)
        self._send_overlay(screen)

    def _set(self, screen: Screen, state: dict[str, Any]) -> None:
        """Set the traits in one message. Observers hear when all are set."""
        self._screen, self._own = screen, self._own | state
        with self.hold_sync(), self.hold_trait_notifications():
            for name, value in state.items():
                setattr(self, name, value)

    def _is_own(self, name: str, value: object) -> bool:
        return name in self._own and self._own[name] is value

    @traitlets.validate("stage", "overlay", "selection", "expanded")
    def _normalise(self, proposal: Any) -> Any:
        name, value = proposal["trait"].name, proposal["value"]
        return value if self._is_own(name, value) else _NORMALISERS[name](self._live(), value)

    @traitlets.observe("stage", "overlay")
    def _wished(self, change: Any) -> None:
        screen = self._live()
        if (change["new"] or "") != screen.wish.get(change["name"]):
            wish: Wish = {**screen.wish, "stage": self.stage, "overlay": self.overlay or "", "against": ""}
            wish["passes"] |= screen.subject.run[self.stage].is_pass
            self._show(screen.subject, wish)

    @traitlets.observe("expanded")
    def _opened(self, change: Any) -> None:
        self._live().expanded = set(change["new"])

    @traitlets.observe("selection")
    def _selected(self, change: Any) -> None:
        if change["new"] != self._live().selection:
            with self._errands.lock, self.hold_sync():
                self._live().select(change["new"])
                self._outline, self._notes = {**self._outline, "fate": ""}, self._live().notes()

    def _received(self, _: object, message: dict[str, Any], buffers: object) -> None:
        if message["type"] == "bundle":
            self.send({"type": "bundle"}, [read_static("viewer.js.gz")])
        elif message["type"] == "prepare":
            if message["afresh"]:
                self._sent_ahead.clear()
            self._prepare()
            self._announce_work()
        elif message["type"] == "poll":
            working = self._errands.is_another_at_work() or self._spare_time.working
            with self._errands.lock:
                self._answer_poll(working)
        elif message["type"] == "stop":
            self._errands.give_up()
            self._status = IDLE
        elif message["type"] == "ask":
            # While keys are pressed quickly, these may be of a view that is gone.
            with suppress(Error):
                if all(id in self._live().sight.view.graph for id in message["selection"]):
                    self.selection, self.expanded = message["selection"], message["expanded"]
            self._errands.start(partial(self._grant, message["wish"]))
            self._announce_work()

    def _grant(self, wish: Wish, progress: Progress) -> None:
        subject = self._live().subject
        if wish["module"] != subject.start["module"]:
            subject = subject.of_module(wish["module"])
            wish = subject.start
        self._show_in_steps(subject, subject.reachable(wish, progress), progress)
        self._prepare()

    def _prepare(self) -> None:
        screen = self._live()
        self._prepared = screen.subject.computed_stages()
        jobs = screen.subject.preparations(screen.wish, self._send_ahead)
        self._spare_time.do([*jobs, self._update_strip])

    def _catch_up(self) -> None:
        """A cell may have computed more stages, and the user is likely to go there next."""
        screen = self._screen
        if screen is None or not self._prepared or len(screen.sight.view.graph.nodes) > LARGE_STAGE:
            return
        if screen.subject.computed_stages() != self._prepared:
            self._prepare()
            self._announce_work()

    def _update_strip(self) -> None:
        screen = self._live()
        stages = screen.subject.strip(screen.sight, hurried=True)
        with self._errands.lock:
            if self._screen is screen:
                self._outline = {**self._outline, "stages": stages}

    def _send_ahead(self, sight: Sight) -> None:
        """Let the page unpack and lay out a stage before the user goes there."""
        packed = [sight.graph_packet, sight.tree_packet]
        if sight not in self._sent_ahead and len(sight.view.graph.nodes) <= LARGE_STAGE:
            self._sent_ahead.add(sight)
            if sight is not self._live().sight:
                self.send({"type": "ahead"}, packed)


def _state(screen: Screen, with_nodes: bool = True) -> dict[str, Any]:
    wish, sight = screen.wish, screen.sight
    return {
        "stage": wish["stage"],
        "overlay": wish["overlay"] or None,
        "selection": list(screen.selection),
        "expanded": sorted(screen.expanded),
        "_outline": {**screen.subject.outline(wish, sight, hurried=True), "fate": screen.fate},
        "_notes": screen.notes(),
        "_graph": sight.graph_packet if with_nodes else b"",
        "_tree": sight.tree_packet,
        "_layer": _layer(screen),
        "_listing": sight.listing_packet if wish["text"] else b"",
        "_status": IDLE if with_nodes else busy_with("Sending the nodes"),
    }


def _layer(screen: Screen) -> bytes:
    return packets.seal(packets.layer_packet(screen.overlay)) if screen.overlay else b""


def _as_stage(screen: Screen, value: Any) -> str:
    if isinstance(value, Stage) and value.run is not screen.subject.run:
        raise Error(f"{value!r} is a stage of another run; show it with push()")
    return screen.subject.run.stage(value).key


def _as_overlay(screen: Screen, value: Any) -> str | None:
    """It is computed here, so that a failure leaves the trait as it was."""
    name = screen.subject.name_overlay(value, screen.sight.stage.key)
    screen.subject.overlay({**screen.wish, "overlay": name}, screen.sight)
    return name or None


def _as_selection(screen: Screen, value: Any) -> list[str]:
    ids, sight = _ids("selection", value), screen.sight
    away = screen.subject.run.follow_all([id for id in ids if id not in sight.view.graph], sight.stage)
    return list(dict.fromkeys(here for id in ids for here in (away[id].ids if id in away else (id,))))


def _as_expanded(screen: Screen, value: Any) -> list[str]:
    paths = _ids("expanded", value)
    if unknown := set(paths).difference(screen.sight.view.groups):
        raise Error(f"there is no group {unknown.pop()!r}; `explorer.view.groups` lists them")
    return paths


def _ids(trait: str, value: Any) -> list[str]:
    items: Any = [value] if isinstance(value, str | Node) else () if value is None else value
    if not isinstance(items, Iterable):
        raise Error(f"{trait} must be a list, not {value!r}")
    return list(dict.fromkeys(str(getattr(item, "id", item)) for item in items))


_NORMALISERS = {
    "stage": _as_stage,
    "overlay": _as_overlay,
    "selection": _as_selection,
    "expanded": _as_expanded,
}
