"""A file or a folder as a run."""

import os
from pathlib import Path
from typing import IO, Any

from ..model import Error
from .content import read_path, read_stream
from .folder import buffers_beside, modules_in_folder
from .modules import R, choose
from .program import modules_in


def load_run(
    run_class: type[R], path: str | os.PathLike[str] | IO[Any], module: str | int | None = None
) -> R:
    if hasattr(path, "read"):
        label = str(getattr(path, "name", "<stream>"))
        stream: Any = getattr(path, "buffer", path)
        return choose(run_class, modules_in(read_stream(stream, label), label), module)
    if not isinstance(path, str | os.PathLike):
        raise Error(f"gx.load takes the path of a file or folder, not {type(path).__name__}")
    if not str(path) or "\n" in str(path) or "\0" in str(path):
        raise Error(
            "gx.load takes the path of a file or folder; for a program's text, pass io.StringIO(text)"
        )
    found = Path(os.path.expanduser(path))
    if os.path.isdir(found):
        return choose(run_class, modules_in_folder(found), module)
    return choose(run_class, modules_in(read_path(found), str(found), buffers_beside(found)), module)
