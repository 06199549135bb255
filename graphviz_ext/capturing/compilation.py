"""One compilation that JAX really did, and why the earlier ones would not do."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from .._jax.compilations import COMPILED, LOWERED, TRACED
from ..model import Error, Frame
from ..provenance import Diff
from ..run import Run
from .signature import Difference, Signature

FIRST = "first call"
_NO_DIFFERENCE = "the same arguments and flags: JAX's cache was cleared, or had dropped the entry"
#: For earlier compilations, what to call each and its signature.
Earlier = Sequence[tuple[str, Signature]]


class Compilation:
    def __init__(
        self,
        index: int,
        name: str,
        source: Frame | None,
        seconds: Mapping[str, float],
        explain: Callable[[], tuple[str, list[Difference]]],
        make_run: Callable[[], Run],
    ) -> None:
        self.index, self.name = index, name
        #: The user's line that set it off.
        self.source = source
        #: Whether the Python function was traced again, or only its jaxpr was compiled anew.
        self.retraced = TRACED in seconds
        self.trace_seconds = seconds.get(TRACED, 0.0)
        #: Lowering and XLA's own time.
        self.compile_seconds = seconds.get(LOWERED, 0.0) + seconds.get(COMPILED, 0.0)
        self._explain, self._make_run = explain, make_run

    @property
    def reason(self) -> str:
        return self._explanation[0]

    @property
    def differences(self) -> list[Difference]:
        """What differs from the nearest earlier call."""
        return self._explanation[1]

    @property
    def kind(self) -> str:
        """``"first"``, ``"retrace"`` (traced and compiled again) or ``"recompile"`` (compiled only)."""
        if self.reason == FIRST:
            return "first"
        return "retrace" if self.retraced else "recompile"

    @cached_property
    def run(self) -> Run:
        """The specialisation, which is made when it is first asked for."""
        return self._make_run()

    def __repr__(self) -> str:
        return f"<Compilation {self.index} of {self.name}, {self.kind}: {self.reason}>"

    @cached_property
    def _explanation(self) -> tuple[str, list[Difference]]:
        return self._explain()


def explain(
    signature: Signature, earlier: Earlier, otherwise: str = _NO_DIFFERENCE
) -> tuple[str, list[Difference]]:
    """The reason for a compilation, and what differs from the nearest earlier one."""
    if not earlier:
        return FIRST, []
    compared = [(name, signature.differences_from(other)) for name, other in reversed(earlier)]
    nearest, differences = min(compared, key=lambda pair: len(pair[1]))
    return f"{_sentence(differences) or otherwise} (against {nearest})", differences


def diff_of(compilations: Sequence[Compilation], a: int, b: int, stage: str | None) -> Diff:
    """What differs between two compilations: in the jaxpr, or in the executable if the jaxprs agree."""
    try:
        before, after = compilations[a].run, compilations[b].run
    except IndexError:
        raise Error(f"cannot compare compilations {a} and {b}: there are {len(compilations)}") from None
    diff = after.diff(before[stage or "trace"], stage or "trace")
    return diff if diff or stage else after.diff(before["compile"], "compile")


def _sentence(differences: list[Difference]) -> str:
    """The first few differences of each kind."""
    parts = []
    for kind in dict.fromkeys(difference.kind for difference in differences):
        alike = [str(difference) for difference in differences if difference.kind == kind]
        parts += alike[:3]
        if len(alike) > 3:
            parts.append(f"{kind} of {len(alike) - 3} more")
    return "; ".join(parts)
