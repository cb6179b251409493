"""Reads and writes local files, without holding them in memory."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stepwell._errors import FileError
from stepwell._framing import Bytes

File = str | os.PathLike[str]


@contextlib.contextmanager
def file_errors(verb: str, path: File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot {verb} {path}: {error.strerror}") from error


def map_file(path: File) -> Bytes:
    """Its bytes, which are read as they are used. A pipe is read at once."""
    with file_errors("read", path):
        file = Path(path)
        if file.is_file() and file.stat().st_size > 0:
            return np.memmap(file, mode="r")
        return np.frombuffer(file.read_bytes(), np.uint8)


class Draft:
    """A file's next contents. The path has the old file or the whole new one, even in a crash."""

    def __init__(self, path: File) -> None:
        self._path = path = Path(os.path.realpath(path))
        if path.exists() and not path.is_file():
            raise OSError(0, "it is not a regular file")
        mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
        self._draft = path.with_name(f".stepwell-{secrets.token_hex(8)}")
        self.file = os.fdopen(
            os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb"
        )

    def publish(self) -> None:
        """Replaces the file with what lies before the position of `file`."""
        with self.file:
            self.file.flush()
            self.file.truncate()
            os.fsync(self.file.fileno())
        self._draft.replace(self._path)
        if os.name == "posix":
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def close(self) -> None:
        try:
            self.file.close()
        finally:
            self._draft.unlink(missing_ok=True)
