"""Runs a script or a module as Python would, inside a capture."""

from __future__ import annotations

import importlib.util
import os
import runpy
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

from ..model import library_of

if TYPE_CHECKING:
    from ..capturing.captured import Captured


def run_script(words: Sequence[str]) -> tuple[Captured | None, int]:
    """``words`` are what would follow ``python``. Gives the capture, if JAX was imported, and the exit status."""
    is_module = words[0] == "-m"
    target, *arguments = words[is_module:]
    captures: list[Captured] = []

    def start() -> None:
        from ..capturing.captured import capture

        captures.append(capture().__enter__())

    sys.argv = [target, *arguments]
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(target))
    _after_importing_jax(start)
    status = 0
    failure: BaseException | None = None
    try:
        try:
            if is_module:
                runpy.run_module(target, run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(target, run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0 if isinstance(stop.code, int | None) else _said(stop.code)
        except Exception as error:
            status, failure = _told(error), error
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread() and not _is_pooled(thread):
                thread.join()
    except KeyboardInterrupt as error:
        status, failure = 129 + _told(error), error
    for captured in captures:
        captured.__exit__(None, failure, None)
    return next(iter(captures), None), status


def _is_pooled(thread: threading.Thread) -> bool:
    """An executor's threads wait for work until Python itself ends."""
    owner = getattr(getattr(thread, "_target", None), "__module__", type(thread).__module__)
    return "concurrent.futures" in owner or "loky" in owner


def _said(message: object) -> int:
    print(message, file=sys.stderr)
    return 1


def _told(error: BaseException) -> int:
    """Print it as Python does, from the script's first frame on."""
    frames = error.__traceback__
    while frames and library_of(frames.tb_frame.f_code.co_filename) in ("graphviz_ext", "python"):
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)
    return 1


def _after_importing_jax(action: Callable[[], None]) -> None:
    """We must not import it first: a script may set variables of the environment that JAX reads on import."""
    if "jax" in sys.modules:
        return action()

    class Finder:
        def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
            if name != "jax":
                return None
            sys.meta_path.remove(self)
            spec = importlib.util.find_spec(name)
            sys.meta_path.insert(0, self)  # The script may only have asked whether JAX is there.
            if spec is not None and spec.loader is not None:
                execute = spec.loader.exec_module

                def execute_and_act(module: Any) -> None:
                    execute(module)
                    action()

                vars(spec.loader)["exec_module"] = execute_and_act
            return spec

    sys.meta_path.insert(0, Finder())
