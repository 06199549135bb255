"""HLO protos and MLIR bytecode as text. The bytecode may lie in a serialized ``jax.export`` artifact.

jaxlib reads them in a process of its own, because a damaged one can crash the reader.
"""

import subprocess
import sys
from pathlib import Path

from ..model import Error

MAGIC = b"ML\xefR"
_SECONDS = 300
_PRINTED_ELEMENTS = 1024


def find_bytecode(data: bytes) -> bytes | None:
    """The bytecode that the data is or holds.

    An export is a flatbuffer, in which the module is a vector of bytes with its length in front. Taking it from
    there works for every version of the format, and without the pytree types that the exporter had registered.
    """
    if data.startswith(MAGIC):
        return data

    def number(at: int, size: int = 4, signed: bool = False) -> int:
        return int.from_bytes(data[max(at, 0) : at + size], "little", signed=signed)

    # Each field of the root table is tried: the modules of its gradients lie further down.
    table = number(0)
    if table >= len(data):
        return None
    fields = table - number(table, signed=True)
    for slot in range(fields + 4, fields + number(fields, 2), 2):
        field = table + number(slot, 2)
        vector = field + number(field)
        if data.startswith(MAGIC, vector + 4):
            return data[vector + 4 : vector + 4 + number(vector)]
    return None


def bytecode_text(bytecode: bytes, label: str) -> str:
    return _converted(bytecode, label, "MLIR bytecode")


def proto_text(module: bytes, label: str) -> str:
    return _converted(module, label, "an HLO proto")


def _converted(data: bytes, label: str, what: str) -> str:
    home = str(Path(__file__).parents[2])
    program = (
        f"import sys; sys.path.append(sys.argv[1]); from {__name__} import convert; convert(sys.argv[2])"
    )
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", program, home, what],
            input=data,
            capture_output=True,
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Error(f"{label}: jaxlib could not be run on {what}: {error}") from None
    if done.returncode != 0:
        said = done.stdout.decode(errors="replace")[:300] or "it crashed"
        raise Error(f"{label}: expected {what} that this jaxlib can read, not damaged or newer: {said}")
    return done.stdout.decode(errors="replace")


def convert(what: str) -> None:
    """Standard input as text on standard output, or the reason why not."""
    from .._jax.bytecode import hlo_text, read_bytecode

    try:
        if "HLO" in what:
            text = hlo_text(sys.stdin.buffer.read())
        else:
            module = read_bytecode(sys.stdin.buffer.read())
            text = module.operation.get_asm(enable_debug_info=True, large_elements_limit=_PRINTED_ELEMENTS)
    except Exception as error:  # jaxlib raises several kinds, none of them exported.
        sys.stdout.buffer.write(" ".join(str(error).split()).encode(errors="replace"))
        sys.exit(1)
    sys.stdout.buffer.write(text.encode(errors="replace"))
