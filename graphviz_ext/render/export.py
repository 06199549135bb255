"""Writing a view or a run to a file, in the format that the file's suffix names."""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._atomic import atomic_write
from ..files.load import load
from ..files.private import without_paths
from ..model import Error
from ..pipeline import Diff, Run, Stage
from ..pipeline.run import Progress
from .archive import make_archive
from .cytoscape import to_cytoscape
from .dot import to_dot
from .graphviz import draw
from .page import to_html
from .screen import Screen
from .subject import Subject

_SUFFIXES = (".html", ".htm", ".svg", ".png", ".dot", ".gv", ".json")
#: The passes of a larger program make a page of many megabytes, so they have to be asked for.
_MOST_NODES_FOR_PASSES = 3000


def export(
    thing: object,
    path: str | os.PathLike[str],
    *,
    stage: str | int | Stage | None = None,
    stages: Sequence[str] | None = None,
    passes: bool | None = None,
    source: bool = True,
    values: bool = True,
    progress: Progress | None = None,
    **options: Any,
) -> Path:
    """Write a run, stage, diff, graph or view. See ``docs/sharing.md`` for the formats and the options."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise Error(
            f"cannot tell a format from the name {os.fspath(path)!r}; end it in {', '.join(_SUFFIXES)}"
        )
    subject = Subject(thing, stage, **options)
    is_page = suffix.startswith(".htm")
    shown = subject.run[subject.start["stage"]]
    main = _reach(subject.run, stages if is_page else (), shown, progress)
    if passes is None:
        small = subject.run.call is None or len(main[-1].graph.nodes) <= _MOST_NODES_FOR_PASSES
        passes = subject.run.passes_loaded and small and is_page
    steps = [step for step in subject.run.load_passes(progress) if step.changed] if passes else []
    if shown.is_pass and shown not in steps:
        steps = [step for step in subject.run.passes if step in steps or step is shown]
    if not (source and values):
        subject = _redacted(subject, [stage.key for stage in main], bool(steps), source, values)
        main = [subject.run[stage.key] for stage in main if stage.key in subject.run]
        steps = [subject.run[step.key] for step in steps]
    if is_page:
        archive = make_archive(subject, main, steps, progress or (lambda message, fraction: None))
        return atomic_write(path, to_html(subject.run.name, archive))
    return atomic_write(path, _picture(subject, suffix))


def _reach(run: Run, names: Sequence[str] | None, shown: Stage, progress: Progress | None) -> list[Stage]:
    """The named stages and the one that is shown, in order, up to the first that fails."""
    wanted = set(run.stages if names is None else [names] if isinstance(names, str) else names)
    for name in wanted.difference(run.stages):
        raise Error(f"{run.name} has no stage {name!r}; it has {', '.join(run.stages)}")
    wanted.add(run.stages[-1] if shown.is_pass else shown.key)
    reached = []
    for name in run.stages:
        if name in wanted:
            reached.append(run.stage(name, progress))
        if name != "parse" and (stage := run.peek(name)) and stage.error is not None:
            break
    return reached


def _redacted(subject: Subject, names: Sequence[str], passes: bool, source: bool, values: bool) -> Subject:
    """The subject after a way through the saved format, which knows how to leave out source text and values."""
    start = subject.start
    if start["stage"] == "parse" and not source:
        raise Error("the parse stage is the source text, so it cannot be written with source=False")

    def copy(run: Run, names: Sequence[str], passes: bool) -> Run:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.gx")
            run.save(
                path,
                stages=[name for name in names if name in run],
                passes=passes,
                source=source,
                values=values,
            )
            return load(path)

    sight = subject.sight(start)
    run = copy(subject.run, [*names, start["against"]], passes or "#" in start["against"])
    thing: Stage | Diff = run[start["stage"]]
    if sight.diff is not None:
        before = sight.diff.before
        other = (
            run
            if before.run is subject.run
            else copy(before.run, [before.key, *before.run.stages[-1:] * before.is_pass], before.is_pass)
        )
        thing = Diff(other[before.key], run[start["stage"]])
    overlay = start["overlay"] if start["overlay"] in run.reports else None
    redacted = Subject(thing, **{**subject.options, "expand": "auto", "overlay": overlay})
    new = redacted.sight(redacted.start)
    new.view = new.view.with_expanded(sight.view.expanded)
    return redacted


def _picture(subject: Subject, suffix: str) -> str | bytes:
    screen = Screen.first(subject)
    view, overlay = screen.view, screen.overlay
    if suffix == ".json":
        return json.dumps(to_cytoscape(view, overlay), indent=1, default=str)
    caption = without_paths(screen.caption)
    if suffix in (".dot", ".gv"):
        return to_dot(view, overlay, caption=caption)
    return draw(to_dot(view, overlay, picture=True, caption=caption), suffix[1:])[0]
