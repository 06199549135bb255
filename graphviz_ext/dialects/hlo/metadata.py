"""An instruction's ``metadata``: its name stack, and its Python frames in the old or the new spelling."""

import re

from ...model import Frame, library_of
from ..op_names import NOWHERE, Place, site_of
from ..text import MAX_FRAMES, STRING, unquote

_FIELD = re.compile(rf"(?<!\w)(\w++)\s*+=\s*+({STRING}|\{{[^{{}}]*+\}}|[^\s,}}]++)")


def fields_of(text: str) -> dict[str, str]:
    """The fields of ``{op_name="add" source_line=3}``."""
    return {
        key: unquote(value) if value[0] == '"' == value[-1] else value for key, value in _FIELD.findall(text)
    }


class Stacks:
    """The Python stacks of one module, from the tables at the top of its text."""

    def __init__(self, tables: dict[str, dict[int, str]]) -> None:
        files = {id: unquote(row) for id, row in tables.get("FileNames", {}).items()}
        functions = {id: unquote(row) for id, row in tables.get("FunctionNames", {}).items()}
        self._frames: dict[int | None, Frame] = {}
        for id, row in tables.get("FileLocations", {}).items():
            fields = fields_of(row)
            if file := files.get(_number(fields, "file_name_id") or 0):
                function = functions.get(_number(fields, "function_name_id") or 0, "")
                self._frames[id] = _frame(file, function, fields, "")
        self._links = {id: fields_of(row) for id, row in tables.get("StackFrames", {}).items()}
        # The first frame has no parent. XLA prints that as 1, and every other parent one too high as well.
        self._offset = _number(self._links.get(1, {}), "parent_frame_id") or 0
        self._known: dict[int, Place] = {}

    def of(self, metadata: dict[str, str]) -> Place:
        """The stack that an instruction's metadata gives."""
        id = _number(metadata, "stack_frame_id")
        if id in self._links:
            return self._known[id] if id in self._known else self._known.setdefault(id, self._walk(id))
        if file := metadata.get("source_file"):
            function, _, name = file.rpartition("@") if "/" not in file else ("", "", file)  # PyTorch/XLA
            return site_of([_frame(name, function, metadata, "source_")])
        return NOWHERE

    def _walk(self, id: int) -> Place:
        frames: list[Frame | None] = []
        while id in self._links and len(frames) < MAX_FRAMES:
            frames.append(self._frames.get(_number(self._links[id], "file_location_id")))
            parent = (_number(self._links[id], "parent_frame_id") or 0) - self._offset
            id = parent if parent < id else 0
        return site_of(frame for frame in reversed(frames) if frame)


def _number(fields: dict[str, str], key: str) -> int | None:
    text = fields.get(key, "")
    return int(text) if text.isdecimal() and len(text) < 12 else None


def _frame(file: str, function: str, fields: dict[str, str], prefix: str) -> Frame:
    line, *span = (_number(fields, prefix + key) for key in ("line", "column", "end_line", "end_column"))
    column, end_line, end_column = span
    return Frame(file, line or 0, function, column, end_line, end_column, library_of(file))
