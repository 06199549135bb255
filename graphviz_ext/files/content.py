"""From a file's bytes to its text: the size limit, compression, and encodings."""

import gzip
import io
import json
import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from bs4 import UnicodeDammit

from ..model import Error, GraphWarning

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 512 << 20
"""The most that a file may hold, before or after it is unpacked."""
_CHUNK = 1 << 20
_PACKINGS = {b"\x1f\x8b": gzip, b"\x28\xb5\x2f\xfd": zstd}
_DAMAGE = OSError, zlib.error, zstd.ZstdError
_FOREIGN = {
    b"\xfd7zXZ\x00": "compressed with xz; unpack it first",
    b"BZh9": "compressed with bzip2; unpack it first",
    b"\x89PNG": "a picture",
    b"%PDF": "a PDF document",
}


def too_large(label: str) -> Error:
    return Error(f"{label}: larger than the limit of {MAX_BYTES >> 20} MiB")


def read_stream(stream: IO[Any], label: str) -> bytes:
    chunks: list[bytes] = []
    size = 0
    while chunk := stream.read(_CHUNK):
        chunks.append(chunk.encode(errors="replace") if isinstance(chunk, str) else chunk)
        if (size := size + len(chunk)) > MAX_BYTES:
            raise too_large(label)
    data = b"".join(chunks)
    for _ in range(3):  # Servers gzip what is gzipped already.
        data = _unpacked(data, label)
    return data


def read_head(file: IO[bytes], size: int) -> bytes:
    """The first bytes of a file, unpacked."""
    head = file.read(size)
    if (packing := _packing(head)) is None:
        return head
    file.seek(0)
    with suppress(*_DAMAGE, EOFError), packing.open(file) as unpacked:
        return unpacked.read(size)
    return b""


def _packing(data: bytes) -> Any:
    """The module that unpacks the data, if it is compressed."""
    return next((module for mark, module in _PACKINGS.items() if data.startswith(mark)), None)


def _unpacked(data: bytes, label: str) -> bytes:
    if (packing := _packing(data)) is None:
        return data
    name = packing.__name__.rpartition(".")[2]

    def chunks() -> Iterator[bytes]:
        with packing.open(io.BytesIO(data)) as file:
            yield from iter(lambda: file.read1(_CHUNK), b"")

    # It is measured before it is kept, so that a file which expands past the limit takes no memory.
    size = count = 0
    try:
        for count, chunk in enumerate(chunks(), 1):  # noqa: B007
            if (size := size + len(chunk)) > MAX_BYTES:
                raise too_large(f"{label}, unpacked")
    except EOFError:
        warnings.warn(f"{label} is truncated: its {name} stream ends early", GraphWarning, stacklevel=2)
    except _DAMAGE as error:
        raise Error(f"{label}: damaged {name} data: {error}") from None
    return b"".join(chunk for _, chunk in zip(range(count), chunks()))


def decode(data: bytes, label: str) -> str:
    if data.startswith(tuple(_FOREIGN)):
        raise not_text(data, label)
    text = UnicodeDammit(
        data, user_encodings=[json.detect_encoding(data), "cp1252", "latin-1"]
    ).unicode_markup
    return (text or "").replace("\0", "").rstrip("\x1a")  # A file that was being written may end in zeros.


def not_text(data: bytes, label: str) -> Error:
    what = next((name for mark, name in _FOREIGN.items() if data.startswith(mark)), None)
    expected = "HLO, MLIR or a jaxpr, as text or as XLA and JAX store them, a profile, or a saved run"
    return Error(f"{label}:1: expected {expected}, but the file is {what or 'other binary data'}")
