"""What stays at home when a run is shared: the paths of the author's machine, and on request all values.

A path is cut only where a format says that it is one. A name or a line of source may look like anything.
"""

import re
from collections.abc import Mapping
from typing import Any

from ..model import Row, Table

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")
_ROOT = r"(?:/|~/|file:///?|[A-Za-z]:(?:\\++|/)|\\\\++(?=\w))"
_QUOTE = r'(?:\\*+"|\\++22)'
_IN_QUOTES = rf"(?P<path>{_ROOT}(?:(?!{_QUOTE})[^\n]){{0,4096}}+)"
_FIELDS = tuple(
    (mark, re.compile(pattern, re.MULTILINE))
    for mark, pattern in (
        (' "', rf'^[ \t]*+\d++ "{_IN_QUOTES}(?="[ \t]*+$)'),  # HLO's table of files
        ("source_file=", rf"\bsource_file={_QUOTE}{_IN_QUOTES}"),  # HLO's metadata
        (
            "loc(",
            rf"(?:loc\(|callsite\(|\bat |\[|, |\"\(){_QUOTE}{_IN_QUOTES}(?={_QUOTE}:\d)",
        ),  # MLIR's locations
        ('File "', rf'\bFile "{_IN_QUOTES}(?=", line \d)'),  # Python's tracebacks
        # JAX's own "f at /path/file.py:12", in parameters and messages.
        (".py:", rf"\b(?:at|line) (?P<path>{_ROOT}(?:(?! at |\.py:)[^\n\"]){{0,4096}}+\.py)(?=:\d)"),
        (".py:", rf"(?<![^\s(])(?P<path>{_ROOT}(?:(?!\.py:)[^\s\"]){{0,4096}}+\.py)(?=:\d)"),
    )
)
# A Pallas kernel travels as MLIR bytecode, which has its own table of paths: escaped, unescaped, or in base 64.
_KERNEL = re.compile(r'ML\\++(?:EF|357)R(?:[^"\\]++|\\++(?!"))*+|ML\ufffdR[\s\S]*+|TUzvU[g-v][\w+/]*+=*+')
_KERNEL_MARKS = ("ML\\", "ML\ufffd", "TUzvU")

#: The reports that are computed from shapes and times alone.
REPORTS_WITHOUT_VALUES = frozenset(
    {"cost", "findings", "memory", "memory change", "collectives", "sharding", "profile", "specialisations"}
    | {"copies", "compile_time", "fit"}
)
#: The parameters that say only how an operation is wired, shaped or placed.
_STRUCTURAL = frozenset(
    """also_from axes axis axis_name axis_size batch_dims batch_group_count batching_dims body_nconsts
    broadcast_dimensions call_target_name called callee calls channel_id collapsed_slice_dims comparison_direction
    compute_uv cond_nconsts contracting_dims custom_call_target dim_labels dimension dimension_numbers dimensions dims
    direction dot_dimension_numbers dtype dynamic_slice_sizes effects failed feature_group_count fft_lengths fft_type
    full_matrices grid in_shardings index index_vector_dim inline input_batching_dims inserted_window_dims instruction
    iota_dimension is_host_transfer k keywords kind layout length lhs_batch_dims lhs_contracting_dims lhs_dilation
    lhs_spec limit_indices manual_axes mesh name new_dtype new_sizes newly_manual_axes num_carry num_consts number
    offset_dims op_name operand_batching_dims operand_types operands out_shardings out_spec padding permutation refs
    replica_groups reverse rhs_batch_dims rhs_contracting_dims rhs_dilation rhs_spec scatter_dims_to_operand_dims shape
    sharding sizes slice slice_sizes slots source_target_pairs start_index_map start_indices strides symbol
    update_window_dims window window_dimensions window_strides y""".split()
)
_STRUCTURAL_CONFIG = re.compile(r'"known_trip_count":\{"n":"\d++"\}|"kind":"__[\w$]++"')


def short_path(path: str) -> str:
    """An absolute path as its file's name, or as its place in an installed package."""
    if not re.match(_ROOT, path):
        return path
    path = re.sub(r"\\+(?:5C)?", "/", path)
    installed = _INSTALLED.match(path)
    return path[installed.end() :] if installed else path.rpartition("/")[2]


def without_paths(text: str) -> str:
    """A compiler's text or message, with :func:`short_path` in each field that holds a path."""
    if any(mark in text for mark in _KERNEL_MARKS):
        text = _KERNEL.sub("(bytecode left out)", text)
    for mark, field in _FIELDS:
        if mark in text:
            text = field.sub(_shortened, text)
    return text


def _shortened(field: re.Match[str]) -> str:
    return field[0][: field.start("path") - field.start()] + short_path(field["path"])


def without_reasons(table: Table) -> Table:
    """A capture's table without its last column, which quotes static arguments."""
    rows = tuple(Row(row.cells[:-1], row.nodes) for row in table.rows)
    return Table(table.title, table.columns[:-1], rows, table.units[:-1])


def without_values(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that are known to hold no values."""
    kept = {key: value for key, value in attrs.items() if key in _STRUCTURAL}
    if config := _STRUCTURAL_CONFIG.findall(str(attrs.get("backend_config", ""))):
        kept["backend_config"] = "{" + ",".join(config) + "}"
    return kept
