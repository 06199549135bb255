"""The hidden widget that carries the viewer to a notebook, once for all explorers."""

import hashlib
from functools import cache

import anywidget
import traitlets

from ..export.static import read_static


class Bundle(anywidget.AnyWidget):
    script = traitlets.Bytes().tag(sync=True)
    #: Tells this viewer from one that the page has from an earlier kernel.
    version = traitlets.Unicode().tag(sync=True)


@cache
def _bundle() -> Bundle:
    script = read_static("viewer.js.gz")
    return Bundle(script=script, version=hashlib.sha256(script).hexdigest())


def shared_bundle() -> Bundle:
    if _bundle().comm is None:  # closed along with all widgets
        _bundle.cache_clear()
    return _bundle()
