"""What one explorer shows, and what carries over from there to the next thing that it shows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..model import Overlay
from ..pipeline import Progress
from ..view import View
from . import packets
from .following import follow
from .schema import Wish
from .subject import Sight, Subject, describe_error


@dataclass
class Screen:
    subject: Subject
    wish: Wish
    sight: Sight
    overlay: Overlay | None
    selection: list[str]
    expanded: set[str]
    chosen: list[str] = field(default_factory=list)
    """The nodes that the user selected, in whichever stage. Every stage's selection follows from them."""
    fate: str = ""
    provisional: bool = False
    """Its overlay only stands in for the real one."""

    @classmethod
    def of(
        cls,
        subject: Subject,
        wish: Wish,
        before: Screen | None = None,
        progress: Progress | None = None,
        hurried: bool = False,
    ) -> Screen:
        """A ``hurried`` one may be provisional."""
        if wish["passes"]:
            subject.run.load_passes(progress)
        sight = subject.sight(wish, progress)
        stand_in = subject.stand_in(wish, sight) if hurried else None
        overlay = stand_in or subject.overlay(wish, sight, progress)
        screen = cls(subject, wish, sight, overlay, [], set(sight.view.expanded), provisional=bool(stand_in))
        if before is not None and before.subject.options.get("expand") is subject.options.get("expand"):
            screen._open_like(before)
        before = before if before and before.subject is subject else None
        if before is not None:
            screen._select_like(before)
        # An overlay's focus takes the selection when the overlay is picked, and in a new stage if there is none.
        picked = before is None or before.wish["overlay"] != wish["overlay"]
        arrived = before is not None and before.overlay is not overlay and not screen.selection
        if overlay is not None and overlay.focus and (picked or arrived):
            screen.select(overlay.focus)
            screen.expanded |= _groups_around(sight.view, overlay.focus)
        return screen

    @classmethod
    def first(cls, subject: Subject, hurried: bool = False) -> Screen:
        return cls.of(subject, subject.start, hurried=hurried)

    @property
    def view(self) -> View:
        own = self.sight.view
        return own if own.expanded == self.expanded else own.with_expanded(self.expanded)

    @property
    def caption(self) -> str:
        """What a still picture says above the graph."""
        return describe_error(self.sight.stage.error) or (self.overlay.summary if self.overlay else "")

    @property
    def title(self) -> str:
        return f"<Explorer of {self.subject.run.name} at {self.wish['stage']}: {len(self.view.nodes)} boxes>"

    def complete(self) -> None:
        """Put the real overlay in the place of its stand-in."""
        self.overlay, self.provisional = None, False
        self.overlay = self.subject.overlay(self.wish, self.sight)

    def select(self, ids: Sequence[str]) -> None:
        self.selection, self.chosen, self.fate = list(ids), list(ids), ""

    def notes(self) -> dict[str, Any]:
        """The overlay's notes on the node that the side panel describes."""
        notes = self.overlay.notes if self.overlay else {}
        return {id: packets.plain(notes[id]) for id in self.selection[:1] if id in notes}

    def _open_like(self, before: Screen) -> None:
        """Opens and closes the groups that the user did, where this view has them."""
        own = before.sight.view.expanded
        self.expanded -= own - before.expanded
        self.expanded |= (before.expanded - own).intersection(self.sight.view.groups)

    def _select_like(self, before: Screen) -> None:
        self.chosen = before.chosen
        if self.sight.view.graph is before.sight.view.graph:
            self.selection, self.fate = before.selection, before.fate
        else:
            self.selection, self.fate = follow(before.chosen, self.sight)


def _groups_around(view: View, ids: Collection[str]) -> set[str]:
    """The groups that must be open for the first box, or else edge, of these nodes to be on screen."""
    wanted = set(ids)
    holders = [box.id for box in view.tree.boxes if not wanted.isdisjoint(box.members)]
    holders = holders or [edge.target for edge in view.tree.edges if not wanted.isdisjoint(edge.members)]
    parents = {box.id: box.parent for box in view.tree.boxes}
    groups = set()
    group = parents[holders[0]] if holders else None
    while group is not None:
        groups.add(group)
        group = parents[group]
    return groups
