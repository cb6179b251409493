"""The actions as a client in any language has them: generated messages, and gRPC's defaults."""

import functools
import itertools
import os
import queue
import time
from pathlib import Path

import grpc
from paths.scene import SUBJECT

from stepwell.v1 import session_service_pb2 as service
from stepwell.v1.tensor_pb2 import DTYPE_FLOAT32, ENCODING_DATA, Tensor

LARGEST = 43_000  # Ten times as many `values` still fit in a message.
_CHUNK_BYTES = 1 << 20
_ADADELTA = {"adadelta": {"rho": 0.8}}


class _Stub:
    def __init__(self, scene, channel):
        self.scene, self._channel = scene, channel
        token = scene.credentials.get("token")
        self._metadata = [("authorization", f"Bearer {token}")] if token else []
        self.tensors = [
            Tensor(name=name, dtype=DTYPE_FLOAT32, shape=array.shape, data=array.tobytes())
            for name, array in scene.gradients.items()
        ]
        self.sparse = Tensor(rows={"indices": scene.rows.tolist()})
        self.sparse.MergeFrom(self.tensors[0])
        self.at = itertools.count(self.call("GetSession", session_id=SUBJECT).session.step)
        self.outbox = queue.SimpleQueue()
        start = self._method(channel.stream_stream, "Stream")
        self._inbox = start(iter(self.outbox.get, None), metadata=self._metadata)

    @functools.cached_property
    def values(self):
        return [Tensor(name=name, values=a.tolist()) for name, a in self.scene.gradients.items()]

    def _method(self, kind, name):
        request, response = (getattr(service, name + end) for end in ("Request", "Response"))
        path = f"/stepwell.v1.SessionService/{name}"
        return kind(path, request.SerializeToString, response.FromString)

    def call(self, name, **fields):
        request = getattr(service, f"{name}Request")(**fields)
        return self._method(self._channel.unary_unary, name)(request, metadata=self._metadata)

    def stream(self, payload=b"", **request):
        self.outbox.put(service.StreamRequest(payload_size=len(payload), **request))
        for at in range(0, len(payload), _CHUNK_BYTES):
            self.outbox.put(service.StreamRequest(chunk=payload[at : at + _CHUNK_BYTES]))
        first = next(self._inbox)
        reply = bytearray(first.chunk)
        while len(reply) < first.payload_size:
            reply += next(self._inbox).chunk
        return reply

    def step(self, gradients, **fields):
        self.stream(step=service.StepRequest(session_id=SUBJECT, gradients=gradients, **fields))

    def read(self, **fields):
        self.call("ReadSession", session_id=SUBJECT, encoding=ENCODING_DATA, **fields)

    def export(self):
        with self.scene.file.open("wb") as file:
            file.write(self.stream(export_session={"session_id": SUBJECT}))
            file.flush()
            os.fsync(file.fileno())

    def list(self, token=""):
        while token := self.call("ListSessions", page_size=1000, page_token=token).next_page_token:
            pass


ACTIONS = {
    "step": lambda s, _: s.step(s.tensors),
    "unary step": lambda s, _: s.call("Step", session_id=SUBJECT, gradients=s.tensors),
    "values": lambda s, _: s.step(s.values),
    "step with options": lambda s, _: s.step(s.tensors, lr=0.5, options={"rho": 0.8}),
    "rows": lambda s, _: s.step([s.sparse]),
    "read rows": lambda s, _: s.read(rows={"w": s.sparse.rows}),
    "create": lambda s, id: s.call(
        "CreateSession", session_id=id, optimizer=_ADADELTA, parameters=s.tensors
    ),
    "get": lambda s, _: s.call("GetSession", session_id=SUBJECT),
    "read": lambda s, _: s.read(),
    "read state": lambda s, _: s.read(contents=service.CONTENTS_STATE),
    "set parameters": lambda s, _: s.call(
        "SetParameters", session_id=SUBJECT, parameters=s.tensors, expected_step=next(s.at)
    ),
    "set options": lambda s, _: s.call("SetOptions", session_id=SUBJECT, optimizer=_ADADELTA),
    "list": lambda s, _: s.list(),
    "export": lambda s, _: s.export(),
    "import": lambda s, id: s.stream(s.scene.file.read_bytes(), import_session={"session_id": id}),
    "clone": lambda s, id: s.call("CloneSession", session_id=SUBJECT, new_session_id=id),
    "delete": lambda s, id: s.call("DeleteSession", session_id=id),
    "load": lambda s, id: s.call("GetSession", session_id=id),
}


def _connect(scene):
    if not scene.credentials:
        return grpc.insecure_channel(scene.server.address)
    trust = grpc.ssl_channel_credentials(Path(scene.credentials["tls_ca"]).read_bytes())
    return grpc.secure_channel(scene.server.address, trust)


def time_action(scene, action, ids):
    with _connect(scene) as channel:
        stub, seconds = _Stub(scene, channel), []
        for id in ids:
            start = time.perf_counter()
            ACTIONS[action](stub, id)
            seconds.append(time.perf_counter() - start)
        stub.outbox.put(None)
    return seconds
