"""Records each compilation of a jitted function, and why the earlier ones would not do."""

from __future__ import annotations

import functools
import html
import types
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .._jax.compilations import COMPILED, LOWERED, TRACED, listen
from ..analyses.plain import count, figure
from ..model import Error
from ..pipeline.callables import is_jitted_call, name_of
from ..provenance import Diff
from ..run import Run
from .signature import Difference, Signature

_FIRST = "first call"
_COLUMNS = "#", "kind", "tracing", "compiling", "reason"


@dataclass
class _Calling:
    """A watched call that is under way, and what JAX has told of it so far."""

    watch: Watch
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    signature: Signature | None = None
    seconds: dict[str, float] = field(default_factory=dict)


_calling: ContextVar[_Calling | None] = ContextVar("graphviz_ext.watch", default=None)


class Compilation:
    """One compilation that JAX really did."""

    def __init__(
        self,
        index: int,
        signature: Signature,
        seconds: dict[str, float],
        earlier: list[tuple[str, Signature]],
    ) -> None:
        self.index = index
        #: Whether the Python function was traced again, or only its jaxpr was compiled anew.
        self.retraced = TRACED in seconds
        self.trace_seconds = seconds.get(TRACED, 0.0)
        #: Lowering and XLA's own time.
        self.compile_seconds = seconds.get(LOWERED, 0.0) + seconds[COMPILED]
        self._signature = signature
        #: What differs from the nearest earlier call.
        self.differences: list[Difference] = []
        self.reason = _FIRST
        if earlier:
            compared = [(name, signature.differences_from(other)) for name, other in reversed(earlier)]
            nearest, self.differences = min(compared, key=lambda pair: len(pair[1]))
            self.reason = f"{_sentence(self.differences)} (against {nearest})"

    @property
    def kind(self) -> str:
        """``"first"``, ``"retrace"`` (traced and compiled again) or ``"recompile"`` (compiled only)."""
        if self.reason == _FIRST:
            return "first"
        return "retrace" if self.retraced else "recompile"

    @functools.cached_property
    def run(self) -> Run:
        """The specialisation, explored on abstract arguments."""
        return self._signature.explore()

    def __repr__(self) -> str:
        return f"<Compilation {self.index}, {self.kind}: {self.reason}>"


class Watch:
    """Stands in for a jitted function. Displays as the table of its compilations."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.compilations: list[Compilation] = []
        self.stands_for = function
        self._name = name_of(function)
        self._seen: list[tuple[str, Signature]] = []
        listen(_hear)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = _Calling(self, args, kwargs)
        token = _calling.set(call)
        try:
            result = self.stands_for(*args, **kwargs)
        finally:
            _calling.reset(token)
            if call.signature is not None:
                self._record(call.signature, call.seconds)
        if not self._seen:
            self._seen.append(
                ("a call that JAX had compiled before", Signature(self.stands_for, args, kwargs))
            )
        return result

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "stands_for":
            raise AttributeError(name)
        return getattr(self.stands_for, name)

    def diff(self, a: int = -2, b: int = -1, stage: str | None = None) -> Diff:
        """What differs between two compilations: in the jaxpr, or in the executable if the jaxprs agree."""
        try:
            before, after = self.compilations[a].run, self.compilations[b].run
        except IndexError:
            raise Error(
                f"cannot compare compilations {a} and {b}: there are {len(self.compilations)}"
            ) from None
        diff = after.diff(before[stage or "trace"], stage or "trace")
        return diff if diff or stage else after.diff(before["compile"], "compile")

    def __repr__(self) -> str:
        rows = ["{:>3}  {:9}  {:>8}  {:>9}  {}".format(*cells) for cells in (_COLUMNS, *self._rows())]
        return "\n".join([self._title(), *rows] if self.compilations else [self._title()])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: tuple[str, ...]) -> str:
            inner = "".join(f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{inner}</tr>"

        body = "".join(row("td", cells) for cells in self._rows())
        table = f"<table><thead>{row('th', _COLUMNS)}</thead><tbody>{body}</tbody></table>"
        return f"<p>{html.escape(self._title())}</p>{table}"

    def _title(self) -> str:
        total = figure(sum(c.trace_seconds + c.compile_seconds for c in self.compilations), "seconds")
        return f"{self._name}: {count(len(self.compilations), 'compilation')}, {total} measured"

    def _rows(self) -> Iterator[tuple[str, ...]]:
        for c in self.compilations:
            tracing = figure(c.trace_seconds, "seconds") if c.retraced else ""
            yield str(c.index), c.kind, tracing, figure(c.compile_seconds, "seconds"), c.reason

    def _record(self, signature: Signature, seconds: dict[str, float]) -> None:
        if COMPILED in seconds:
            self.compilations.append(Compilation(len(self.compilations), signature, seconds, self._seen))
            self._seen.append((f"#{len(self.compilations) - 1}", signature))


def watch(jitted: Callable[..., Any]) -> Watch:
    """A stand-in for a jitted function that records its ``compilations``, each with a ``reason``."""
    function = jitted.stands_for if isinstance(jitted, Watch) else jitted
    if not callable(function) or not (is_jitted_call(function) or hasattr(function, "lower")):
        raise Error(f"watch needs a jitted function, as in gx.watch(jax.jit(f)), but got {jitted!r}")
    return Watch(function)


def _hear(event: str, seconds: float, fun_name: Any = "", **_: Any) -> None:
    call = _calling.get()
    if call is None or event not in (TRACED, LOWERED, COMPILED):
        return
    name = call.watch._name
    if fun_name in (name, f"jit({name})", f"pmap({name})"):
        # The program has not run yet, so it has neither donated nor updated its arguments.
        if call.signature is None:
            call.signature = Signature(call.watch.stands_for, call.args, call.kwargs)
        call.seconds[event] = seconds


def _sentence(differences: list[Difference]) -> str:
    """The first few differences of each kind."""
    if not differences:
        return "the same arguments and flags: JAX's cache was cleared, or had dropped the entry"
    parts = []
    for kind in dict.fromkeys(difference.kind for difference in differences):
        alike = [str(difference) for difference in differences if difference.kind == kind]
        parts += alike[:3]
        if len(alike) > 3:
            parts.append(f"{kind} of {len(alike) - 3} more")
    return "; ".join(parts)
