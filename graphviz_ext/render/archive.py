"""Everything that an exported page can show, worked out beforehand. ``js/src/hosts/file.ts`` reads it.

The packets' keys are these, where ``against`` and ``overlay`` may be empty::

    graph|stage|against    tree|stage|against    raw|stage|against    listing|stage|against
    layer|stage|against|overlay    notes|stage|against|overlay    links|stage|other stage
"""

import base64
import gzip
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ..files.private import without_paths
from ..model import Overlay, in_bulk
from ..pipeline import Diff, Stage
from ..pipeline.run import Progress
from . import packets
from .following import fate
from .schema import Archive, Link, Wish
from .screen import Screen
from .sources import file_reader
from .subject import Sight, Subject

#: Raw graphs, and diffs as pictures of their own, are added only while the packets stay within this many bytes.
#: With the viewer, that makes a page of 3 MB.
_BUDGET = 2_000_000
_MOST_NODES_FOR_FATES = 20_000


@in_bulk()
def make_archive(
    subject: Subject, stages: Sequence[Stage], passes: Sequence[Stage], progress: Progress
) -> Archive:
    start: Wish = {**subject.start, "passes": bool(passes) and subject.start["passes"]}
    first = Screen.of(subject, start)
    writer = _Writer(subject)
    at = next((k for k, stage in enumerate(stages) if stage.key == "compile"), len(stages) - 1)
    sequence = [*stages[:at], *passes, *stages[at:]]
    origin = next((stage for stage in stages if stage.key != "parse"), stages[0])

    outline = subject.outline({**start, "passes": bool(passes)}, first.sight)
    overlays = subject.computed_overlays()
    for k, stage in enumerate(sequence):
        progress(f"Drawing {stage.name}", k / len(sequence))
        writer.add_stage(stage, overlays)
    progress("Linking the stages", None)
    neighbours = list(dict.fromkeys([*pairwise(stages), *pairwise(sequence)]))
    for before, after in neighbours:
        writer.add_marks(before, after)
    if start["against"]:
        writer.add_picture(start)
    for a, b in dict.fromkeys([*pairwise(sequence), *((origin, s) for s in sequence if s is not origin)]):
        writer.add_links(a, b)
        writer.add_links(b, a)
    for stage in sequence if subject.has_rules else ():
        writer.add_raw(stage)
    for before, after in neighbours:
        writer.add_diff(before, after)

    kept = {stage.key for stage in sequence}
    outline["shown"], outline["modules"] = start, []
    outline["stages"] = [info for info in outline["stages"] if info["key"] in kept]
    outline["passes"] = [info for info in outline["passes"] if info["key"] in kept]
    outline["overlays"] = [offer for offer in outline["overlays"] if offer["name"] in overlays]
    able = {"passes": bool(passes), "diff": len(sequence) > 1}
    outline["can"] = [what for what in outline["can"] if able.get(what, True)]
    outline["findings"] = packets.plain(subject.findings(origin))
    return {
        "outline": _private(outline),
        "origin": origin.key,
        "selection": first.selection,
        "expanded": sorted(first.expanded),
        "packets": writer.packets,
    }


class _Writer:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.packets: dict[str, str] = {}

    def add_stage(self, stage: Stage, overlays: Sequence[str]) -> None:
        wish: Wish = {**self.subject.start, "stage": stage.key, "against": "", "overlay": ""}
        sight = self.add_picture(wish)
        text = stage.text if stage.graph.dialect == "python" else without_paths(stage.text)
        self._put(packets.listing_packet(stage.graph, text, stage.lines), "listing", stage.key, "")
        for name in overlays:
            self._put_overlay(self.subject.overlay({**wish, "overlay": name}, sight), stage.key, "", name)

    def add_picture(self, wish: Wish) -> Sight:
        sight = self.subject.sight(wish)
        key = wish["stage"], wish["against"]
        graph = sight.view.graph
        spelt = str if graph.dialect == "python" else without_paths
        self._put(packets.graph_packet(graph, file_reader(self.subject.run), spelt), "graph", *key)
        self._put(packets.tree_packet(sight.view), "tree", *key)
        self._put_overlay(self.subject.overlay(wish, sight), *key, "")
        return sight

    def add_marks(self, before: Stage, after: Stage) -> None:
        """A diff as marks on the later stage, where what was removed is only listed."""
        self._put_overlay(Diff(before, after).overlay_after(), after.key, before.key, "")

    def add_diff(self, before: Stage, after: Stage) -> None:
        if self._has_room(1.5 * self._size("graph", after) + 1.5 * self._size("tree", after)):
            self.add_picture({**self.subject.start, "stage": after.key, "against": before.key, "overlay": ""})

    def add_raw(self, stage: Stage) -> None:
        if self._has_room(3 * self._size("tree", stage)):
            sight = self.subject.sight({**self.subject.start, "stage": stage.key, "against": "", "raw": True})
            self._put(packets.tree_packet(sight.view), "raw", stage.key, "")

    def add_links(self, home: Stage, there: Stage) -> None:
        followed = self.subject.run.follow_all([node.id for node in home.graph.nodes], there)
        rows = packets.row_numbers(there.graph)
        tells = (home.key, there.key) == ("trace", "compile") and len(
            home.graph.nodes
        ) <= _MOST_NODES_FOR_FATES
        links = [
            Link(
                *packets.anchored(followed[node.id].ids, rows),
                followed[node.id].inferred,
                fate(node.id, home, there) if tells and node.kind == "op" else "",
            )
            for node in home.graph.nodes
        ]
        self._put(packets.pack(Link, links), "links", home.key, there.key)

    def _size(self, kind: str, stage: Stage) -> int:
        return len(self.packets[f"{kind}|{stage.key}|"])

    def _has_room(self, size: float) -> bool:
        return size + sum(map(len, self.packets.values())) <= _BUDGET

    def _put_overlay(self, overlay: Overlay | None, *key: str) -> None:
        if overlay is not None:
            self._put(_private(packets.layer_packet(overlay)), "layer", *key)
            if overlay.notes:
                self._put(_private(packets.plain(overlay.notes)), "notes", *key)

    def _put(self, content: object, *key: str) -> None:
        data = packets.to_json(content).encode()
        packet = gzip.compress(data, compresslevel=8 if len(data) < 8 << 20 else 4, mtime=0)
        self.packets["|".join(key)] = base64.b64encode(packet).decode()


def _private(content: Any) -> Any:
    """Reports and errors as JSON data, without the paths in the messages that they quote."""
    if isinstance(content, str):
        return without_paths(content)
    if isinstance(content, dict):
        return {key: _private(value) for key, value in content.items()}
    return [_private(item) for item in content] if isinstance(content, list | tuple) else content
