"""Run code in a cell of real JupyterLab and save a picture of its explorer.

    python -m scripts.screenshot out.png "f, args = programs.train_step(2); gx.explore(f, *args)" click:forward

The cell has ``gx``, ``jax``, ``jnp`` and ``tests.programs``, and the extension is loaded. Each further word is
done to the explorer in turn: ``click:LABEL``, ``search:TEXT``, ``stage:KEY``, ``overlay:NAME``, ``press:KEY``,
``button:NAME``; ``theme:Dark`` or ``theme:Light``; ``save:FILE`` for a picture on the way; ``cell:CODE`` for a
new explorer in the same kernel.
"""

import argparse
import tempfile
from collections.abc import Sequence

from tests.browser.harness import Jupyter, chromium, new_page

PRELUDE = """\
%load_ext graphviz_ext
import graphviz_ext as gx, jax, jax.numpy as jnp
from tests import programs
"""


def take(steps: Sequence[str], width: int = 1280, scale: float = 1) -> None:
    """Do steps of the form ``action:argument``, the first being a ``cell``."""
    with tempfile.TemporaryDirectory() as folder, Jupyter(folder) as jupyter, chromium() as browser:
        page = new_page(browser, width, 1400, device_scale_factor=scale)
        page.on("pageerror", lambda error: print("error in the page:", error.stack))
        notebook = jupyter.open(page)
        notebook.run(PRELUDE)
        for step in steps:
            action, _, argument = step.partition(":")
            if action == "cell":
                explorer = notebook.explore(argument)
            elif action == "theme":
                notebook.command("apputils:change-theme", theme=f"JupyterLab {argument}")
                page.locator(f'body[data-jp-theme-name="JupyterLab {argument}"]').wait_for(state="attached")
                page.locator("#jupyterlab-splash").wait_for(state="hidden")
            elif action == "save":
                page.mouse.move(0, 0)
                explorer.ready().root.screenshot(path=argument)
            else:
                getattr(explorer, action)(argument)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("picture")
    parser.add_argument("code")
    parser.add_argument("steps", nargs="*")
    parser.add_argument("--width", type=int, default=1280, help="of the browser's window")
    parser.add_argument("--scale", type=float, default=1, help="device pixels per pixel")
    options = parser.parse_intermixed_args()
    take([f"cell:{options.code}", *options.steps, f"save:{options.picture}"], options.width, options.scale)
