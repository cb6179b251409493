"""A server, with all that one job needs at one size."""

import atexit
import contextlib
import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from paths.jobs import WIDTH, numbers, random_rows
from private_server import PrivateServer

import stepwell

SUBJECT = "subject"

_until_exit = contextlib.ExitStack()
atexit.register(_until_exit.close)


@dataclass
class Scene:
    """`SUBJECT` is an AdaDelta session that has taken a step, and `file` is its export."""

    server: PrivateServer
    credentials: dict[str, str]
    gradients: dict[str, np.ndarray]
    rows: np.ndarray
    file: Path

    def client(self, kind=stepwell.Client):
        return kind(self.server.address, **self.credentials)

    @contextlib.contextmanager
    def ids(self, action, count):
        """An id for each repeat of an action. Where it needs a session of its own, that exists."""
        ids = [f"another-{i}" for i in range(count)]
        if action in ("delete", "load"):
            with self.client() as client:
                list(map(client.open_session(SUBJECT).clone, ids))
        if action == "load":
            self.server.settle()
            self.server.restart()
        self.server.settle()
        yield ids
        if action in ("create", "import", "clone", "load"):
            with self.client() as client:
                list(map(client.delete_session, ids))


@functools.cache
def _server(tls, other_sessions):
    """Jobs share it, since a new server's first commits and allocations are slow."""
    folder = Path(_until_exit.enter_context(tempfile.TemporaryDirectory()))
    server = _until_exit.enter_context(PrivateServer(*(["--credentials", folder] if tls else [])))
    credentials = {}
    if tls:
        token = (folder / "tokens").read_text().split()[-1]
        credentials = {"tls_ca": str(folder / "tls.crt"), "token": token}
    with stepwell.Client(server.address, **credentials) as client:
        for i in range(other_sessions):
            client.create_session(f"customer-{i}", {"w": [0]})
    return server, credentials, folder


@contextlib.contextmanager
def scene_for(job, size):
    server, credentials, folder = _server(job.tls, size - 1 if job.action == "list" else 0)
    tensors, sparse = job.tensors(size), "rows" in job.action
    rows = random_rows(size if sparse else 0)
    gradients = {"w": numbers(size, WIDTH)} if sparse else tensors
    scene = Scene(server, credentials, gradients, rows, folder / "file")
    with scene.client() as client:
        session = client.create_session(SUBJECT, tensors, durability=job.durability)
        session.step({"w": stepwell.Rows(rows, gradients["w"])} if sparse else gradients)
        if job.action == "import":
            session.export(scene.file)
    yield scene
    with scene.client() as client:
        client.delete_session(SUBJECT)
