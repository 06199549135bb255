"""An exported page in the system's Firefox, driven through WebDriver BiDi: Playwright needs a build of its own."""

import itertools
import json
import re
import shutil
import subprocess

import pytest
import websocket

from tests.browser.harness import PATIENCE
from tests.screen import samples

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = pytest.mark.skipif(FIREFOX is None, reason="there is no Firefox")
CY = "document.querySelector('.gx-surface')._cyreg.cy"


class Firefox:
    def __init__(self, address):
        self.socket = websocket.create_connection(
            f"{address}/session", PATIENCE / 1000, suppress_origin=True, http_no_proxy=["127.0.0.1"]
        )
        self.numbers = itertools.count()
        self.ask("session.new", capabilities={})
        self.context = self.ask("browsingContext.create", type="tab")["context"]

    def ask(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.numbers), "method": method, "params": params}))
        reply = json.loads(self.socket.recv())
        assert reply["type"] == "success", reply
        return reply["result"]

    def value(self, expression):
        """Once the explorer is at rest."""
        script = f"""(async () => {{
            for (let calm = 0; calm < 5; calm = document.querySelector(".gx")?.ariaBusy == "false" ? calm + 1 : 0)
                await new Promise(requestAnimationFrame);
            return JSON.stringify({expression});
        }})()"""
        reply = self.ask(
            "script.evaluate", expression=script, target={"context": self.context}, awaitPromise=True
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def click(self, x, y):
        steps = [{"type": "pointerMove", "x": round(x), "y": round(y)}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        mouse = {"type": "pointer", "id": "mouse", "actions": steps}
        self.ask("input.performActions", context=self.context, actions=[mouse])


@pytest.fixture
def firefox(tmp_path):
    command = [FIREFOX, "--headless", "--no-remote", "--profile", tmp_path, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        try:
            yield Firefox(
                next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            )
        finally:
            process.terminate()


def test_an_operation_is_followed_through_an_exported_page(firefox, tmp_path):
    run = samples.simplified_run()
    assert run["compile"].error is None
    address = run.export(tmp_path / "page.html").as_uri()
    firefox.ask("browsingContext.navigate", context=firefox.context, url=address, wait="complete")
    corner = firefox.value(f"{CY}.container().getBoundingClientRect()")
    box = firefox.value(f"{CY}.$('node[label = \"a.T @ b\"]').renderedPosition()")
    firefox.click(corner["x"] + box["x"], corner["y"] + box["y"])
    chosen = f"{CY}.$('node.chosen').map((node) => node.data('label'))"
    assert firefox.value(chosen) == ["a.T @ b"]

    button = firefox.value("document.querySelector('[data-stage=compile]').getBoundingClientRect()")
    firefox.click(button["x"] + 5, button["y"] + 5)
    assert firefox.value("document.querySelector('[data-stage=compile]').ariaPressed") == "true"
    assert firefox.value(chosen)
