"""What becomes of the chosen nodes in the stage on screen."""

from collections.abc import Sequence

from ..model import Error
from ..pipeline import Kind, Stage
from ..provenance.fates import Fates
from ..provenance.links import Linker
from ..provenance.union import GHOST
from .schema import Link
from .session import Picture

#: The fates of more operations are not told.
MOST_FATES = 6


def follow(chosen: Sequence[str], picture: Picture) -> tuple[list[str], list[Link]]:
    """The nodes on screen that the chosen ones are, and how each came there."""
    stage, run, graph = picture.stage, picture.stage.run, picture.view.graph
    if all(id in graph for id in chosen):
        return list(chosen), []
    ids = [id.removeprefix(GHOST) for id in chosen]
    try:
        followed = run.follow_all(ids, stage)
    except Error:
        return [], []  # They were of another run, the first side of a diff.
    found = [id for there in followed.values() for id in there.ids]
    if picture.diff is not None and picture.diff.before.run is run:
        found += [
            GHOST + id for there in run.follow_all(ids, picture.diff.before).values() for id in there.ids
        ]
    homes = {id: run.part(Linker).stage_of(id) for id in ids}
    nodes = [home.graph[id] for id, home in homes.items() if home is not stage]
    told = sum(node.kind == "op" for node in nodes) <= MOST_FATES
    links = [
        Link(n.op, n.kind, followed[n.id].inferred, fate(n.id, homes[n.id], stage) if told else "")
        for n in nodes
    ]
    return [id for id in dict.fromkeys(found) if id in graph], links


def fate(id: str, home: Stage, stage: Stage) -> str:
    """What the compiler did with a node, if ``stage`` is its work. Nothing more is compiled for it."""
    if home.kind in (Kind.SOURCE, Kind.COMPILED) or not (stage.is_pass or stage.kind is Kind.COMPILED):
        return ""
    return "in the end " * stage.is_pass + stage.run.part(Fates).of(id, passes=stage.run.passes_loaded)
