"""One node through all the stages of a run."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from ..model import Error, Node
from ..pipeline import BaseRun, Stage
from .fates import Fates
from .links import Linker


class Trail:
    """``trail["compile"]`` has the nodes that the followed one is there; none where it is gone."""

    def __init__(self, run: BaseRun, node: Node | str) -> None:
        if not isinstance(node, Node | str):
            raise Error(f"follow needs one node, such as graph.find(op='exp')[0], not {type(node).__name__}")
        id = node if isinstance(node, str) else node.id
        self.run = run
        self.node = run.part(Linker).stage_of(id).graph[id]
        if isinstance(node, Node) and _essence(node) != _essence(self.node):
            raise Error(f"{node!r} is a node of another run")

    def __getitem__(self, stage: str | int | Stage) -> list[Node]:
        target = self.run.stage(stage)
        return [target.graph[id] for id in self.run.part(Linker).reach(self.node.id, target)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.run.stages)

    @cached_property
    def inferred(self) -> list[Node]:
        """The nodes of the trail, in the run's main stages, whose link was inferred and not recorded."""
        return [
            stage.graph[id]
            for stage in self.run.working_stages()
            for id, doubt in self.run.part(Linker).reach(self.node.id, stage).items()
            if doubt
        ]

    @cached_property
    def fate(self) -> str:
        """One sentence on what became of the node. To name XLA's pass, the passes are recorded."""
        return self.run.part(Fates).of(self.node.id)

    def __repr__(self) -> str:
        fate = self.fate
        lines = [f"{self.node!r}: {fate}"]
        for stage in self.run.working_stages():
            reached = self.run.part(Linker).reach(self.node.id, stage)
            names = [stage.graph[id].op + (" (inferred)" if doubt else "") for id, doubt in reached.items()]
            more = f" and {len(names) - 6} more" if len(names) > 6 else ""
            lines.append(f"  {stage.name}: {', '.join(names[:6]) or 'gone'}{more}")
        return "\n".join(lines)


def _essence(node: Node) -> object:
    """A pass that is read again has new node objects, so identity cannot tell whether a node is this run's."""
    return node.op, node.types, node.source
