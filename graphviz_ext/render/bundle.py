"""The built viewer, and the hidden widget that carries it to a notebook once for all explorers."""

import hashlib
from functools import cache

import anywidget
import traitlets

from .static import read_static


class Bundle(anywidget.AnyWidget):
    _esm = "export default {}"
    script = traitlets.Bytes().tag(sync=True)


@cache
def _bundle() -> Bundle:
    return Bundle(script=read_static("viewer.js.gz"))


def shared_bundle() -> Bundle:
    if _bundle().comm is None:  # closed along with all widgets
        _bundle.cache_clear()
    return _bundle()


@cache
def bundle_version() -> str:
    return hashlib.sha256(read_static("viewer.js.gz")).hexdigest()[:16]
