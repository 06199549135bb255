"""Writing a file so that a reader finds either the old one or the whole new one."""

import os
import secrets
from pathlib import Path

from .model.errors import Error


def atomic_write(path: str | os.PathLike[str], content: bytes | str) -> Path:
    """Write ``content``, text as UTF-8, beside ``path`` and then move it into place."""
    path = Path(path).expanduser()
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    target = Path(os.path.realpath(path))  # a link keeps pointing at the file
    partial = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(data)
            return path
        try:
            with open(partial, "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                partial.chmod(target.stat().st_mode)
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from error
    return path
