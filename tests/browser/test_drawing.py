"""What the explorer draws."""

import re

import pytest

from tests.browser.harness import until

#: The canvas's colour just inside a box's left end, and the colour that the box should have.
COLOURS = """(cy, id) => {
    const node = cy.getElementById(id);
    const {x, y} = node.renderedPosition();
    const canvas = cy.container().querySelector('canvas[data-id$="node"]');
    const pixel = canvas.getContext("2d").getImageData(x - node.renderedWidth() / 2 + 5, y, 1, 1).data;
    return [[...pixel], [...node.numericStyle("background-color"), 255]];
}"""


@pytest.mark.parametrize("length, seen_whole", [(60, False), (700, True)])
def test_a_box_that_was_out_of_sight_is_drawn_and_can_be_clicked(lab, length, seen_whole):
    explorer = lab.explore(
        f"import networkx as nx\nchain = nx.path_graph([f'n{{k}}' for k in range({length})], nx.DiGraph)\n"
        "gx.graph(chain).show(expand='all', fold_repeats=False)"
    )
    label = f"n{length - 1}"
    id = explorer.cy("(cy, label) => cy.nodes().filter((n) => n.data('label') == label).id()", label)
    assert explorer.cy("(cy, id) => cy.getElementById(id).renderedPosition().y > 2 * cy.height()", id)
    if seen_whole:
        explorer.cy("(cy) => void cy.minZoom(0.001).fit()")
        explorer.ready()
    explorer.cy("(cy, id) => void cy.zoom(1).center(cy.getElementById(id))", id)

    def is_drawn():
        drawn, wanted = explorer.cy(COLOURS, id)
        return drawn == pytest.approx(wanted, abs=2)

    until(
        explorer, is_drawn
    )  # Cytoscape shows a coarse copy of the picture until it has time for a sharp one.
    assert explorer.click(label).labels("node.chosen") == [label]


def test_the_still_picture_stays_where_the_page_cannot_lay_out(jupyter, page):
    page.add_init_script(
        "Worker.prototype.postMessage = function () { this.dispatchEvent(new ErrorEvent('error')); }"
    )
    notebook = jupyter.open(page)
    cell = notebook.run("import graphviz_ext as gx, networkx as nx\ngx.graph(nx.DiGraph([(1, 2)]))")
    cell.get_by_text("The graph could not be drawn").wait_for()
    assert cell.locator("img").is_visible()
    notebook.close()


def test_an_edge_reports_the_type_that_arrives(lab):
    explorer = lab.explore("gx.explore(lambda x: jnp.sin(x[1:].astype('bfloat16')), jnp.ones(4))")
    panel = explorer.click("[1:] !bf16").root.inner_text()
    assert re.search(r"type\s+bf16\[3\]", panel)
    explorer.page.mouse.move(0, 0)
    explorer.click("[1:] !bf16")
    assert "bf16[3]" in explorer.root.locator(".gx-paper").get_attribute("title")


def test_a_stub_counts_arrays_and_not_their_uses(lab):
    explorer = lab.explore(
        "def inner(p, x):\n    for k in 'abcdefg':\n        x = jnp.sin(x @ p[k]) @ p[k]\n    return x\n"
        "def outer(p, x): return jnp.cos(inner(p, x))\n"
        "def top(p, x): return outer(p, x).sum()\n"
        "gx.explore(top, dict.fromkeys('abcdefg', jnp.eye(2)), jnp.ones(2)).show(expand=1, fold_repeats=False)"
    )
    assert [label for label in explorer.labels() if label.startswith("p ×")] == ["p ×7"]


def test_each_entry_of_a_returned_dict_is_named_on_its_own_line(lab):
    explorer = lab.explore(
        "gx.explore(lambda x: {f'the {f}': getattr(jnp, f)(x) for f in ('sin', 'cos', 'exp', 'tan')}, jnp.ones(2))"
    )
    labels = explorer.cy("(cy) => cy.$('edge[ink]').map((e) => [e.source().data('label'), e.data('label')])")
    assert dict(labels) == {f: f"as ['the {f}']" for f in ("sin", "cos", "exp", "tan")}
    assert explorer.legibility()["collisions"] == []
