"""Showing something in a notebook: the explorer, and after it a still picture, which the explorer hides."""

import base64
import secrets
import sys
import warnings
import zlib
from typing import Any

import IPython.display
from IPython import get_ipython

from ..model import GraphWarning
from ..view import View
from .bundle import shared_bundle
from .dot import to_dot
from .explorer import Explorer
from .graphviz import draw
from .screen import Screen
from .subject import Subject

#: A view with more boxes than this is slow to draw in one piece, so its still has the outer groups closed.
_LARGEST_STILL = 150
_PNG_HEADER = 33


def display(thing: object, **options: Any) -> None:
    if not _has_front_end():
        print(repr(thing))
    elif isinstance(thing, Explorer):
        screen = thing._live()
        _display_widget(thing, screen.title)
        _display_still(_still(screen, thing._still))
    else:
        _display_in_steps(Subject(thing, **options))


def _display_in_steps(subject: Subject) -> None:
    """The page works on each part while the next is made: a blank explorer, its picture, the graph's nodes."""
    explorer = Explorer(subject)
    _display_widget(explorer, f"<Explorer of {subject.run.name}>")
    if True:
        try:
            screen = Screen.first(subject, hurried=True)
            explorer._send_picture(screen)
        except BaseException:
            explorer.close()
            raise
        _flush()
    try:
        explorer._send_overlay(screen)
        still = _still(screen, explorer._still)
    finally:
        explorer._send_nodes(screen)
    _display_still(still)


def _display_widget(explorer: Explorer, text: str) -> None:
    explorer._still = explorer._still or f"gx-still-{secrets.token_hex(6)}"
    data, metadata = explorer._repr_mimebundle_() or ({}, {})
    IPython.display.display(data | {"text/plain": text}, metadata=metadata, raw=True)
    _flush()


def _display_still(still: dict[str, str] | None) -> None:
    """It is an output of its own: a notebook without its widget shows nothing else of the widget's output."""
    if still:
        IPython.display.display(still, raw=True)


def _flush() -> None:
    """Wait for the kernel's thread that sends messages, which would get little time while this one computes."""
    sys.stdout.flush()


def get_ready() -> None:
    """Start the viewer in the page and Graphviz in the kernel, so that the first graph waits for neither."""
    if _has_front_end():
        shared_bundle()
        draw("digraph { a }", "png")


def _has_front_end() -> bool:
    shell = get_ipython()
    return shell is not None and type(shell).__name__ != "TerminalInteractiveShell"


def _still(screen: Screen, token: str) -> dict[str, str] | None:
    """As SVG, and as PNG for VS Code and for a notebook that is not trusted. The token tells it to the widget."""
    try:
        dot = to_dot(_small_enough(screen.view), screen.overlay, picture=True, caption=screen.caption)
        svg, png = draw(dot, "svg", "png")
    except Exception as error:
        warnings.warn(f"there is no still picture: {error}", GraphWarning, stacklevel=2)
        return None
    return {
        "image/svg+xml": f'<svg id="{token}" {svg.decode().partition("<svg ")[2]}',
        "image/png": base64.b64encode(_with_comment(png, token)).decode(),
        "text/plain": f"{screen.title}\n{screen.caption}".strip(),
    }


def _with_comment(png: bytes, text: str) -> bytes:
    """The picture with a text chunk straight after its header."""
    chunk = b"tEXtComment\0" + text.encode()
    framed = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    return png[:_PNG_HEADER] + framed + png[_PNG_HEADER:]


def _small_enough(view: View) -> View:
    depths: dict[str | None, int] = {None: 0}
    for box in view.nodes:
        depths[box.id] = depths[box.parent] + 1
    for depth in range(max(depths.values()) - 1, 0, -1):
        if len(view.nodes) > _LARGEST_STILL:
            view = view.with_expanded(id for id in view.expanded if depths.get(id, depth) < depth)
    return view
