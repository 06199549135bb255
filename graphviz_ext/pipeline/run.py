"""A run: the stages of one program, each computed when it is first asked for."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, Self

from .._jax import naming_tested_versions
from ..model import Error, Node
from .devices import Device, gpu_of
from .diff import Diff
from .error_text import error_text
from .fates import Fates
from .links import Followed, Linker
from .parts import Kept, Part
from .program import Program
from .source_files import SourceFiles
from .stage import Stage
from .trail import Trail

if TYPE_CHECKING:
    from pathlib import Path

    from ..analyses.collectives import Collectives
    from ..analyses.cost import Cost
    from ..analyses.findings import Findings
    from ..analyses.memory import Memory
    from ..analyses.nan.report import NanReport
    from ..analyses.profile import Profile
    from ..analyses.values import Values
    from ..render.explorer import Explorer
    from .call import Call

Progress = Callable[[str, float | None], None]
"""Told what is being done, and how much of it is done where that is known."""
Passes = Sequence[tuple[str, Program]]
#: Its stage is for display only: the next step does not wait for it, and does not mind if it fails.
PARSE = "parse"
_NODES_HELD = 120_000


class NoSuchStage(Error, LookupError):
    """A name or index that none of the run's stages has."""


class Maker(Protocol):
    """Where a run gets its stages: from a pipeline, or from a file."""

    names: Sequence[str]

    def stage(self, run: Run, name: str, progress: Progress | None) -> Stage: ...

    def passes(self, run: Run, progress: Progress | None) -> tuple[Stage | None, Passes]:
        """The stage that XLA starts from, and its passes."""


def name_before(names: Sequence[str], name: str) -> str | None:
    """The stage that the named one is made from."""
    return next((other for other in reversed(names[: names.index(name)]) if other != PARSE), None)


class Run:
    """The stages of one call or one file. ``run["compile"]`` computes that stage and those before it."""

    def __init__(
        self, name: str, maker: Maker, call: Call | None = None, device: Device | None = None
    ) -> None:
        self.name = name
        #: The GPU that :meth:`for_device` was given; ``None`` for this machine's own hardware.
        self.device = device
        #: The function and its arguments; ``None`` for a file.
        self.call = call
        self.source_files = SourceFiles()
        self._reports: dict[str, Kept[Any]] = {}
        self._linker, self._fates = Kept(Linker(self)), Kept(Fates(self))
        #: The stage and view options with which it displays at the end of a cell.
        self.display_options: dict[str, Any] = {}
        self._maker = maker
        self._stages: dict[str, Kept[Stage]] = {}
        self._passes: dict[str, Kept[Stage]] | None = None
        self._held: dict[str, int] = {}
        self._stepped: str | None = None
        self._lock = threading.RLock()

    @classmethod
    def of(cls, name: str, stages: Mapping[str, Program], passes: Callable[[], Passes] | None = None) -> Self:
        """A run of programs that are there already. The passes lead up to its last stage."""
        return cls(name, _Fixed(stages, passes))

    @property
    def linker(self) -> Linker:
        return self._linker.of(self)

    @property
    def fates(self) -> Fates:
        return self._fates.of(self)

    @property
    def reports(self) -> Mapping[str, Any]:
        """The analyses that have been made, by name."""
        return {name: kept.of(self) for name, kept in list(self._reports.items())}

    def keep_report(self, name: str, report: Part) -> None:
        self._reports[name] = Kept(report)

    @property
    def stages(self) -> list[str]:
        """The names of the stages, in order."""
        return list(self._maker.names)

    @property
    def current(self) -> str:
        """The stage that is shown by default: the last one stepped to, or else the first real program."""
        return self._stepped or next((name for name in self.stages if name != PARSE), PARSE)

    def __getitem__(self, key: str | int) -> Stage:
        return self.stage(key)

    def __contains__(self, key: object) -> bool:
        return key in self.stages

    def __iter__(self) -> Iterator[Stage]:
        return map(self.stage, self.stages)

    def __len__(self) -> int:
        return len(self.stages)

    def stage(self, key: str | int | Stage, progress: Progress | None = None) -> Stage:
        """A stage by name or index, or a pass by its key, computed if need be."""
        if isinstance(key, Stage):
            return key
        names = self.stages
        name = names[key] if isinstance(key, int) and -len(names) <= key < len(names) else key
        if isinstance(name, str):
            if name in self._stages:  # Without the lock, which another thread holds while it compiles.
                return self._stages[name].of(self)
            if name in names:
                with self._lock:
                    if name not in self._stages:
                        self._stages[name] = Kept(self._maker.stage(self, name, progress))
                    return self._stages[name].of(self)
            if "#" in name and self._passes is None:
                self.load_passes(progress)
            if found := self.peek(name):
                return found
        raise NoSuchStage(f"{self.name} has no stage {key!r}; it has {', '.join(names)}")

    def peek(self, key: str) -> Stage | None:
        """The stage or pass, if it has been computed."""
        kept = self._stages.get(key) or (self._passes or {}).get(key)
        return kept.of(self) if kept else None

    def working_stages(self, compute: bool = True) -> list[Stage]:
        """The stages after ``parse``, up to any that fails or, without ``compute``, is not there yet."""
        stages = []
        for name in (name for name in self.stages if name != PARSE):
            stage = self[name] if compute else self.peek(name)
            if stage is None or stage.error is not None:
                break
            stages.append(stage)
        return stages

    def step(self) -> Stage:
        """The next stage; ``trace`` on the first call."""
        position = self.stages.index(self.current)
        later = self.stages[position + 1 if self._stepped else position :]
        if not later:
            raise self[self.current].error or Error(
                f"{self.current} was the last stage; `run.passes` has the steps that XLA took"
            )
        stage = self[later[0]]
        self._stepped = stage.name
        return stage

    @property
    def passes(self) -> Sequence[Stage]:
        """All of XLA's passes as stages, in order, under XLA's own names."""
        return self.load_passes()

    @property
    def passes_loaded(self) -> bool:
        return self._passes is not None

    def load_passes(self, progress: Progress | None = None) -> Sequence[Stage]:
        """:attr:`passes`, telling of the progress."""
        with self._lock:
            if self._passes is None:
                before, programs = self._maker.passes(self, progress)
                passes = {}
                for k, (name, program) in enumerate(programs):
                    previous = before.key if before else None
                    before = Stage(self, name, program, previous, key=f"{name.replace(':', '_')}#{k}")
                    passes[before.key] = Kept(before)
                self._passes = passes
            return tuple(kept.of(self) for kept in self._passes.values())

    def keep(self, stage: Stage, size: int) -> None:
        """Note that a stage holds so many nodes. Of the passes only the last few read stay in memory."""
        if stage.is_pass:
            self._held[stage.key] = max(size, self._held.pop(stage.key, 0))
        while len(self._held) > 3 and sum(self._held.values()) > _NODES_HELD:
            oldest = next(iter(self._held))
            del self._held[oldest]
            self[oldest].release()

    def follow(self, node: Node | str) -> Trail:
        """What a node, or the node with this id, is in every stage."""
        return Trail(self, node)

    def follow_all(self, ids: Iterable[str], to_stage: str | int | Stage) -> Mapping[str, Followed]:
        """For each id, the ids of its nodes in another stage, and whether any link was inferred."""
        return self.linker.follow(ids, self.stage(to_stage))

    def diff(self, a: str | int | Stage, b: str | int | Stage) -> Diff:
        """What differs between two stages, of this run or of others."""
        return Diff(self.stage(a), self.stage(b))

    def for_device(self, device: str | Device) -> Run:
        """A run of the same call, which XLA's GPU compiler compiles for a card that need not be here."""
        from .runner import for_device

        return for_device(self, self._maker, gpu_of(device))

    def show(self, stage: str | int | Stage | None = None, **options: Any) -> Explorer:
        """An explorer widget on this run, with the given view options."""
        from ..render.explorer import Explorer

        return Explorer(self, stage=None if stage is None else self.stage(stage).key, **options)

    def export(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write an HTML page, SVG, DOT or JSON, by the path's suffix."""
        from ..render.export import export

        return export(self, path, **options)

    def save(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write the run to one file that ``gx.load`` reopens."""
        from ..files.saved import save

        return save(self, path, **options)

    @naming_tested_versions("values")
    def values(self, **options: Any) -> Values:
        """Run the jaxpr, and give a mapping from each node to the value computed there."""
        from ..analyses.values import values

        return values(self, **options)

    @naming_tested_versions("find_nan")
    def find_nan(self, **options: Any) -> NanReport | None:
        """Run the jaxpr, and report where the NaN or inf that reaches a result was born, or ``None``."""
        from ..analyses.nan import find_nan

        return find_nan(self, **options)

    @naming_tested_versions("cost")
    def cost(self, **options: Any) -> Cost:
        """FLOPs and bytes, in total and by node."""
        from ..analyses.cost import cost

        return cost(self, **options)

    @naming_tested_versions("memory")
    def memory(self, **options: Any) -> Memory:
        """The peak of live bytes over XLA's schedule, and what is live then."""
        from ..analyses.memory import memory

        return memory(self, **options)

    @naming_tested_versions("collectives")
    def collectives(self, **options: Any) -> Collectives:
        """The collective operations of the compiled program."""
        from ..analyses.collectives import collectives

        return collectives(self, **options)

    @naming_tested_versions("profile")
    def profile(self, **options: Any) -> Profile:
        """Run the executable under JAX's profiler, and give the measured seconds by node."""
        from ..analyses.profile import profile

        return profile(self, **options)

    @naming_tested_versions("findings")
    def findings(self, **options: Any) -> Findings:
        """Things in the program that are nearly always mistakes."""
        from ..analyses.findings import findings

        return findings(self, **options)

    def __repr__(self) -> str:
        done = [self.peek(name) for name in self.stages]
        names = [name if stage else f"({name})" for name, stage in zip(self.stages, done)]
        failed = [
            f"; {stage.name} failed with {error_text(stage.error)}"
            for stage in done
            if stage and stage.error is not None
        ]
        target = f" for {self.device.name}" if self.device else ""
        return f"<Run {self.name}{target}: {' → '.join(names)}{''.join(failed)}>"

    def _ipython_display_(self) -> None:
        from ..render.display import display

        display(self, **self.display_options)


class _Fixed:
    """Makes the stages of :meth:`Run.of`."""

    def __init__(self, programs: Mapping[str, Program], passes: Callable[[], Passes] | None) -> None:
        self.names: Sequence[str] = tuple(programs)
        self._programs = dict(programs)
        self._passes = passes

    def stage(self, run: Run, name: str, progress: Progress | None) -> Stage:
        return Stage(run, name, self._programs[name], name_before(self.names, name))

    def passes(self, run: Run, progress: Progress | None) -> tuple[Stage | None, Passes]:
        if self._passes is None:
            return None, ()
        if len(self.names) == 1 and "hlo" not in self.names:
            return None, self._passes()
        return run["hlo" if "hlo" in self.names else -2], self._passes()
