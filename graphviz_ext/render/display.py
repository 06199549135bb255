"""Showing something in a notebook: a still picture, and after it the explorer, which hides the picture."""

import base64
import secrets
import warnings
from typing import Any

import IPython.display
from IPython import get_ipython

from ..model import GraphWarning, Overlay
from ..view import View
from .dot import to_dot
from .explorer import Explorer
from .graphviz import draw

#: A view with more boxes than this is slow to draw in one piece, so its still has the outer groups closed.
_LARGEST_STILL = 150


def display(thing: object, **options: Any) -> None:
    """The picture is an output of its own: a notebook without its widget shows nothing else of that output."""
    if not _has_front_end():
        print(repr(thing))
        return
    explorer = thing if isinstance(thing, Explorer) else Explorer(thing, **options)
    explorer._still = explorer._still or f"gx-still-{secrets.token_hex(6)}"
    overlay = explorer._live().overlay
    caption = explorer._outline["error"] or (overlay.summary if overlay else "")
    text = {"text/plain": f"{explorer!r}\n{caption}".strip()}
    try:
        IPython.display.display(_still(explorer.view, overlay, caption, explorer._still) | text, raw=True)
    except Exception as error:
        warnings.warn(f"there is no still picture: {error}", GraphWarning, stacklevel=2)
    data, metadata = explorer._repr_mimebundle_() or ({}, {})
    IPython.display.display(data | text, metadata=metadata, raw=True)


def _has_front_end() -> bool:
    shell = get_ipython()
    return shell is not None and type(shell).__name__ != "TerminalInteractiveShell"


def _still(view: View, overlay: Overlay | None, caption: str, token: str) -> dict[str, str]:
    """As SVG, and as PNG for a notebook that is not trusted."""
    depths: dict[str | None, int] = {None: 0}
    for box in view.nodes:
        depths[box.id] = depths[box.parent] + 1
    for depth in range(max(depths.values()) - 1, 0, -1):
        if len(view.nodes) > _LARGEST_STILL:
            view = view.with_expanded(id for id in view.expanded if depths.get(id, depth) < depth)
    svg, png = draw(to_dot(view, overlay, picture=True, caption=caption), "svg", "png")
    markup = svg.decode().partition("<svg ")[2]
    return {"image/svg+xml": f'<svg id="{token}" {markup}', "image/png": base64.b64encode(png).decode()}
