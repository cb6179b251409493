"""What it costs this machine to move, store or print some bytes, in seconds."""

import contextlib
import functools
import mmap
import os
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from paths.jobs import TABLE_ROWS, WIDTH, numbers, random_rows

_ECHO = """
import socket, sys
peer, message = socket.socket(fileno=0), bytearray(int(sys.argv[1]))
while peer.recv_into(message, 0, socket.MSG_WAITALL):
    peer.sendall(message)
"""


def repeats(size):
    """How often to time work on this many numbers, not counting once to warm up."""
    return max(3, min(60, 6_000_000 // size))


def _median(work, count, prepare=lambda: None):
    samples = []
    for _ in range(count + 1):
        prepare()
        start = time.perf_counter()
        work()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:])


def _on_a_file(measure):
    @functools.cache
    def measured(size):
        with tempfile.TemporaryDirectory() as folder:
            return measure(Path(folder) / "file", size)

    return measured


def _write(path, contents):
    with path.open("wb") as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())


@functools.cache
def echo(size):
    """To another process over loopback TCP, and back."""
    message = bytearray(size)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        near, (far, _) = socket.create_connection(listener.getsockname()), listener.accept()
    near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with subprocess.Popen([sys.executable, "-Sc", _ECHO, str(size)], stdin=far), near, far:
        return _median(
            lambda: (near.sendall(message), near.recv_into(message, 0, socket.MSG_WAITALL)),
            repeats(size // 4),
        )


@_on_a_file
def sync(path, size):
    contents = os.urandom(size)
    return _median(lambda: _write(path, contents), 5, lambda: path.unlink(missing_ok=True))


@_on_a_file
def unlink(path, size):
    return _median(path.unlink, 3, lambda: _write(path, bytes(size)))


@_on_a_file
def read(path, size):
    """From the page cache, where a restart also leaves the store, into new memory."""
    path.write_bytes(bytes(size))
    kept = []
    with path.open("rb") as file:
        return _median(
            lambda: os.preadv(file.fileno(), kept[-1:], 0),
            3,
            lambda: kept.append(mmap.mmap(-1, size, mmap.MAP_PRIVATE)),
        )


@functools.cache
def gather(count):
    """NumPy takes this many rows of one array of a table."""
    table, rows = numbers(TABLE_ROWS, WIDTH), random_rows(count)
    return _median(lambda: table.take(rows, axis=0), 5)


@functools.cache
def select(count):
    """SQLite lists this many short rows."""
    with contextlib.closing(sqlite3.connect(":memory:")) as sql:
        sql.execute("CREATE TABLE t (name TEXT PRIMARY KEY, summary BLOB)")
        sql.executemany("INSERT INTO t VALUES (?, randomblob(20))", zip(range(count)))
        return _median(lambda: sql.execute("SELECT * FROM t ORDER BY name").fetchall(), 5)


def _print(path, count):
    numbers(count).tofile(path, "\n", "%.17g")


@_on_a_file
def write_text(path, count):
    return _median(lambda: _print(path, count), 1)


@_on_a_file
def read_text(path, count):
    _print(path, count)
    return _median(lambda: np.loadtxt(path), 1)


@functools.cache
def process(*command):
    return _median(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), 9)
