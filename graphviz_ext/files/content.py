"""From a file's bytes to its text: the size limit, gzip, and encodings."""

import gzip
import io
import json
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from bs4 import UnicodeDammit

from ..model import Error, GraphWarning

MAX_BYTES = 512 << 20
"""The most that a file may hold, before or after it is unpacked."""
_CHUNK = 1 << 20
_GZIP = b"\x1f\x8b"
_FOREIGN = {
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    b"\xfd7zXZ\x00": "compressed with xz; unpack it first",
    b"BZh9": "compressed with bzip2; unpack it first",
    b"\x89PNG": "a picture",
    b"%PDF": "a PDF document",
}


def too_large(label: str) -> Error:
    return Error(f"{label}: larger than the limit of {MAX_BYTES >> 20} MiB")


def read_path(path: Path) -> bytes:
    """A file's bytes, unpacked if it is gzipped."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large(str(path))
        with path.open("rb") as file:
            return read_stream(file, str(path))
    except OSError as error:
        raise Error(f"{path}: cannot be read: {error.strerror or error}") from None


def read_stream(stream: IO[Any], label: str) -> bytes:
    chunks: list[bytes] = []
    size = 0
    while chunk := stream.read(_CHUNK):
        chunks.append(chunk.encode(errors="replace") if isinstance(chunk, str) else chunk)
        if (size := size + len(chunk)) > MAX_BYTES:
            raise too_large(label)
    data = b"".join(chunks)
    for _ in range(3):  # Servers gzip what is gzipped already.
        data = _gunzip(data, label) if data.startswith(_GZIP) else data
    return data


def read_head(path: Path, size: int) -> bytes:
    """The first bytes of a file, unpacked; none if it cannot be read."""
    try:
        with path.open("rb") as file:
            head = file.read(size)
        return zlib.decompressobj(31).decompress(head, size) if head.startswith(_GZIP) else head
    except (OSError, zlib.error):
        return b""


def _gunzip(data: bytes, label: str) -> bytes:
    def chunks() -> Iterator[bytes]:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            yield from iter(lambda: file.read1(_CHUNK), b"")

    # It is measured before it is kept, so that a file which expands past the limit takes no memory.
    size = count = 0
    try:
        for count, chunk in enumerate(chunks(), 1):  # noqa: B007
            if (size := size + len(chunk)) > MAX_BYTES:
                raise too_large(f"{label}, unpacked")
    except EOFError:
        warnings.warn(f"{label} is truncated: its gzip stream ends early", GraphWarning, stacklevel=2)
    except (OSError, zlib.error) as error:
        raise Error(f"{label}: damaged gzip data: {error}") from None
    return b"".join(chunk for _, chunk in zip(range(count), chunks()))


def decode(data: bytes, label: str) -> str:
    if data.startswith(tuple(_FOREIGN)) or data[257:262] == b"ustar":
        raise not_text(data, label)
    text = UnicodeDammit(
        data, user_encodings=[json.detect_encoding(data), "cp1252", "latin-1"]
    ).unicode_markup
    return (text or "").replace("\0", "").rstrip("\x1a")  # A file that was being written may end in zeros.


def not_text(data: bytes, label: str) -> Error:
    what = next((name for mark, name in _FOREIGN.items() if data.startswith(mark)), None)
    if data[257:262] == b"ustar":
        what = "a tar archive; unpack it and open the folder"
    what = what or "binary data (for an HLO proto, dump again with --xla_dump_hlo_as_text)"
    expected = "HLO or MLIR text, MLIR bytecode, an export or a saved run"
    return Error(f"{label}:1: expected {expected}, but the file is {what}")
