"""One graph for both sides of a diff: the new one, with ghosts of the removed nodes where they stood."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ..model import Call, Graph, Node, Port, Region

GHOST = "was "


def ghost_id(id: str) -> str:
    """The id of a removed node or region in the picture. Two runs have the same ids."""
    return GHOST + id


class Union:
    """``new_of`` and ``regions`` lead from the old graph's surviving nodes and regions to the new one's."""

    def __init__(
        self,
        old: Graph,
        new: Graph,
        removed: Iterable[Node],
        new_of: Mapping[str, str],
        regions: Mapping[str, str],
    ) -> None:
        self._old, self._new, self._new_of, self._regions = old, new, new_of, regions
        self._gone = {node.id for node in removed}
        # A sub-program is drawn apart if all of it went. Otherwise its ghosts join those of its caller.
        called = {call.region for id in self._gone for call in old[id].calls}
        self._ghost_regions = {
            region for region in called if all(node.id in self._gone for node in old.nodes_in(region))
        }
        self._nodes = {node.id: node for node in new.nodes}
        self._position = {node.id: (k, 0) for k, node in enumerate(new.nodes)}

    def graph(self) -> Graph:
        latest: dict[str, int] = {}
        for k, node in enumerate(self._old.nodes, 1):
            region = self._region(node.region)
            ports = self._ports(node, region)
            if node.id in self._gone:
                ghost = self._nodes[ghost_id(node.id)] = self._ghost(node, region, ports)
                after = [latest.get(region, -1), *(self._position[port.id][0] for port in ports)]
                self._position[ghost.id] = max(after), k
            elif (id := self._new_of.get(node.id)) and self._nodes[id].region == region:
                latest[region] = self._position[id][0]
                # The edge from a ghost to its former user is kept, unless it could close a cycle.
                fed = [
                    p.id for p in ports if p.id not in self._new and self._position[p.id] < self._position[id]
                ]
                if fed:
                    self._nodes[id] = replace(self._nodes[id], after=(*self._nodes[id].after, *fed))
        ghosts = [
            Region(ghost_id(r.id), r.name, tuple(map(ghost_id, r.inputs)), tuple(map(ghost_id, r.outputs)))
            for r in self._old.regions.values()
            if r.id in self._ghost_regions
        ]
        nodes = sorted(self._nodes.values(), key=lambda node: self._position[node.id])
        regions = *self._new.regions.values(), *ghosts
        notices = dict.fromkeys((*self._old.notices, *self._new.notices))
        return Graph(self._new.name, self._new.dialect, nodes, regions, notices)

    def _region(self, region: str) -> str:
        """Where the nodes of an old region are drawn."""
        for _ in self._old.regions:
            if region in self._ghost_regions:
                return ghost_id(region)
            if region in self._regions or not self._old.callers(region):
                break
            region = self._old.callers(region)[0].region
        return self._regions.get(region, self._new.entry.id)

    def _ports(self, node: Node, region: str) -> list[Port]:
        """Those of an old node's operands that are in the picture, and in its region."""
        ports = []
        for port in node.inputs:
            id = ghost_id(port.id) if port.id in self._gone else self._new_of.get(port.id)
            if id in self._nodes and self._nodes[id].region == region:
                ports.append(Port(id, port.result if port.result < len(self._nodes[id].types) else 0))
        return ports

    def _ghost(self, node: Node, region: str, ports: list[Port]) -> Node:
        calls = [call for call in node.calls if call.region in self._ghost_regions]
        whole = len(ports) == len(node.inputs) and len(calls) == len(node.calls)
        if whole and self._old.dialect == self._new.dialect:
            op, calls = node.op, [call._replace(region=ghost_id(call.region)) for call in calls]
        else:
            # Under another spelling no cosmetic rule takes it for an operation that has all its parts.
            op, calls = f"({node.op})", [Call(ghost_id(call.region), call.role) for call in calls]
        return replace(
            node,
            id=ghost_id(node.id),
            op=op,
            region=region,
            inputs=tuple(ports),
            calls=tuple(calls),
            after=(),
            text_line=None,
        )
