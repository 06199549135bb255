"""Places in Python source, and whether they are the user's or a library's."""

import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/([^/.]+)")
_CHECKOUT = re.compile(r"(?:.*/)?(jax|flax|optax|equinox)/(?:_src|experimental|linen|nnx)/")
_FRAMEWORKS = {"jax", "flax", "optax", "equinox", "haiku", "chex", "jaxtyping", "python", "graphviz_ext"}
_STDLIB = sysconfig.get_path("stdlib").replace("\\", "/") + "/"
_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))).replace("\\", "/") + "/"


class Frame(NamedTuple):
    """One Python frame. Lines count from 1 and columns from 0, as in :mod:`ast`."""

    file: str
    line: int
    function: str
    column: int | None = None
    end_line: int | None = None
    end_column: int | None = None
    library: str | None = None
    """The package that the code belongs to; ``None`` for the user's own."""
    looping: bool | None = None
    """Whether the place lies in a loop of its function, where that is known."""

    def __str__(self) -> str:
        return f"{file_name(self.file)}:{self.line} in {self.function}"


def file_name(path: str) -> str:
    """A file's bare name or, for a cell of the running notebook, its prompt, such as ``In[3]``."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell and hasattr(shell.compile, "format_code_name"):
        number = (shell.compile.format_code_name(path) or ("", ""))[1]
    else:
        number = shell and _prompt_in_ipython_7(shell, path)
    return number or re.split(r"[/\\]", path)[-1]


def _prompt_in_ipython_7(shell: Any, path: str) -> str:
    """It keeps no table of its cells' files. Either the name has the number, or the history has the text."""
    if named := re.fullmatch(r"<ipython-input-(\d+)-\w+>", path):
        return f"In[{named[1]}]"
    if "ipykernel_" not in path:
        return ""
    cells = reversed(list(enumerate(shell.history_manager.input_hist_parsed)))
    text = "".join(linecache.getlines(path)).strip()
    return next((f"In[{number}]" for number, cell in cells if text and cell.strip() == text), "")


@lru_cache(maxsize=4096)
def library_of(file: str) -> str | None:
    """The package that a file belongs to, told from its path alone; ``None`` for the user's code."""
    path = file.replace("\\", "/")
    if path.startswith(_OURS):
        return "graphviz_ext"
    if match := _INSTALLED.match(path) or _CHECKOUT.match(path):
        return match[1]
    return "python" if path.startswith((_STDLIB, "<frozen ")) else None


def user_frame(stack: Sequence[Frame]) -> Frame | None:
    """The innermost of the user's frames, in a stack given outermost first.

    A program that was installed as a package has none; then the frames outside the frameworks count as its own.
    """
    own = [frame for frame in stack if frame.library is None]
    own = own or [frame for frame in stack if frame.library not in _FRAMEWORKS]
    return own[-1] if own else None
