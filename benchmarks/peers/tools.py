"""What each tool is given, when its picture shows, and how many boxes that has."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tool:
    name: str
    """For a tool with a page of its own, the function in ``serve.py`` that starts it."""
    reads: tuple[str, ...]
    """The suffixes of the texts that it can read, the best first."""
    boxes: str
    """A JavaScript expression: the number of boxes in the picture, or nothing until that has been drawn."""
    listener: str = ""
    """A script that runs before the page's own."""
    imports: str = ""
    """For a widget, the notebook's first cell."""
    cell: str = ""
    """For a widget, the cell that is timed. It finds the path in ``file``."""


_OUR_BOXES = 'document.querySelector(".gx .gx-surface")?._cyreg?.cy.$("node[label]").not(".stub").length'

_OURS = Tool(
    "ours",
    (".mlir", ".hlo"),
    _OUR_BOXES,
    imports="from graphviz_ext import load\nimport graphviz_ext.notebook.explorer",
    cell="load(file)",
)

# Model Explorer draws with WebGL what its worker has laid out.
_MODEL_EXPLORER_LISTENER = """
window.Worker = class extends Worker {
    constructor(...args) {
        super(...args);
        this.addEventListener("message", ({data}) => { window.laidOut ??= data.modelGraph; });
    }
};
const draw = WebGL2RenderingContext.prototype.drawElementsInstanced;
WebGL2RenderingContext.prototype.drawElementsInstanced = function (...args) {
    window.drawn = window.laidOut;
    return draw.apply(this, args);
};"""

_NETRON_BOXES = """(() => {
    // It warns of a slow layout, and goes on unless it is told to cancel.
    const message = document.querySelector("#message-button")?.checkVisibility()
        && document.querySelector("#message-text").innerText;
    if (message && !message.includes("long time")) throw new Error(message);
    return document.querySelectorAll("body.default .graph-node").length;
})()"""

_IPYCYTOSCAPE_CELL = """\
module = _hlo.hlo_module_from_text(open(file).read())
instructions = [i for computation in module.computations() for i in computation.instructions()]
widget = ipycytoscape.CytoscapeWidget()
widget.graph.add_graph_from_json({
    "nodes": [{"data": {"id": i.name}} for i in instructions],
    "edges": [{"data": {"source": o.name, "target": i.name}} for i in instructions for o in i.operands()],
}, directed=True)
widget.set_layout(name="dagre")
widget"""

_IPYCYTOSCAPE_BOXES = """(() => {
    const cy = document.querySelector(".custom-widget")?._cyreg?.cy;
    return cy?.edges().length && cy.nodes().last().position("y") && cy.nodes().length;
})()"""

TOOLS = {
    "graphviz_ext": _OURS,
    "graphviz_ext, exported": Tool("exported", (".mlir", ".hlo"), _OUR_BOXES),
    "XLA DOT + Graphviz": Tool("graphviz", (".hlo",), 'document.querySelectorAll("g.node").length'),
    "Model Explorer": Tool(
        "model_explorer", (".mlir",), "window.drawn?.rootNodes.length", _MODEL_EXPLORER_LISTENER
    ),
    "Netron": Tool("netron", (".mlir",), _NETRON_BOXES),
    "ipycytoscape": Tool(
        "ipycytoscape",
        (".hlo",),
        _IPYCYTOSCAPE_BOXES,
        imports="import ipycytoscape\nfrom jaxlib import _hlo",
        cell=_IPYCYTOSCAPE_CELL,
    ),
}
