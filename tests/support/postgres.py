"""A PostgreSQL server on loopback."""

import contextlib
import signal
import socket
import subprocess
import tempfile

from logged_server import eventually
from programs import BIN, ROOT

PASSWORD = "open-sesame"


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


class Postgres:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = str(free.getsockname()[1])
        self._folder = folder
        self.url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self._port}/postgres"

    def start(self):
        script = [ROOT / "tests/support/postgres.sh", BIN.parent / "postgres-template"]
        self._process = subprocess.Popen([*script, self._folder, self._port, "--fsync=off"])
        eventually(lambda: succeeds("pg_isready", "-h", "127.0.0.1", "-p", self._port))

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()


@contextlib.contextmanager
def running_postgres():
    # Not under tmp_path, which PostgreSQL's own user could not enter.
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(folder)
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()
