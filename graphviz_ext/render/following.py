"""What becomes of a selection when the stage changes."""

from collections import defaultdict
from collections.abc import Iterable

from ..analyses.plain import count
from ..model import Error
from ..pipeline import Stage
from .subject import Sight

#: In a diff's graph, a removed node has its old id after this.
_REMOVED = "was "
_MOST_FATES = 6


def follow(ids: Iterable[str], sight: Sight) -> tuple[list[str], str]:
    """The nodes on screen that some nodes of another stage became, and a sentence on how."""
    stage, run = sight.stage, sight.stage.run
    ids = [id.removeprefix(_REMOVED) for id in ids]
    try:
        followed = run.follow_all(ids, stage).values()
    except Error:
        return [], ""  # They were of another run, the first side of a diff.
    found = list(dict.fromkeys(id for there in followed for id in there.ids))
    if not ids or found == ids:
        return found, ""

    home = run.linker.stage_of(ids[0])
    what = home.graph[ids[0]].op if len(ids) == 1 else count(len(ids), "node")
    inferred = " (inferred)" * any(there.inferred for there in followed)
    parts = [
        f"{what} of {home.name}: "
        + (f"{count(len(found), 'node')} here{inferred}" if found else "nothing here")
    ]
    ops = [
        home.graph[id] for id in ids if id in home.graph and (len(ids) == 1 or home.graph[id].kind == "op")
    ]
    by_fate = defaultdict(list)
    for node in ops if len(ops) <= _MOST_FATES else ():
        by_fate[fate(node.id, home, stage)].append(node.op)
    parts += [
        text if len(ids) == 1 else f"{', '.join(names)}: {text}" for text, names in by_fate.items() if text
    ]

    if sight.diff is not None and sight.diff.before.run is run:
        earlier = (
            _REMOVED + id for there in run.follow_all(ids, sight.diff.before).values() for id in there.ids
        )
        found += [id for id in dict.fromkeys(earlier) if id in sight.view.graph]
    return found, "; ".join(parts)


def fate(id: str, home: Stage, stage: Stage) -> str:
    """What the compiler did with a node, if ``stage`` is its work. Nothing more is compiled for it."""
    if home.key in ("parse", "compile") or not (stage.is_pass or stage.key == "compile"):
        return ""
    text = stage.run.fates.of(id, passes=stage.run.passes_loaded)
    return f"in the end {text}" if stage.is_pass else text
