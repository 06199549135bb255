"""The explorer widget: it shows one snapshot, and swaps it for the next.

Setting a trait in Python makes the next one at once. The page sends the state that it wants, and then polls; each
message is answered in ``_reply``, with the snapshot if the worker has it ready. See ``js/src/hosts/kernel.ts``.
"""

import secrets
from collections.abc import Iterable
from functools import partial
from typing import Any
from weakref import WeakSet

import anywidget
import ipywidgets
import msgspec
import traitlets
from IPython import get_ipython
from IPython.display import display, update_display
from msgspec.structs import replace

from ..api import session_of
from ..export.static import read_static
from ..model import Error, Node
from ..pipeline import BaseRun, Progress, Stage
from ..session import Session, Snapshot, State, snapshot
from ..session.outline import describe_error
from ..session.packets import plain
from ..view import View
from .bundle import shared_bundle
from .still import still
from .worker import Worker

#: The runs that some cell has shown.
DISPLAYED: WeakSet[BaseRun] = WeakSet()
#: How long a message from the page waits for the worker, and so keeps a cell waiting.
_POLL_SECONDS = 0.2
_PUBLIC = "stage", "overlay", "selection", "expanded"


def has_front_end() -> bool:
    shell = get_ipython()
    return shell is not None and type(shell).__name__ != "TerminalInteractiveShell"


def _synced() -> Any:
    """Unlike ``traitlets.Any``, it has ``None`` checked too."""
    return traitlets.TraitType(None).tag(sync=True)


class Explorer(anywidget.AnyWidget):
    """Shows a run, stage, diff, graph or view. The four public traits are live both ways."""

    #: The key of the stage on screen. It takes an index or a ``Stage`` too.
    stage = _synced()
    #: The ids of the selected graph nodes. It takes nodes too, also of other stages.
    selection = _synced()
    #: The paths of the open groups.
    expanded = _synced()
    #: The name of the overlay, or ``None``. It takes a report or an ``Overlay`` too.
    overlay = _synced()

    _esm, _version, _still, _reply = _synced(), _synced(), _synced(), _synced()
    _screen, _graph, _tree, _layer, _listing = _synced(), _synced(), _synced(), _synced(), _synced()
    _bundle = _synced().tag(**ipywidgets.widget_serialization)

    def __init__(self, shown: object, stage: str | int | Stage | None = None, **options: Any) -> None:
        bundle, session = shared_bundle(), session_of(shown, stage, **options)
        self._snapshot: Snapshot | None = snapshot(session, session.start)
        self._worker, self._displayed = Worker[Snapshot](), False
        own = {"_esm": read_static("widget.js").decode(), "_bundle": bundle, "_version": bundle.version}
        super().__init__(_still=f"gx-{secrets.token_hex(6)}", _reply={}, **own, **_traits(self._snapshot))
        self.on_msg(self._received)

    @property
    def view(self) -> View:
        """What is on screen."""
        return self._live().view

    def push(self, thing: object, stage: str | int | Stage | None = None, **options: Any) -> None:
        """Show another graph, stage or run in place. View options stay as they are, unless given."""
        now = self._live()
        kept = {} if isinstance(thing, View) else dict(now.session.options)
        if not isinstance(kept.get("expand"), int) and kept.get("expand") != "all":
            kept.pop("expand", None)  # Paths are those of the old graph.
        session = session_of(thing, stage, **{**kept, **options})
        same = session.options.get("expand") is now.session.options.get("expand")
        self._go(
            session, replace(session.start, text=now.state.text, toggled=now.state.toggled if same else {})
        )

    def close(self) -> None:
        """Remove the explorer from the page, and let go of the run."""
        if getattr(self, "comm", None) is not None:
            self.layout.close()
            super().close()
            self._snapshot = self._worker.job = None
            self._graph = self._tree = self._layer = self._listing = b""

    def __repr__(self) -> str:
        if (now := self._snapshot) is None:
            return "<Explorer, closed>"
        return f"<Explorer of {now.session.run.name} at {now.state.stage}: {len(now.view.nodes)} boxes>"

    def _ipython_display_(self) -> None:
        """The still is an output of its own: JupyterLab shows nothing else of an output whose widget is gone."""
        if not has_front_end():
            return print(repr(self))
        DISPLAYED.add(self._live().session.run)
        data, metadata = self._repr_mimebundle_() or ({}, {})
        display(data, metadata=metadata, raw=True)
        display(still(self._live(), repr(self), self._still), raw=True, display_id=self._still)
        self._displayed = True

    def _live(self) -> Snapshot:
        if self._snapshot is None:
            raise Error("this explorer has been closed")
        return self._snapshot

    def _go(self, session: Session, state: State) -> None:
        """A change from Python, which goes before what the page has asked for."""
        self._worker.job = None
        before = self._live()
        self._show(snapshot(session, state))
        now = self._live()
        if self._displayed and (now.layer, now.picture, now.view.expanded) != (
            before.layer,
            before.picture,
            before.view.expanded,
        ):
            DISPLAYED.add(session.run)
            update_display(still(now, repr(self), self._still), raw=True, display_id=self._still)

    def _show(self, new: Snapshot | None, **more: Any) -> None:
        """Set the traits in one message. Observers hear when all are set."""
        traits = {**(_traits(new) if new else {}), **more}
        self._snapshot = new or self._snapshot
        with self.hold_sync(), self.hold_trait_notifications():
            for name, value in traits.items():
                setattr(self, name, value)

    def _received(self, _: object, message: dict[str, Any], buffers: object) -> None:
        if "bundle" in message:
            return self.send({"bundle": True}, [read_static("viewer.js.gz")])
        if "state" in message:
            self._worker.start(partial(_whole_snapshot, self._live().session, message["state"]))
        try:
            new, failure = self._worker.take(_POLL_SECONDS), ""
        except Exception as error:
            new, failure = None, describe_error(error)
        busy = self._worker.job is not None
        text, fraction = self._worker.progress if busy else (failure, None)
        self._show(new, _reply={"id": message["id"], "busy": busy, "message": text, "fraction": fraction})

    @traitlets.validate(*_PUBLIC)
    def _normalise(self, proposal: Any) -> Any:
        now, name, value = self._live(), proposal["trait"].name, proposal["value"]
        run, stage, graph = now.session.run, now.picture.stage, now.view.graph
        if name == "stage":
            if isinstance(value, Stage) and value.run is not run:
                raise Error(f"{value!r} is a stage of another run; show it with push()")
            return run.stage(value).key
        if name == "overlay":
            value = now.session.name_overlay(value, stage.key)
            now.session.layer(value, now.picture)  # A failure leaves the trait as it was.
            return value or None
        items: Any = [value] if isinstance(value, str | Node) else () if value is None else value
        if not isinstance(items, Iterable):
            raise Error(f"{name} must be a list, not {value!r}")
        ids = list(dict.fromkeys(str(getattr(item, "id", item)) for item in items))
        if name == "selection":
            away = run.follow_all([id for id in ids if id not in graph], stage)
            return list(dict.fromkeys(here for id in ids for here in (away[id].ids if id in away else (id,))))
        if unknown := set(ids).difference(now.view.groups):
            raise Error(f"there is no group {unknown.pop()!r}; `explorer.view.groups` lists them")
        return sorted(ids)

    @traitlets.observe(*_PUBLIC)
    def _changed(self, change: Any) -> None:
        now, name, value = self._live(), change["name"], change["new"]
        state = now.state
        if name == "stage":
            passes = state.passes or now.session.run[value].is_pass
            state = replace(state, stage=value, against="", passes=passes, focus=not state.chosen)
        elif name == "overlay":
            state = replace(state, overlay=value or "", against="", focus=True)
        elif name == "selection":
            state = replace(state, chosen=tuple(value))
        else:
            moved = now.view.expanded.symmetric_difference(value)
            state = replace(state, toggled=state.toggled | {id: id in value for id in moved})
        if value != _public_traits(now)[name]:
            self._go(now.session, state)


def _whole_snapshot(session: Session, state: object, progress: Progress) -> Snapshot:
    """With all that is sent of it made too, so that none of that is left to the kernel's own thread."""
    made = snapshot(session, msgspec.convert(state, State), progress)
    _traits(made)
    return made


def _public_traits(now: Snapshot) -> dict[str, Any]:
    return dict(
        zip(_PUBLIC, (now.state.stage, now.state.overlay or None, now.selection, sorted(now.view.expanded)))
    )


def _traits(now: Snapshot) -> dict[str, Any]:
    packets = {f"_{name}": packet for name, packet in now.packets.items()}
    return {**_public_traits(now), "_screen": plain(now.screen), **packets}
