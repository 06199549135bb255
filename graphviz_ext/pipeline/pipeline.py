"""A pipeline: named steps in order, their resources, and a tracer. Every method gives a new one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self, overload

from ..model import Error
from .kinds import Kind, kinds_of
from .stage import Stage

Step = Callable[[Stage, "Resources"], Any]
"""Takes the stage before it and the resources, and gives the next program."""


class Event(NamedTuple):
    """What a tracer is told."""

    kind: Literal["start", "end", "fail"]
    step: str
    stage: Stage
    """On ``"start"`` the stage before the step, and otherwise the step's own."""


class Resources(Mapping[str, Any]):
    """Settings for the steps, read as ``resources["platform"]`` or as ``resources.platform``."""

    __slots__ = ("_items",)

    def __init__(self, **items: Any) -> None:
        self._items = {name: _copied(value) for name, value in items.items()}

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._items:
            raise AttributeError(f"there is no resource {name!r}; give it with `pipeline.with_resources`")
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"Resources({', '.join(f'{name}={value!r}' for name, value in self._items.items())})"


def _copied(value: Any) -> Any:
    """A list or dict is copied, so that changing it later changes no pipeline."""
    return value.copy() if type(value) in (list, dict, set) else value


def _defaults() -> Resources:
    return Resources(platform=None, disable_passes=(), compiler_options={})


@dataclass(frozen=True, repr=False)
class BasePipeline:
    """All of ``Pipeline`` but the methods that make a run."""

    steps: Mapping[str, Step]
    resources: Resources = field(default_factory=_defaults)
    tracer: Callable[[Event], Any] | None = None

    def __post_init__(self) -> None:
        for name, step in self.steps.items():
            if not callable(step):
                raise Error(f"the step {name!r} must be a function of (stage, resources), not {step!r}")
            if not name or set(name) & set(":#"):
                raise Error(f"{name!r} cannot name a step: use a word without ':' and '#'")
        object.__setattr__(self, "steps", MappingProxyType(dict(self.steps)))

    @property
    def kinds(self) -> dict[str, Kind]:
        """The standard steps keep their kinds under any name."""
        declared = {name: getattr(step, "kind", None) for name, step in self.steps.items()}
        return kinds_of(self.steps, {name: kind for name, kind in declared.items() if isinstance(kind, Kind)})

    def __hash__(self) -> int:
        return hash(tuple(self.steps))

    def __repr__(self) -> str:
        return f"<Pipeline {' → '.join(self.steps)}>"

    @overload
    def __getitem__(self, key: str | int) -> Step: ...
    @overload
    def __getitem__(self, key: slice) -> Self: ...
    def __getitem__(self, key: str | int | slice) -> Step | Self:
        """A step by name or index, or the pipeline of a slice."""
        items = list(self.steps.items())
        if not isinstance(key, slice):
            return items[key if isinstance(key, int) else self._index(key)][1]
        start = self._index(key.start) if isinstance(key.start, str) else key.start
        stop = self._index(key.stop) + 1 if isinstance(key.stop, str) else key.stop
        return replace(self, steps=dict(items[start : stop : key.step]))

    def insert_after(self, name: str, /, *steps: Step, **named: Step) -> Self:
        """With more steps after the named one. A step without a keyword takes its function's name."""
        return self._insert(self._index(name) + 1, steps, named)

    def insert_before(self, name: str, /, *steps: Step, **named: Step) -> Self:
        """With more steps before the named one."""
        return self._insert(self._index(name), steps, named)

    def without_step(self, name: str) -> Self:
        self._index(name)
        return replace(self, steps={other: step for other, step in self.steps.items() if other != name})

    def with_steps(self, /, *steps: Step | str | Mapping[str, Step], **named: Step) -> Self:
        """With these steps instead of the present ones. A name stands for the present step of that name."""
        given = [{step: self[step]} if isinstance(step, str) else step for step in steps]
        return replace(self, steps={})._insert(0, given, named)

    def with_resources(self, /, **resources: Any) -> Self:
        """With settings for steps: ``platform``, ``disable_passes``, ``compiler_options``, or your own."""
        return replace(self, resources=Resources(**{**self.resources, **resources}))

    def with_tracer(self, tracer: Callable[[Event], Any] | None) -> Self:
        """With a function that gets an :class:`Event` as each step starts, ends or fails."""
        if tracer is not None and not callable(tracer):
            raise Error(f"a tracer must be a function of one event, not {tracer!r}")
        return replace(self, tracer=tracer)

    def _index(self, name: str) -> int:
        if name not in self.steps:
            raise Error(f"the pipeline has no step {name!r}; it has {', '.join(self.steps)}")
        return list(self.steps).index(name)

    def _insert(
        self, position: int, steps: Iterable[Step | Mapping[str, Step]], named: Mapping[str, Step]
    ) -> Self:
        new: list[tuple[str, Step]] = []
        for step in steps:
            if isinstance(step, Mapping):
                new += step.items()
            else:
                new.append((getattr(step, "__name__", "step"), step))
        items = list(self.steps.items())
        items[position:position] = [*new, *named.items()]
        names = [name for name, _ in items]
        if twice := [name for name in names if names.count(name) > 1]:
            raise Error(f"two steps are named {twice[0]!r}; give one another name with a keyword")
        return replace(self, steps=dict(items))
