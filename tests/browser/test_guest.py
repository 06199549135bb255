"""The explorer as a guest in the notebook: the host's keys, small windows, saving, and a busy kernel."""

import base64
from contextlib import contextmanager

import nbformat
import pytest

from tests.browser.conftest import PRELUDE
from tests.browser.harness import Explorer, new_page, until

SIMPLE = "run = samples.simplified_run(); ex = run.show(); ex"


#: The controls that are not wholly inside the explorer, or that something else covers.
OUT_OF_REACH = """(root) => [...root.querySelectorAll(".gx-bar :is(button, select, input), .gx-zoom button")]
    .filter((control) => control.checkVisibility())
    .filter((control) => {
        const {left, right, top, bottom} = control.getBoundingClientRect();
        const at = (x) => control.contains(document.elementFromPoint(x, (top + bottom) / 2));
        return !at(left + 2) || !at(right - 2);
    })
    .map((control) => control.title || control.placeholder)"""


def in_sight(explorer):
    """Whether the middle of the selected box is on the canvas."""
    return explorer.cy(
        """(cy) => {
            const {x, y} = cy.$("node.chosen")[0].renderedPosition();
            return x > 0 && y > 0 && x < cy.width() && y < cy.height();
        }"""
    )


@pytest.mark.parametrize("keys", ["Shift+Enter", "Control+Enter"])
def test_the_notebook_runs_the_cell_from_inside_the_explorer(lab, keys):
    lab.run("runs = []")
    lab.explore("runs.append(1); samples.simplified_run()").click("a.T @ b")
    lab.page.keyboard.press(keys)
    until(lab, lambda: lab.value("runs") == [1, 1])


def test_the_notebook_saves_from_inside_and_escape_goes_back_to_the_cell(lab):
    explorer = lab.explore("samples.simplified_run()  # saved by key").click("a.T @ b")
    lab.page.keyboard.press("Control+s")
    until(lab, lambda: "saved by key" in lab.path.read_text())
    lab.page.keyboard.press("Escape")
    assert explorer.root.evaluate("(root) => document.activeElement == root.closest('.jp-Cell')")
    cells = lab.page.locator(".jp-Cell").count()
    lab.page.keyboard.press("b")
    until(lab, lambda: lab.page.locator(".jp-Cell").count() == cells + 1)


def test_our_keys_work_after_picking_an_overlay_or_a_row(lab):
    explorer = lab.explore(SIMPLE)
    explorer.root.get_by_label("Overlay", exact=True).focus()
    explorer.overlay("cost")
    lab.page.keyboard.press("r")
    assert "transpose" in explorer.ready().labels("node")
    explorer.root.locator(".gx-report tr[tabindex]").first.click()
    lab.page.keyboard.press("ArrowRight")
    assert "lower" in explorer.ready().text('.gx-stages [aria-pressed="true"]')


@pytest.mark.parametrize(("width", "height", "area"), [(800, 600, 368), (800, 600, None), (1280, 680, None)])
def test_a_small_window_has_every_control_and_mostly_the_graph(lab, width, height, area):
    size = lab.page.viewport_size
    lab.page.set_viewport_size({"width": width, "height": height})
    try:
        explorer = lab.explore("f, args = programs.train_step(2); gx.explore(f, *args)")
        if area:
            explorer.root.evaluate(
                "(root, width) => void (root.parentElement.style.width = width + 'px')", area
            )
        explorer.root.evaluate("(root) => root.scrollIntoView({block: 'center'})")
        canvas = explorer.ready().root.locator(".gx-canvas")
        assert canvas.bounding_box()["height"] > 0.7 * explorer.root.bounding_box()["height"] > 300
        explorer.search("block_1 softmax").root.focus()
        whole, notebook = explorer.root.bounding_box(), lab.page.locator(".jp-Notebook").bounding_box()
        assert (
            notebook["y"] <= whole["y"] and whole["y"] + whole["height"] <= notebook["y"] + notebook["height"]
        )
        assert explorer.root.evaluate(OUT_OF_REACH) == []
        graph = canvas.bounding_box()
        assert graph["width"] * graph["height"] > 0.45 * whole["width"] * whole["height"]
        assert in_sight(explorer) and explorer.root.locator(".gx-title").is_visible()
    finally:
        lab.page.set_viewport_size(size)


def test_a_reopened_notebook_has_the_latest_picture_and_no_error(browser, jupyter):
    notebook = jupyter.open(page := new_page(browser))
    graph = "gx.graph(nx.DiGraph([({!r}, 'end')]))".format
    explorer = notebook.explore(f"import graphviz_ext as gx, networkx as nx\nex = {graph('old')}.show(); ex")
    notebook.run(f"ex.push({graph('new')})")
    until(explorer, lambda: "new" in explorer.labels())
    assert page.locator(".jp-OutputArea img").is_hidden()
    notebook.command("docmanager:save")
    [still] = [out.data for cell in nbformat.read(notebook.path, 4).cells for out in cell.outputs][1:]
    assert ">new<" in still["image/svg+xml"] and ">old<" not in still["image/svg+xml"]

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.reload()
    notebook.wait_for_kernel()
    error = page.get_by_text("model not found")
    error.wait_for(state="attached")
    image = page.locator(".jp-OutputArea img")
    assert error.is_hidden() and image.is_visible()
    assert b">new<" in base64.b64decode(image.get_attribute("src").partition(",")[2])
    notebook.close()


def test_a_click_that_a_busy_kernel_has_not_heard_says_so(browser, jupyter, tmp_path):
    """Without subshells, as in Colab, a widget's messages wait behind the cells."""
    notebook = jupyter.open(new_page(browser))
    kernel = "jupyterapp.shell.currentWidget.sessionContext.session.kernel"
    notebook.page.evaluate(f"{kernel}.commsOverSubshells = 'disabled'")
    explorer = notebook.explore(PRELUDE + SIMPLE)
    queue = f"(code) => void {kernel}.requestExecute({{code}})"
    notebook.page.evaluate(
        queue, f"import os, time\nwhile not os.path.exists('{tmp_path}/go'): time.sleep(0.05)"
    )
    notebook.page.evaluate(queue, "before = list(ex.selection)")
    explorer.click("a.T @ b").click("T")
    note = explorer.root.get_by_text("A cell that was already queued reads the selection before")
    note.wait_for()
    notebook.page.evaluate(queue, "after = [ex.view.graph[id].op for id in ex.selection]")
    (tmp_path / "go").touch()
    note.wait_for(state="hidden")
    assert notebook.value("[before, after]") == [[], ["transpose"]]
    notebook.close()


def test_none_clears_the_selection_and_the_groups(lab):
    explorer = lab.explore("f, args = programs.mlp_grad(); ex = gx.explore(f, *args).show(); ex").click(
        "x @ w"
    )
    until(lab, lambda: lab.value("ex.selection"))
    lab.run("ex.selection = None; ex.expanded = None")
    until(explorer, lambda: explorer.labels("node:parent") == explorer.labels("node.chosen") == [])
    assert "x @ w" in explorer.click("forward").search("dot_general").labels()


def test_an_assigned_run_and_trailing_options_show_a_picture(lab):
    explorer = lab.explore("run = %graph samples.simplified(jnp.ones((3, 4)), jnp.ones((3, 5))) --raw")
    assert "transpose" in explorer.labels("node") and lab.page.locator(".gx").count() == 1


def test_a_function_without_operations_says_so(lab):
    explorer = Explorer(lab.run("%graph (lambda: None)()").locator(".gx")).ready()
    note = "(canvas) => getComputedStyle(canvas, '::after').content"
    assert "no operations" in explorer.root.locator(".gx-canvas").evaluate(note)


CHAIN = (
    "import networkx as nx\ngraph = gx.graph(nx.path_graph(60, nx.DiGraph)); last = graph.nodes[-1]\n"
    "ex = graph.show(expand='all', fold_repeats=False); ex"
)


@contextmanager
def collapsed(lab, explorer):
    """The outputs are out of the page meanwhile. Gives a way to call a function with cytoscape."""
    surface = explorer.root.locator(".gx-surface").element_handle()

    def cy(function):
        return surface.evaluate(f"(surface) => ({function})(surface._cyreg.cy)")

    lab.command("notebook:hide-all-cell-outputs")
    until(explorer, lambda: cy("(cy) => !cy.width()"))
    yield cy
    lab.command("notebook:show-all-cell-outputs")
    explorer.ready()


@pytest.mark.parametrize("change", ["ex.selection = [last.id]", "ex.push(graph); ex.selection = [last.id]"])
def test_what_python_selects_in_a_hidden_explorer_is_in_sight_when_it_is_shown(lab, change):
    explorer = lab.explore(CHAIN)
    explorer.root.hover()  # The pointer's return makes cytoscape measure itself before the camera does.
    with collapsed(lab, explorer) as cy:
        lab.value(f"exec({change!r})")
        until(explorer, lambda: cy("(cy) => cy.$('node.chosen').length"))
    until(explorer, lambda: in_sight(explorer))


def test_an_explorer_that_was_hidden_keeps_its_place_and_zoom(lab):
    explorer = lab.explore(CHAIN).press("+")
    lab.page.mouse.move(0, 0)
    explorer.cy("(cy) => void cy.panBy({x: 0, y: -900})")
    before = explorer.cy("(cy) => [cy.pan(), cy.zoom()]")
    with collapsed(lab, explorer):
        pass
    assert explorer.cy("(cy) => [cy.pan(), cy.zoom()]") == before
