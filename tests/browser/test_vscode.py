"""VS Code's stand-in: a page that picks and places outputs as its notebook does, under its policies."""

import nbformat
import pytest
from nbclient import NotebookClient

from tests.browser.harness import Explorer

#: As far as it concerns us, from ``extensions/ipynb/src/deserializers.ts``.
MIME_ORDER = ["application/vnd.", "text/html", "image/png", "image/svg+xml", "text/plain"]
#: A notebook has no policy unless ``notebook.experimental.enableCsp`` is set. This one forbids blob addresses.
EXPERIMENTAL = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; "
    "img-src https: http: data:; font-src https:; connect-src https:; child-src https: data:"
)
#: The same with blob addresses, which anywidget itself needs, and the webview guide asks for workers.
WITH_BLOBS = EXPERIMENTAL.replace("data:", "data: blob:").replace("'unsafe-eval'", "'unsafe-eval' blob:")
WITH_BLOBS = WITH_BLOBS.replace("connect-src", "connect-src blob:")

HOST = """async ([outputs, widgets, order]) => {
    const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    const modelOf = (id) => {
        const { state, buffers = [] } = widgets[id];
        for (const { path, data } of buffers) state[path[0]] = new DataView(bytes(data).buffer);
        const ignore = () => {};
        return {
            get: (name) => state[name], set: (name, value) => (state[name] = value),
            on: ignore, off: ignore, send: ignore, save_changes: ignore,
            widget_manager: { get_model: async (other) => modelOf(other) },
        };
    };
    const rank = (type) => order.findIndex((start) => type.startsWith(start));
    for (const { data } of outputs) {
        const [type] = Object.keys(data).sort((a, b) => rank(a) - rank(b));
        const container = document.querySelector(".cell_container").appendChild(document.createElement("div"));
        container.className = "output_container";
        const el = container.appendChild(document.createElement("div"));
        if (type == "text/html") {
            el.innerHTML = data[type];
        } else {
            const model = modelOf(data[type].model_id);
            const script = model.get("_esm").replace(/export\\s*{(\\w+) as default};/, "return $1");
            await new Function(script)().render({ model, el });
        }
    }
}"""


@pytest.fixture(scope="module")
def executed():
    code = "import graphviz_ext as gx, networkx as nx\ngx.graph(nx.DiGraph([('first', 'second')]))"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    return NotebookClient(notebook, kernel_name="python3", timeout=120).execute()


def show(page, executed, policy, tmp_path):
    meta = f'<meta http-equiv="Content-Security-Policy" content="{policy}">' if policy else ""
    body = '<body data-vscode-theme-kind="vscode-dark"><div class="cell_container"></div>'
    (tmp_path / "host.html").write_text(f"<!doctype html>{meta}{body}")
    page.goto((tmp_path / "host.html").as_uri())
    [widgets] = executed.metadata.widgets.values()
    page.evaluate(HOST, [executed.cells[0].outputs, widgets["state"], MIME_ORDER])


@pytest.mark.parametrize("policy", ["", WITH_BLOBS], ids=["default", "with blobs"])
def test_the_explorer_works_and_hides_the_still(page, executed, policy, tmp_path):
    show(page, executed, policy, tmp_path)
    assert Explorer(page.locator(".gx")).ready().click("second").labels("node.chosen") == ["second"]
    assert page.locator("img").evaluate("(image) => image.decode().then(() => image.naturalWidth > 20)")
    page.locator("img").wait_for(state="hidden")
    assert page.errors == []


def test_a_policy_that_forbids_the_viewer_is_named(page, executed, tmp_path):
    show(page, executed, EXPERIMENTAL, tmp_path)
    assert "this host may forbid its scripts" in page.locator("body").inner_text()
