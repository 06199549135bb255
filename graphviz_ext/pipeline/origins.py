"""Reads the equations' tokens back from a lowered or compiled program, and fills the gaps by inference."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..model import Graph, Node
from .program import Origins, Reading

if TYPE_CHECKING:
    from .stage import Stage

TOKEN = re.compile(r"gxeq(\d+)q")
_WITH_SLASH = re.compile(r"gxeq\d+q/|/?gxeq\d+q")
_LAST_PART = re.compile(r"(#\d+|\.\d+/\w+)$")
#: These only pass values along or hold them. They lead to an equation only where a token says so.
PLUMBING = frozenset({"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "copy"})
_MOVES = frozenset({"transpose", "reshape", "squeeze", "broadcast_in_dim", "broadcast"})
#: For an HLO opcode, how the names of the primitives that make it begin.
_MADE_BY = {"dot": "dot_general", "convolution": "conv_general", "reduce": "reduce", "gather": "gather"}
Links = dict[str, tuple[str, ...]]


class Tags(NamedTuple):
    stage: Stage
    """The jaxpr stage that was lowered."""
    ids: Sequence[str]
    """For each token's number, the equation."""


def token(number: int) -> str:
    return f"gxeq{number}q"


def strip_tokens(text: str) -> str:
    return _WITH_SLASH.sub("", text)


def recover(graph: Graph, tags: Tags | None) -> Reading:
    """The graph without tokens, each node placed where its equation was written, and its origins."""
    if tags is None:
        return Reading(graph)
    links: Links = {}
    for node in graph.nodes:
        # Merged names are joined by ";". In each, the outer tokens are those of the enclosing calls.
        paths = [TOKEN.findall(path) for path in node.attrs.get("op_name", "").split(";")]
        if node.kind != "output" and (ids := [tags.ids[int(numbers[-1])] for numbers in paths if numbers]):
            links[node.id] = tuple(dict.fromkeys(ids))
    guessed = infer(graph, links)
    guessed.update(_lost_and_found(graph, tags.stage.graph, links, guessed))
    links.update(guessed)
    return _reading(graph, tags.stage, links, frozenset(guessed))


def recorded(graph: Graph, before: Stage, sources: Mapping[str, tuple[str, ...]]) -> Reading:
    """A rewritten jaxpr, placed by the equations that each of its own came from."""
    prefix, old = graph.entry.id, before.graph
    links = {prefix + id: tuple(old.entry.id + was for was in ids) for id, ids in sources.items() if ids}
    for node in graph.nodes:
        # Literals, the borders of sub-programs and a kernel's body have ids that extend their equation's.
        owner = node.id
        while owner not in links and (shorter := _LAST_PART.sub("", owner)) != owner:
            owner = shorter
        if node.id not in links and owner in links:
            twin = links[owner][0] + node.id.removeprefix(owner)
            if twin in old and (old[twin].op, old[twin].types) == (node.op, node.types):
                links[node.id] = (twin,)
    return _reading(graph, before, links, frozenset())


def _reading(graph: Graph, before: Stage, links: Links, inferred: frozenset[str]) -> Reading:
    source = before.graph
    links.update(border_links(graph, source))
    position = {node.id: k for k, node in enumerate(source.nodes)}
    nodes = []
    for node in graph.nodes:
        origin = source[links[node.id][0]] if node.id in links else None
        order = position[origin.id] if origin and graph.dialect != "jaxpr" else None
        nodes.append(_placed(node, origin, order))
    placed = Graph(source.name, graph.dialect, nodes, graph.regions.values())
    return Reading(placed, Origins(before.key, links, inferred))


def is_plumbing(node: Node) -> bool:
    return node.kind != "op" or node.op in PLUMBING or node.op.endswith(".return")


def infer(graph: Graph, known: Mapping[str, tuple[str, ...]]) -> Links:
    """Origins for the operations that have none: from the nearest user, else operand, else caller."""
    near = dict(known)
    missing = [node for node in graph.nodes if node.id not in near]
    # A body with no token at all, such as a reducer, belongs to its callers.
    tagged = {graph[id].region for id in known}

    def from_callers(node: Node) -> tuple[str, ...]:
        origins = (id for caller in graph.callers(node.region) for id in near.get(caller.id, ()))
        return tuple(dict.fromkeys(origins))

    def from_users(node: Node) -> tuple[str, ...]:
        if node.region not in tagged and (origins := from_callers(node)):
            return origins
        return next((near[user.id] for user in graph.users(node) if user.id in near), ())

    def from_operands(node: Node) -> tuple[str, ...]:
        return next((near[port.id] for port in node.inputs if port.id in near), ()) or from_callers(node)

    while missing:
        for look, order in ((from_users, missing[::-1]), (from_operands, missing)):
            for node in order:
                if node.id not in near and (origins := look(node)):
                    near[node.id] = origins
        still = [node for node in missing if node.id not in near]
        missing = still if len(still) < len(missing) else []
    return {id: origins for id, origins in near.items() if id not in known and not is_plumbing(graph[id])}


def _lost_and_found(graph: Graph, source: Graph, known: Links, guessed: Links) -> Links:
    """Instructions that are most likely an equation whose token was lost when XLA rewrote it."""
    present = {id for ids in known.values() for id in ids}

    def lost_operands(equation: Node) -> Iterator[Node]:
        for port in equation.inputs:
            operand = source[port]
            if operand.kind == "op" and operand.id not in present:
                yield operand
                yield from lost_operands(operand) if operand.op in _MOVES else ()

    found: Links = {}
    for node in graph.nodes:
        if node.id in known and node.op in _MADE_BY and (origin := source[known[node.id][0]]).op in _MOVES:
            # The transpose of a dot becomes another dot, under the transpose's name.
            if lost := [other for other in lost_operands(origin) if other.op.startswith(_MADE_BY[node.op])]:
                found[node.id] = (lost[0].id, *known[node.id])
        elif node.id in guessed and node.op not in _MOVES and not node.op.startswith("stablehlo"):
            # A division by a constant becomes a nameless multiplication, which feeds the division's user.
            shapes = [type_.shape for type_ in node.types]
            for other in lost_operands(source[guessed[node.id][0]]):
                if other.op not in _MOVES and [type_.shape for type_ in other.types] == shapes:
                    found[node.id] = (other.id,)
                    break
    return found


def border_links(graph: Graph, source: Graph) -> Links:
    """The entry's inputs and outputs, by pytree path, or by position where none was dropped."""
    links: Links = {}
    for ours, theirs in (
        (graph.entry.inputs, source.entry.inputs),
        (graph.entry.outputs, source.entry.outputs),
    ):
        by_name = {source[id].name: id for id in theirs if source[id].name}
        named = {id: (by_name[graph[id].name],) for id in ours if graph[id].name in by_name}
        if len(ours) == len(theirs) and (len(named) < len(ours) or len(by_name) < len(theirs)):
            named = {id: (other,) for id, other in zip(ours, theirs)}
        links.update(named)
    return links


def _placed(node: Node, origin: Node | None, order: int | None) -> Node:
    attrs = node.attrs
    if "op_name" in attrs:
        attrs = {**attrs, "op_name": strip_tokens(attrs["op_name"])}
    place = origin or node
    name = origin.name if origin and origin.kind == node.kind != "op" and origin.name else node.name
    return Node(
        *(node.id, node.kind, node.op, node.region, name, node.inputs, node.types, attrs),
        *(place.source, place.stack, place.scope, place.transforms, place.api),
        *(node.calls, node.after, order, node.text_line),
    )
