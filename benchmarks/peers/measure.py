"""Runs one tool on one file in a fresh browser, and measures it."""

import json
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

import nbformat
import psutil
from playwright.sync_api import Error as BrowserError
from playwright.sync_api import Page
from playwright.sync_api import TimeoutError as BrowserTimeout

from tests.browser.harness import Jupyter, chromium, new_page

from .tools import Tool

Start = Callable[[], None]
#: No name but loopback's leads anywhere.
_OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
#: How long a page gets to finish what it does by itself, before the clock starts.
_SETTLING_MS = 2000
#: Looks for the picture, and logs the time at which the frame that has it is done.
#: To look at every frame would keep the browser drawing, on a core that the tool needs.
_LOOKOUT = """(function look() {
    const tell = (news) => console.log(JSON.stringify({lookout: true, time: Date.now() / 1000, ...news}));
    try {
        const boxes = BOXES;
        if (boxes) requestAnimationFrame(() => requestAnimationFrame(() => tell({boxes})));
        else setTimeout(look, 10);
    } catch (error) {
        tell({error: error.message});
    }
})()"""


@dataclass
class Outcome:
    seconds: float = 0
    boxes: int = 0
    memory: int = 0
    output: int = 0
    failure: str = ""


def measure(tool: Tool, stem: Path, timeout: float) -> Outcome:
    file = next((file for suffix in tool.reads if (file := stem.with_suffix(suffix)).exists()), None)
    if file is None:
        return Outcome(failure="does not read HLO")
    outcome = Outcome()
    with ExitStack() as stack:
        page = new_page(stack.enter_context(chromium(_OFFLINE)))
        # It goes in before the page's own scripts, since Netron's leave no way to run one later.
        page.add_init_script(f"{tool.listener};{_LOOKOUT.replace('BOXES', tool.boxes)}")
        loaded = _count_bytes(page)
        serving = _in_notebook(page, tool, file) if tool.cell else _served(page, tool, file, timeout)
        process, start = stack.enter_context(serving)
        page.wait_for_timeout(_SETTLING_MS)
        loaded.clear()
        stack.enter_context(_watch(process, timeout, outcome))
        began = time.time()
        try:
            page.set_default_timeout(1000 * timeout)
            with page.expect_console_message(lambda line: line.text.startswith('{"lookout"')) as logged:
                start()
            news = json.loads(logged.value.text)
            if "error" in news:
                raise RuntimeError(news["error"])
            outcome.seconds, outcome.boxes = news["time"] - began, news["boxes"]
            outcome.output = sum(size() for size in loaded)
        except (BrowserError, RuntimeError) as error:
            late = isinstance(error, BrowserTimeout) or time.time() - began >= timeout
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
            page.goto(url, wait_until="domcontentloaded")

        try:
            if not process.stdout.readline():
                raise SystemExit(
                    f'{tool.name} did not start; install the peers with pip install -e ".[peers]"'
                )
            yield process.pid, start
        finally:
            process.kill()


@contextmanager
def _in_notebook(page: Page, tool: Tool, file: Path) -> Iterator[tuple[int, Start]]:
    with tempfile.TemporaryDirectory() as folder, Jupyter(folder) as jupyter:
        # JupyterLab loads MathJax for a page's first Markdown or SVG, which is no tool's doing.
        cells = [nbformat.v4.new_markdown_cell("# A notebook"), nbformat.v4.new_code_cell()]
        notebook = jupyter.open(page, notebook=nbformat.v4.new_notebook(cells=cells))
        notebook.run(f"{tool.imports}\nfile = {str(file)!r}")
        notebook.add(tool.cell)
        (kernel,) = psutil.Process(jupyter.process.pid).children()
        yield kernel.pid, lambda: page.evaluate('void jupyterapp.commands.execute("notebook:run-cell")')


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
            pages = renderers() if tick % 10 == 9 else pages  # Listing processes is slow.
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
