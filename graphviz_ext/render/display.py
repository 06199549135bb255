"""Showing something in a notebook: a still picture, and after it the explorer, which hides the picture."""

import base64
import secrets
import sys
import warnings
from typing import Any

import IPython.display
from IPython import get_ipython

from ..model import GraphWarning, Overlay
from ..view import View
from .bundle import shared_bundle
from .dot import to_dot
from .explorer import Explorer
from .graphviz import draw
from .screen import Screen
from .subject import Subject

#: A view with more boxes than this is slow to draw in one piece, so its still has the outer groups closed.
_LARGEST_STILL = 150


def display(thing: object, **options: Any) -> None:
    """The picture is an output of its own: a notebook without its widget shows nothing else of that output."""
    if not _has_front_end():
        print(repr(thing))
        return
    shared_bundle()  # The page starts it while the view is built.
    explorer = thing if isinstance(thing, Explorer) else None
    screen = explorer._live() if explorer else Screen.first(Subject(thing, **options))
    token = explorer._still if explorer and explorer._still else f"gx-still-{secrets.token_hex(6)}"
    text = {"text/plain": f"{screen.title}\n{screen.caption}".strip()}
    try:
        IPython.display.display(_still(screen.view, screen.overlay, screen.caption, token) | text, raw=True)
    except Exception as error:
        warnings.warn(f"there is no still picture: {error}", GraphWarning, stacklevel=2)
    sys.stdout.flush()  # This lets the kernel send the picture before it packs the whole graph.
    explorer = explorer or Explorer(screen)
    explorer._still = token
    data, metadata = explorer._repr_mimebundle_() or ({}, {})
    IPython.display.display(data | text, metadata=metadata, raw=True)


def get_ready() -> None:
    """Start the viewer in the page and Graphviz in the kernel, so that the first graph waits for neither."""
    if _has_front_end():
        shared_bundle()
        draw("digraph { a }", "png")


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
