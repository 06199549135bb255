"""Columns in JAX's tracebacks, and the parts of a name stack."""

import dis
import re
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from . import Moved, private

Position = tuple[int, int | None, int | None, int | None]
_BACKWARD = {opcode for name, opcode in dis.opmap.items() if "JUMP_BACKWARD" in name}


def raw_frames(traceback: Any) -> Iterator[tuple[str, str, Any]]:
    """File, function and a handle for :func:`position` of each frame, innermost first.

    They end at the enclosing ``jit``. JAX 0.8 goes on into whoever first called it, though its trace is cached.
    """
    if hasattr(traceback, "raw_frames"):
        for code, offset in zip(*traceback.raw_frames()):
            if code.co_name == "_infer_params" and code.co_filename.endswith("pjit.py"):
                return
            yield code.co_filename, code.co_qualname, (code, offset)
    else:
        for frame in traceback.frames:
            yield frame.file_name, frame.function_name, frame.line_num


def position(handle: Any) -> Position:
    """Line, column, end line and end column; only the line where JAX does not tell more."""
    if isinstance(handle, int):
        return handle, None, None, None
    code, offset = handle
    try:
        locate = private("Source columns", "jax._src.lib:xla_client.Traceback.code_addr2location")
    except Moved:
        return next(line for _, end, line in code.co_lines() if offset < end), None, None, None
    return locate(code, offset)


def in_loop(handle: Any) -> bool | None:
    """Whether the frame's function can come back to where it is."""
    if isinstance(handle, int):
        return None
    code, offset = handle
    return any(start <= offset <= stop for start, stop in _loops(code))


@lru_cache(maxsize=2048)
def _loops(code: CodeType) -> list[tuple[int, int]]:
    if not _BACKWARD.intersection(code.co_code[::2]):
        return []
    return [(step.argval, step.offset) for step in dis.get_instructions(code) if step.opcode in _BACKWARD]


def split_name_stack(name_stack: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The scopes and the transformations of a name stack, each outermost first."""
    if not hasattr(name_stack, "stack"):
        text = str(name_stack)
        scopes = re.sub(r"\w+\(|\)", "", text).split("/")
        return tuple(filter(None, scopes)), tuple(re.findall(r"(\w+)\(", text))
    parts = name_stack.stack
    return (
        tuple(part.name for part in parts if type(part).__name__ != "Transform"),
        tuple(part.name for part in parts if type(part).__name__ == "Transform"),
    )
