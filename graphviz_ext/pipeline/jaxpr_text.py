"""Which line of a printed jaxpr defines which node."""

from typing import Any

from .._jax.equations import Marker
from ..dialects.jaxpr import eqn_id, region_id, sub_jaxprs
from ..model import Graph
from .tagging import map_sub_jaxprs


def jaxpr_lines(closed: Any, graph: Graph) -> dict[str, int]:
    """A sub-program that is printed once for all its callers has the same lines for each."""
    markers: dict[tuple[Any, int], Marker] = {}
    copies: dict[Any, Any] = {}

    def mark(jaxpr: Any, position: int = 0) -> Any:
        if jaxpr not in copies:
            eqns = []
            for k, eqn in enumerate(jaxpr.eqns):
                marker = markers[jaxpr, k] = Marker(len(markers))
                info = eqn.source_info.replace(traceback=marker)
                eqns.append(eqn.replace(source_info=info, params=map_sub_jaxprs(eqn, mark, kernels=True)))
            copies[jaxpr] = jaxpr.replace(eqns=eqns)
        return copies[jaxpr]

    source_map: list[list[tuple[int, int, Any]]] = []
    text = mark(closed.jaxpr).pretty_print(use_color=False, source_map=source_map).split("\n")
    first: dict[str, int] = {}
    for line, spans in enumerate(source_map, 1):
        for _, _, source in spans:
            first.setdefault(source.file_name, line)

    lines: dict[str, int] = {}
    header = next((k for k, line in enumerate(text, 1) if line.startswith("{ lambda")), len(text))
    regions = [(closed.jaxpr, graph.entry.id, header, len(text))]
    for jaxpr, region, start, end in regions:
        for k, eqn in enumerate(jaxpr.eqns):
            id = eqn_id(region, k)
            lines[id] = first.get(markers[jaxpr, k].file_name, start)
            for position, (_, sub, _) in enumerate(sub_jaxprs(eqn)):
                regions.append((sub, region_id(id, position), lines[id], lines[id]))
        for node in graph.nodes_in(region):
            # A literal stands in its user; inputs and outputs of a sub-program at the call.
            lines.setdefault(
                node.id, lines.get(node.id.partition("#")[0], end if node.kind == "output" else start)
            )
    return lines
