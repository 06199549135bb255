"""Where the author would look for a box: its phase, name scopes and Python calls."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ...model import Frame, Node
from ..draft import DraftBox
from .group import Needs

# Frames that libraries put between a call and the function that it means.
_WRAPPER = re.compile(r"(^|\.)_*(wrap\w*|\w*wrapper|\w*wrapped|inner|call_wrapped\w*|<\w+>)$")
_MACHINERY = re.compile(
    r"flax/(linen/(module|transforms)|core/|nnx/(transforms/|graph))|equinox/_|jaxtyping/"
)


class Place(NamedTuple):
    phase: str
    scope: tuple[str, ...]
    stack: tuple[Frame, ...]


NOWHERE = Place("", (), ())


def phase_of(node: Node) -> str:
    """``forward`` or ``backward`` for a part of a derivative; otherwise nothing."""
    return "backward" if "transpose" in node.transforms else "forward" if "jvp" in node.transforms else ""


def function_name(frame: Frame) -> str:
    """``Block`` for ``Block.__call__``, and ``loss`` for ``step.<locals>.loss``."""
    outer, _, name = frame.function.rpartition(".<locals>.")
    if frame.library and outer and name in ("update_fn", "update", "init_fn", "apply"):
        return outer.rpartition(".")[2]  # Optax names a transformation by the function that makes it.
    return name.removesuffix(".__call__")


@lru_cache(maxsize=8192)
def _matters(frame: Frame) -> bool:
    if frame.library is None:
        return not frame.function.endswith(("<listcomp>", "<genexpr>", "<dictcomp>"))
    return not (_WRAPPER.search(frame.function) or _MACHINERY.search(frame.file.replace("\\", "/")))


class Places(dict[DraftBox, Place]):
    def __init__(self) -> None:
        self._stacks: dict[int, tuple[Frame, ...]] = {}

    def add(self, boxes: Sequence[DraftBox], needs: Needs) -> None:
        """Place the boxes of one body. One that the program does not place goes with its neighbours."""
        for box in boxes:
            node = box.node
            if id(node.stack) not in self._stacks:
                self._stacks[id(node.stack)] = tuple(filter(_matters, node.stack))
            # An einsum's subscripts are a name scope, but the box says them already.
            scope = tuple(name for name in node.scope if "->" not in name)
            self[box] = Place(phase_of(node), scope, self._stacks[id(node.stack)])
        lost = {box for box in boxes if self[box] == NOWHERE or box.op == "const"}
        if len(lost) == len(boxes) or boxes[0].draft.graph.dialect == "networkx":
            return
        for box in reversed(boxes):
            for before in needs[box] if lost and self[box] != NOWHERE else ():
                if before in lost:
                    self[before] = self[box]
        for box in boxes:
            if self[box] == NOWHERE:
                known = [before for before in needs[box] if self.get(before, NOWHERE) != NOWHERE]
                known = [before for before in known if before.body is box.body]
                self[box] = self[max(known, key=lambda before: before.position)] if known else NOWHERE
