"""Reads and writes the local files of import and export."""

import os
import secrets
from pathlib import Path

import numpy as np

from stepwell._errors import FileError
from stepwell._framing import Bytes


def read_file(path: Path) -> Bytes:
    try:
        return np.frombuffer(path.read_bytes(), np.uint8)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error


def replace_file(path: Path, contents: Bytes) -> None:
    """Leaves the old file or the whole new one, even after a crash."""
    try:
        _replace(Path(os.path.realpath(path)), contents)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error


def _replace(path: Path, contents: Bytes) -> None:
    if path.exists() and not path.is_file():
        raise OSError(0, "it is not a regular file")
    mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
    draft = path.with_name(f".stepwell-{secrets.token_hex(8)}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(contents.data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
