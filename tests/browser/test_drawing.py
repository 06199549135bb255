"""When the explorer draws, what it draws, and what it does before it has the graph's nodes."""

import re

import pytest

from tests.browser.harness import Explorer

#: Holds back an explorer's nodes, as a large graph does, until `release()` is called.
WITHOUT_NODES = """\
from graphviz_ext.render.screen import Screen
from graphviz_ext.render.subject import Subject
from graphviz_ext.render.explorer import Explorer
subject = Subject(samples.simplified_run())
ex, screen = Explorer(subject), Screen.first(subject)
ex._send_picture(screen)
release = lambda: ex._send_nodes(screen)
ex
"""

#: The canvas's colour just inside a box's left end, and the colour that the box should have.
COLOURS = """(cy, id) => {
    const node = cy.getElementById(id);
    const {x, y} = node.renderedPosition();
    const canvas = cy.container().querySelector('canvas[data-id$="node"]');
    const pixel = canvas.getContext("2d").getImageData(x - node.renderedWidth() / 2 + 5, y, 1, 1).data;
    return [[...pixel], [...node.numericStyle("background-color"), 255]];
}"""

#: How often the page's scripts ask for a frame in a second.
FRAMES_ASKED_FOR = """async () => {
    const ask = window.requestAnimationFrame;
    let asked = 0;
    window.requestAnimationFrame = (draw) => (asked++, ask(draw));
    await new Promise((go) => setTimeout(go, 1000));
    window.requestAnimationFrame = ask;
    return asked;
}"""


def test_an_explorer_at_rest_lets_the_browser_rest(lab):
    lab.explore("samples.simplified_run()").click("a.T @ b")
    assert any(lab.page.evaluate(FRAMES_ASKED_FOR) == 0 for _ in range(10))


@pytest.mark.parametrize("length, seen_whole", [(60, False), (700, True)])
def test_a_box_that_was_out_of_sight_is_drawn_and_can_be_clicked(lab, length, seen_whole):
    # Seen whole, the long one has more elements than are drawn directly.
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
    drawn, wanted = explorer.ready().cy(COLOURS, id)
    assert drawn == wanted
    assert explorer.click(label).labels("node.chosen") == [label]


def picture_without_nodes(lab):
    explorer = Explorer(lab.run(WITHOUT_NODES).locator(".gx"))
    lab.page.wait_for_function("document.querySelector('.gx-surface')?._cyreg.cy.nodes().length")
    assert explorer.root.get_attribute("aria-busy") == "true"
    return explorer


def test_a_click_before_the_nodes_have_come_selects_when_they_do(lab):
    explorer = picture_without_nodes(lab)
    explorer.cy("(cy) => void cy.nodes().filter((n) => n.data('label') == 'a.T @ b').emit('tap')")
    assert explorer.labels("node.chosen") == []
    lab.run("release()")
    assert explorer.ready().labels("node.chosen") == ["a.T @ b"]
    assert "dot_general" in explorer.text(".gx-side")


def test_a_search_before_the_nodes_have_come_finds_them_when_they_do(lab):
    explorer = picture_without_nodes(lab)
    explorer.root.get_by_label("Search the graph").fill("dot_general")
    explorer.root.get_by_label("Search the graph").press("Enter")
    lab.run("release()")
    assert explorer.ready().labels("node.chosen") == ["a.T @ b"]


def test_the_still_picture_stays_where_the_page_cannot_lay_out(jupyter, page):
    page.add_init_script(
        "Worker.prototype.postMessage = function () { this.dispatchEvent(new ErrorEvent('error')); }"
    )
    notebook = jupyter.open(page)
    cell = notebook.run("import graphviz_ext as gx, networkx as nx\ngx.graph(nx.DiGraph([(1, 2)]))")
    cell.get_by_text("The graph could not be drawn").wait_for()
    assert cell.locator("img").is_visible()
    notebook.close()


def test_a_summary_that_comes_late_moves_nothing(lab):
    explorer = lab.explore(
        "import threading, graphviz_ext.render.screen as screen\n"
        "from unittest import mock\n"
        "go, complete = threading.Event(), screen.Screen.complete\n"
        "held = mock.patch.object(screen.Screen, 'complete', lambda self: (go.wait(60), complete(self)))\n"
        "large = mock.patch('graphviz_ext.render.subject._QUICKLY_READ', 0)\n"
        "held.start(), large.start()\n"
        "samples.simplified_run()"
    )
    places = (
        "(cy) => [cy.container().getBoundingClientRect().height, cy.nodes().map((n) => n.renderedPosition())]"
    )
    try:
        explorer.stage("compile")
        assert explorer.text(".gx-summary") == "From hlo to compile: comparing …"
        before = explorer.cy(places), explorer.root.bounding_box()["height"]
    finally:
        lab.run("go.set(), mock.patch.stopall();")
    explorer.root.get_by_text("operations became").wait_for()
    assert (explorer.ready().cy(places), explorer.root.bounding_box()["height"]) == before


def test_an_edge_reports_the_type_that_arrives(lab):
    explorer = lab.explore("gx.explore(lambda x: jnp.sin(x[1:].astype('bfloat16')), jnp.ones(4))")
    panel = explorer.click("[1:] !bf16").root.inner_text()
    assert re.search(r"type\s+bf16\[3\]", panel)
    explorer.page.mouse.move(0, 0)
    explorer.click("[1:] !bf16")
    assert "bf16[3]" in explorer.root.locator(".gx-surface").get_attribute("title")


def test_a_stub_counts_arrays_and_not_their_uses(lab):
    explorer = lab.explore(
        "def inner(p, x):\n    for k in 'abcdefg':\n        x = jnp.sin(x @ p[k]) @ p[k]\n    return x\n"
        "def outer(p, x): return jnp.cos(inner(p, x))\n"
        "def top(p, x): return outer(p, x).sum()\n"
        "gx.explore(top, dict.fromkeys('abcdefg', jnp.eye(2)), jnp.ones(2)).show(expand=1, fold_repeats=False)"
    )
    assert [label for label in explorer.labels() if label.startswith("p ×")] == ["p ×7"]
