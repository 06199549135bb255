"""``jax.pmap`` traces a wrapper of flat lists. This gives the wrapper's borders the names that lie outside it."""

from dataclasses import replace

from ..model import Graph, Node

_FLAT = "flat_args["


def with_outer_names(graph: Graph) -> Graph:
    """An input is named for the argument that it is handed, and has no name if that is computed."""
    names: dict[str, str] = {}
    for node in graph.nodes:  # A caller comes before its sub-programs.
        if node.api != "jax.pmap" or len(node.calls) != 1:
            continue
        call, region = node.calls[0], graph.regions[node.calls[0].region]
        for id, slot in zip(region.inputs, call.operands):
            if slot is not None and graph[id].name.startswith(_FLAT):
                operand = graph[node.inputs[slot]]
                names[id] = names.get(operand.id, operand.name) if operand.kind == "input" else ""
        if node.op == "shard_map":
            names.update(zip(region.outputs, _result_names(graph, node)))
    nodes = [replace(node, name=names[node.id]) if node.id in names else node for node in graph.nodes]
    return Graph(graph.name, graph.dialect, nodes, graph.regions.values())


def _result_names(graph: Graph, node: Node) -> list[str]:
    outputs = {user.inputs[0].result: user.name for user in graph.users(node) if user.kind == "output"}
    return [outputs.get(result, "") for result in range(len(node.types))]
