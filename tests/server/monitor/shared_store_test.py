"""Health, quotas and secrets when the store is PostgreSQL."""

import signal
import socket
import subprocess
import tempfile

import pytest
from logged_server import LoggedServer, eventually, token
from programs import BIN, ROOT

import stepwell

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


@pytest.fixture
def postgres():
    # Not under tmp_path, which PostgreSQL's own user could not enter.
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(folder)
        postgres.start()
        yield postgres
        postgres.stop()


def test_health_follows_the_store_and_its_password_is_never_shown(tmp_path, postgres):
    with LoggedServer(tmp_path, "--store", postgres.url) as server:
        health = [BIN / "stepwell", "health", "--server", server.address]
        assert succeeds(*health)
        postgres.stop()
        eventually(lambda: not succeeds(*health))
        with pytest.raises(stepwell.Unavailable) as failure:
            stepwell.Client(server.address, retry_timeout=0.1).list_sessions()
        postgres.start()
        eventually(lambda: succeeds(*health))
    assert "not ready" in server.log()
    assert PASSWORD not in server.log() + str(failure.value)


def test_replicas_share_namespaces_and_their_quotas(tmp_path, postgres):
    tokens = f"{token('a')} namespace=a\n{token('b')}\nquota namespace=a sessions=1\n"
    with (
        LoggedServer(tmp_path, "--store", postgres.url, tokens=tokens) as first,
        LoggedServer(tmp_path, "--store", postgres.url, tokens=tokens) as second,
    ):
        here, there = (stepwell.Client(each.address, token=token("a")) for each in (first, second))
        here.create_session("s", {"x": [0.0]})
        with pytest.raises(stepwell.ResourceExhausted, match="quota is 1"):
            there.create_session("t", {"x": [0.0]})
        assert stepwell.Client(second.address, token=token("b")).list_sessions() == []
        here.delete_session("s")
        there.create_session("t", {"x": [0.0]})
