"""Real Jupyter on loopback and the system's Chromium, for the browser tests, screenshots and benchmarks."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parent.parent.parent
PATIENCE = int(os.environ.get("BROWSER_TIMEOUT", "90")) * 1000
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_SETTINGS = {
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
}


@contextmanager
def chromium(*flags):
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        raise RuntimeError("no Chromium on PATH; install it, or name it in $CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*_FLAGS, *flags])
        try:
            yield browser
        finally:
            browser.close()


def new_page(browser, width=1280, height=1000, **options):
    """A page whose ``errors`` are its uncaught exceptions."""
    page = browser.new_page(viewport={"width": width, "height": height}, **options)
    page.set_default_timeout(PATIENCE)
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    return page


def until(explorer, check):
    """Changes made in Python reach the page a moment later, and the other way round."""
    for _ in range(100):
        if check():
            return
        explorer.page.wait_for_timeout(100)
    assert check()


_LEGIBILITY = """(root) => {
    const surface = root.querySelector(".gx-surface");
    const [cy, frame] = [surface._cyreg.cy, surface.getBoundingClientRect()];
    const only = {includeNodes: false, includeEdges: false, includeOverlays: false};
    const drawn = cy.$("[ink]").map((each) => {
        const {x1, y1, x2, y2} = each.renderedBoundingBox(only);
        const slack = 4 * cy.zoom();  // Cytoscape pads a label's box.
        return {text: each.data("label"), x1: x1 + slack, y1: y1 + slack, x2: x2 - slack, y2: y2 - slack};
    });
    const lettered = [...root.querySelectorAll(".gx-canvas svg text")].map((text) => {
        const {left, top, right, bottom} = text.getBoundingClientRect();
        const [x1, y1, x2, y2] = [left - frame.left, top - frame.top + 2, right - frame.left, bottom - frame.top - 2];
        return {text: text.textContent, x1, y1, x2, y2};
    });
    const texts = [...drawn, ...lettered];
    const collisions = texts.flatMap((a, i) => texts.slice(0, i)
        .filter((b) => a.x1 < b.x2 && b.x1 < a.x2 && a.y1 < b.y2 && b.y1 < a.y2).map((b) => [a.text, b.text]));
    const all = cy.nodes().renderedBoundingBox();
    const share = (low, high, room) => (Math.min(high, room + 2) - Math.max(low, -2)) / (high - low);
    const whole = Math.min(share(all.x1, all.x2, cy.width()), share(all.y1, all.y2, cy.height()));
    return {whole, zoom: cy.zoom(), collisions, size: [all.w, all.h].map((size) => Math.round(size / cy.zoom()))};
}"""


class Jupyter:
    """One server, with JupyterLab, Notebook 7 and the classic notebook, that keeps all its files in ``folder``."""

    def __init__(self, folder):
        self.folder, self.token = Path(folder), secrets.token_hex(16)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]

    def __enter__(self):
        names = (
            "JUPYTER_CONFIG",
            "JUPYTER_DATA",
            "JUPYTER_RUNTIME",
            "JUPYTERLAB_SETTINGS",
            "JUPYTERLAB_WORKSPACES",
        )
        env = {f"{name}_DIR": str(self.folder / name.lower()) for name in names}
        env |= {
            "IPYTHONDIR": str(self.folder / "ipython"),
            "PYTHONPATH": str(ROOT),
            "JUPYTER_TOKEN": self.token,
        }
        for name, settings in _SETTINGS.items():
            path = Path(env["JUPYTERLAB_SETTINGS_DIR"], f"{name}.jupyterlab-settings")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(settings))
        command = [
            *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"),
            f"--port={self.port}",
            f"--ServerApp.root_dir={self.folder}",
            "--ServerApp.port_retries=0",
            "--ServerApp.jpserver_extensions=jupyter_lsp=False",
            "--LabApp.expose_app_in_browser=True",
            "--JupyterNotebookApp.expose_app_in_browser=True",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]
        log = self.folder / "server.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(command, env=os.environ | env, stdout=output, stderr=output)
        deadline = time.monotonic() + PATIENCE / 1000
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.api("status")
                return self
            except OSError:
                time.sleep(0.2)
        self.__exit__()
        raise RuntimeError(f"Jupyter did not start:\n{log.read_text()}")

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def url(self, path):
        return f"http://127.0.0.1:{self.port}/{path}?token={self.token}"

    def api(self, path, method="GET"):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(self.url(f"api/{path}"), method=method), timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def open(self, page, app="lab", notebook=None):
        """Opens a notebook, by default an empty one, in "lab", "notebook" or "classic"."""
        name = f"n{secrets.token_hex(4)}"
        notebook = notebook or nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        folder = {
            "lab": f"lab/workspaces/{name}/tree",
            "notebook": "notebooks",
            "classic": "nbclassic/notebooks",
        }
        page.goto(self.url(f"{folder[app]}/{name}.ipynb"))
        opened = (ClassicNotebook if app == "classic" else Notebook)(page, self.folder / f"{name}.ipynb")
        opened.wait_for_kernel()
        if app == "lab":
            page.evaluate("jupyterapp.shell.collapseLeft()")
        return opened


class Notebook:
    _PANEL = "jupyterapp.shell.currentWidget"

    def __init__(self, page, path):
        self.page, self.path = page, path

    def wait_for_kernel(self):
        self.page.wait_for_function(
            f"window.{self._PANEL.replace('.', '?.')}?.sessionContext?.session?.kernel?.status == 'idle'"
        )

    def command(self, name, **args):
        self.page.evaluate(
            "async ([name, args]) => void (await jupyterapp.commands.execute(name, args))", [name, args]
        )

    def add(self, code):
        """Makes code the last cell and the active one, and gives its index."""
        return self.page.evaluate(
            f"""(source) => {{
                const notebook = {self._PANEL}.content;
                notebook.model.sharedModel.addCell({{cell_type: "code", source, metadata: {{trusted: true}}}});
                return notebook.activeCellIndex = notebook.widgets.length - 1;
            }}""",
            code,
        )

    def run(self, code):
        """Runs code in a new last cell, and gives that cell's locator. An exception in it is raised here."""
        index = self.add(code)
        error = self.page.evaluate(
            f"""async (index) => {{
                await jupyterapp.commands.execute("notebook:run-cell");
                const outputs = {self._PANEL}.content.widgets[index].model.outputs.toJSON();
                return outputs.find((output) => output.output_type == "error")?.traceback.join("\\n");
            }}""",
            index,
        )
        if error:
            raise RuntimeError(error)
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def explore(self, code):
        """Runs code that displays an explorer, and gives it once it is drawn."""
        return Explorer(self.run(code).locator(".gx").last).ready()

    def value(self, expression):
        """The value of an expression in the kernel, through JSON."""
        reply = self.page.evaluate(
            f"""async (value) => {{
                const request = {{code: "", silent: true, user_expressions: {{value}}}};
                const reply = await {self._PANEL}.sessionContext.session.kernel.requestExecute(request).done;
                return reply.content.user_expressions.value;
            }}""",
            f"__import__('json').dumps({expression}).encode().hex()",
        )
        if reply["status"] != "ok":
            raise RuntimeError(f"{reply['ename']}: {reply['evalue']}")
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def close(self):
        self.page.evaluate(f"{self._PANEL}.sessionContext.shutdown()")
        self.page.close()


class ClassicNotebook(Notebook):
    """The front end that takes ipywidgets 7."""

    def wait_for_kernel(self):
        self.page.wait_for_function("window.Jupyter?.notebook?.kernel?.info_reply?.status == 'ok'")
        self.page.wait_for_function("'jupyter.widget' in Jupyter.notebook.kernel.comm_manager.targets")

    def run(self, code):
        index, error = self.page.evaluate(
            """(source) => new Promise((resolve) => {
                const cell = Jupyter.notebook.insert_cell_at_bottom("code");
                cell.set_text(source);
                cell.events.on("finished_execute.CodeCell", (_, done) => {
                    const error = cell.output_area.outputs.find((output) => output.output_type == "error");
                    if (done.cell == cell) resolve([Jupyter.notebook.ncells() - 1, error?.traceback.join("\\n")]);
                });
                cell.execute();
            })""",
            code,
        )
        if error:
            raise RuntimeError(error)
        return self.page.locator("#notebook .cell").nth(index)

    def value(self, expression):
        return json.loads(
            self.run(f"print(__import__('json').dumps({expression}))").locator("pre").last.inner_text()
        )

    def close(self):
        self.page.evaluate("new Promise((done) => Jupyter.notebook.session.delete(done, done))")
        self.page.close()


class Explorer:
    """An explorer in a page, as its user sees and handles it."""

    def __init__(self, root):
        self.root, self.page = root, root.page

    def ready(self):
        """Waits until nothing is being computed or laid out."""
        self.root.scroll_into_view_if_needed()
        self.root.evaluate(
            """async (root, patience) => {
                const deadline = Date.now() + patience;
                for (let calm = 0; calm < 3; calm = root.ariaBusy == "false" ? calm + 1 : 0) {
                    if (Date.now() > deadline) throw new Error("still busy: " + root.innerText);
                    await new Promise(requestAnimationFrame);
                }
            }""",
            PATIENCE,
        )
        return self

    def cy(self, function, argument=None):
        """Calls a JavaScript function with the cytoscape instance."""
        return self.root.locator(".gx-surface").evaluate(
            f"(el, arg) => ({function})(el._cyreg.cy, arg)", argument
        )

    def labels(self, selector="node"):
        return self.cy("(cy, selector) => cy.$(selector).map((e) => e.data('label'))", selector)

    def legibility(self):
        """The share of the picture's width and height that is in sight, the zoom, and the texts that collide."""
        return self.root.evaluate(_LEGIBILITY)

    def click(self, label, button="left"):
        """Clicks with the real mouse on the first box, heading or edge label that starts with this text."""
        self.root.locator(".gx-canvas").scroll_into_view_if_needed()
        position = self.cy(
            """(cy, label) => {
                const all = cy.$("[label]").not(".stub").filter((e) => e.data("label").startsWith(label));
                const found = all.filter((e) => e.data("label") == label)[0] ?? all[0];
                if (!found) throw new Error(`no ${label} in ${cy.nodes().map((n) => n.data("label"))}`);
                const where = () => {
                    if (found.isEdge()) {
                        const [{x, y}, zoom] = [found.renderedMidpoint(), cy.zoom()];
                        return {x: x + found.data("textX") * zoom, y: y + found.data("textY") * zoom};
                    }
                    const {x1, y1} = found.renderedBoundingBox();
                    return found.isParent() ? {x: x1 + 14, y: y1 + 12} : found.renderedPosition();
                };
                const {x, y} = where();
                if (x < 5 || y < 5 || x > cy.width() - 150 || y > cy.height() - 5) {
                    cy.panBy({x: cy.width() / 2 - x, y: cy.height() / 2 - y});
                }
                return where();
            }""",
            label,
        )
        self.page.wait_for_timeout(360)  # or it might count as a double click
        self.root.locator(".gx-canvas").click(position=position, button=button)
        return self.ready()

    def press(self, key):
        self.root.press(key)
        return self.ready()

    def stage(self, key):
        self.root.locator(f'[data-stage="{key}"]').click()
        return self.ready()

    def overlay(self, name):
        self.root.get_by_label("Overlay", exact=True).select_option(name)
        return self.ready()

    def search(self, query):
        """Types a query and goes to its first hit."""
        self.root.get_by_label("Search the graph").fill(query)
        self.root.get_by_label("Search the graph").press("Enter")
        return self.press("Shift")

    def button(self, name):
        self.root.get_by_role("button", name=name).first.click()
        return self.ready()

    def text(self, selector):
        return self.root.locator(selector).inner_text()
