"""What a stage is to the rest of a run, whatever it is called."""

from collections.abc import Iterable, Mapping
from enum import Enum


class Kind(Enum):
    """Each value but the last is the name of the standard pipeline's step."""

    #: For display only: the next step does not wait for it, and does not mind if it fails.
    SOURCE = "parse"
    TRACED = "trace"
    LOWERED = "lower"
    HLO = "hlo"
    COMPILED = "compile"
    #: A pass over a jaxpr, one of XLA's passes, or a user's step.
    OTHER = "other"


def kinds_of(names: Iterable[str], declared: Mapping[str, Kind | None] | None = None) -> dict[str, Kind]:
    """The kind of each stage. Where no step declares a standard kind, a step with the standard name has it."""
    known = {name: kind for name, kind in (declared or {}).items() if kind}
    vacant = {kind.value: kind for kind in Kind if kind not in known.values()}
    return {name: known.get(name) or vacant.get(name, Kind.OTHER) for name in names}


def name_before(kinds: Mapping[str, Kind], name: str) -> str | None:
    """The stage that the named one is made from."""
    earlier = list(kinds)[: list(kinds).index(name)]
    return next((other for other in reversed(earlier) if kinds[other] is not Kind.SOURCE), None)
