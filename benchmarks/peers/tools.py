"""How each tool is started, when its picture shows, and how many boxes that has."""

import select
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from playwright.sync_api import Error as BrowserError
from playwright.sync_api import Page
from playwright.sync_api import TimeoutError as BrowserTimeout

from tests.browser.harness import Jupyter, chromium, new_page

Start = Callable[[], None]


@dataclass
class Outcome:
    seconds: float = 0
    boxes: int = 0
    memory: int = 0
    output: int = 0
    failure: str = ""


@dataclass(frozen=True)
class Tool:
    name: str
    reads: tuple[str, ...]
    """The suffixes of the texts that it can read, the best first."""
    wait: Callable[[Page], int]
    """Waits for the picture, and gives the number of boxes in it."""


def _cytoscape(page: Page) -> int:
    page.wait_for_selector('.gx[aria-busy="false"] .gx-surface')
    return page.eval_on_selector(".gx-surface", "(el) => el._cyreg.cy.$('node[label]').not('.stub').length")


def _svg(page: Page) -> int:
    return page.locator("g.node").count()


def _netron(page: Page) -> int:
    shown, asked = page.locator("body.default .graph-node").first, page.locator("#message-button:visible")
    shown.or_(asked).first.wait_for()
    if not shown.count():
        if "long time" not in (message := page.locator("#message-text").inner_text()):
            raise RuntimeError(message)
        shown.wait_for()  # It warns of a slow layout, and goes on unless it is told to cancel.
    return page.locator(".graph-node").count()


# Model Explorer draws with WebGL what its worker has laid out, so the worker's answer is the earliest it can show.
_LISTEN = """window.Worker = class extends Worker {
    constructor(...args) {
        super(...args);
        this.addEventListener("message", ({data}) => { window.laidOut ??= data.modelGraph; });
    }
};"""


def _model_explorer(page: Page) -> int:
    page.wait_for_function("window.laidOut")
    return page.evaluate("laidOut.rootNodes.length")


_PLAIN_CYTOSCAPE = """\
module = _hlo.hlo_module_from_text(open({file!r}).read())
instructions = [i for computation in module.computations() for i in computation.instructions()]
widget = ipycytoscape.CytoscapeWidget()
widget.graph.add_graph_from_json({{
    "nodes": [{{"data": {{"id": i.name}}}} for i in instructions],
    "edges": [{{"data": {{"source": o.name, "target": i.name}}}} for i in instructions for o in i.operands()],
}}, directed=True)
widget.set_layout(name="dagre")
widget"""


def _ipycytoscape(page: Page) -> int:
    graph = "document.querySelector('.custom-widget')?._cyreg?.cy"
    page.wait_for_function(f"{graph}?.edges().length && {graph}.nodes().last().position('y')")
    return page.evaluate(f"{graph}.nodes().length")


TOOLS = {
    "graphviz_ext": Tool("ours", (".mlir", ".hlo"), _cytoscape),
    "XLA DOT + Graphviz": Tool("graphviz", (".hlo",), _svg),
    "Model Explorer": Tool("model_explorer", (".mlir",), _model_explorer),
    "Netron": Tool("netron", (".mlir",), _netron),
    "ipycytoscape": Tool("ipycytoscape", (".hlo",), _ipycytoscape),
}


def measure(tool: Tool, stem: Path, timeout: float) -> Outcome:
    file = next((file for suffix in tool.reads if (file := stem.with_suffix(suffix)).exists()), None)
    if file is None:
        return Outcome(failure="does not read HLO")
    outcome = Outcome()
    with ExitStack() as stack:
        page = new_page(stack.enter_context(chromium()))
        page.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "file:", "blob:")), lambda r: r.abort()
        )
        if tool.name == "model_explorer":
            page.add_init_script(_LISTEN)
        loaded = _count_bytes(page)
        serving = (
            _in_notebook(page, file) if tool.name == "ipycytoscape" else _served(page, tool, file, timeout)
        )
        process, start = stack.enter_context(serving)
        loaded.clear()
        stack.enter_context(_watch(process, timeout, outcome))
        began = time.perf_counter()
        try:
            page.set_default_timeout(1000 * timeout)
            start()
            outcome.boxes = tool.wait(page)
            outcome.seconds = time.perf_counter() - began
            outcome.output = sum(size() for size in loaded)
        except (BrowserError, RuntimeError) as error:
            late = isinstance(error, BrowserTimeout) or time.perf_counter() - began >= timeout
            outcome.failure = f"over {timeout:g} s" if late else f"failed: {str(error).splitlines()[0][:80]}"
        else:
            with suppress(BrowserError):
                page.wait_for_timeout(500)
                page.screenshot(path=f"{stem}-{tool.name}.png", timeout=5000)
    return outcome


@contextmanager
def _served(page: Page, tool: Tool, file: Path, timeout: float) -> Iterator[tuple[int, Start]]:
    command = [sys.executable, "-m", "benchmarks.peers.serve", tool.name, str(file)]
    pipes: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        assert process.stdin and process.stdout

        def start() -> None:
            print(file=process.stdin)
            url = (
                process.stdout.readline().strip()
                if select.select([process.stdout], [], [], timeout)[0]
                else ""
            )
            if not url:
                raise RuntimeError("its Python side gave no picture")
            if url.startswith("http"):  # Netron would ask about cookies first.
                page.context.add_cookies([{"name": "consent", "value": "1", "url": url}])
            page.goto(url)

        try:
            if not process.stdout.readline():
                raise SystemExit(
                    f'{tool.name} did not start; install the peers with pip install -e ".[peers]"'
                )
            yield process.pid, start
        finally:
            process.kill()


@contextmanager
def _in_notebook(page: Page, file: Path) -> Iterator[tuple[int, Start]]:
    with tempfile.TemporaryDirectory() as folder, Jupyter(folder) as jupyter:
        notebook = jupyter.open(page)
        notebook.run("import ipycytoscape\nfrom jaxlib import _hlo")
        (kernel,) = psutil.Process(jupyter.process.pid).children()
        yield kernel.pid, lambda: notebook.run(_PLAIN_CYTOSCAPE.format(file=str(file)))


def _count_bytes(page: Page) -> list[Callable[[], int]]:
    """A list that grows by a function for the size of each thing that the page loads."""
    loaded: list[Callable[[], int]] = []

    def size(request: Any) -> int:
        if request.url.startswith("file:"):
            return Path(request.url.removeprefix("file://")).stat().st_size
        return max(0, request.sizes()["responseBodySize"]) if request.url.startswith("http") else 0

    page.on("requestfinished", lambda request: loaded.append(lambda: size(request)))
    page.on("websocket", lambda ws: ws.on("framereceived", lambda data: loaded.append(data.__len__)))
    return loaded


@contextmanager
def _watch(pid: int, timeout: float, outcome: Outcome) -> Iterator[None]:
    """Samples memory, and ends the browser's page if it hangs past the time limit."""

    def renderers() -> list[psutil.Process]:
        found = []
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * ("--type=renderer" in " ".join(child.cmdline()))
        return found

    def resident(processes: list[psutil.Process]) -> int:
        sizes = []
        for process in processes:
            with suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
        return max(sizes, default=0)

    done, deadline = threading.Event(), time.monotonic() + timeout
    python, pages = psutil.Process(pid), renderers()
    blank = resident(pages)

    def sample() -> None:
        nonlocal pages
        for tick in range(sys.maxsize):
            pages = renderers() if tick % 5 == 4 else pages  # Listing processes is slow.
            outcome.memory = max(outcome.memory, resident([python]) + max(0, resident(pages) - blank))
            if time.monotonic() > deadline + 1 and not outcome.seconds:
                for process in (python, *pages):
                    with suppress(psutil.Error):
                        process.kill()
            if done.wait(0.1):
                return

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
