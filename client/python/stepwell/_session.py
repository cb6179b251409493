"""A handle on one session."""

import os
import secrets
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from google.protobuf.message import Message
from numpy.typing import ArrayLike, DTypeLike

from stepwell._connection import SESSION_SERVICE, Connection, Request
from stepwell._conversation import call, exchange
from stepwell._errors import NotFound, OutcomeUnknown
from stepwell._files import replace_file
from stepwell._messages import Option, build, build_optimizer, read_optimizer
from stepwell._pipeline import AsyncPipeline
from stepwell._results import Reading, SessionInfo, Snapshot, StepResult, read_info
from stepwell._steps import Reply, StepCodec
from stepwell._tensors import FROM_WIRE, Array, Layout, describe, to_arrays
from stepwell._writing import Change, Target, Writer, chosen_writer, write
from stepwell.v1 import session_pb2, tensor_pb2
from stepwell.v1 import session_service_pb2 as service


class AsyncSession:
    """Named parameters and their optimizer state, on a server. Get one from the client.

    Any number of callers may share it. Each change is applied once, through lost connections and
    restarts. If the session is replaced or goes back to a checkpoint, every call raises Conflict
    with the reason "INCARNATION_CHANGED" until it is opened again.
    """

    def __init__(
        self,
        connection: Connection,
        idle_writers: Callable[[str], list[Writer]],
        session: session_pb2.Session,
    ) -> None:
        self.session_id: str = session.session_id
        self.incarnation: str = session.incarnation
        self._connection = connection
        self._idle_writers = idle_writers
        self._target = Target(
            connection,
            self.session_id,
            self.incarnation,
            session.step,
            idle_writers(self.incarnation),
        )
        self._rule = read_optimizer(session.optimizer)[0]
        self._dtypes = {tensor.name: FROM_WIRE[tensor.dtype] for tensor in session.tensors}
        self._codec = StepCodec(self._target, self._dtypes)

    async def step(
        self,
        gradients: Mapping[str, ArrayLike],
        *,
        reply: Reply = "parameters",
        lr: float | None = None,
        gradient_dtype: DTypeLike | None = None,
        reply_dtype: DTypeLike | None = None,
        writer: str | None = None,
        sequence: int | None = None,
    ) -> StepResult:
        """Applies gradients, which must not be written to until this returns.

        Args:
            gradients: By name. A tensor that is left out keeps its values and its state.
            reply: What comes back for each gradient: "parameters", "updates" or "none".
            lr: The learning rate of this step alone.
            gradient_dtype: Rounds the gradients before sending, as to "float16" or "bfloat16".
            reply_dtype: The same for the reply. Bfloat16 is returned in float32 arrays.
            writer: With `sequence`, names the step, so that it is applied once even if another
                process sends it too: `writer=event_id, sequence=1`.
            sequence: Counts that writer's steps from 1.
        """
        change, plan = self._codec.encode(gradients, reply, lr, gradient_dtype, reply_dtype)
        response, payload = await write(self._target, change, chosen_writer(writer, sequence))
        return self._codec.decode(plan, response, payload)

    def pipeline(self, depth: int = 8) -> AsyncPipeline:
        """Sends steps without waiting for each reply, at most `depth` at a time."""
        return AsyncPipeline(self._target, self._codec, depth)

    async def info(self) -> SessionInfo:
        """Describes the session as it is now."""
        return read_info(await self._target.describe())

    @property
    def step_count(self) -> Awaitable[int]:
        """The step that the session has reached, asked of the server."""
        return self._step_count()

    async def parameters(self, *names: str) -> Reading[Array]:
        """Reads these tensors, or all of them."""
        snapshot = await self._read(names, service.CONTENTS_PARAMETERS)
        return Reading(snapshot.parameters, snapshot.step)

    async def state(self, *names: str) -> Reading[dict[str, Array]]:
        """Reads the optimizer state of these tensors, or of all: `state()["x"]["delta"]`."""
        snapshot = await self._read(names, service.CONTENTS_STATE)
        return Reading(snapshot.state, snapshot.step)

    async def snapshot(self, *names: str) -> Snapshot:
        """Reads parameters and state from one and the same step."""
        return await self._read(names, service.CONTENTS_ALL)

    async def set_parameters(
        self, parameters: Mapping[str, ArrayLike], *, expected_step: int
    ) -> int:
        """Overwrites tensors if the session is at `expected_step`. Returns the new step."""
        arrays = to_arrays(parameters, self._dtypes)
        body = self._body(
            service.SetParametersRequest,
            parameters=describe(parameters, arrays),
            expected_step=expected_step,
        )
        request = Request(service.StreamRequest.SET_PARAMETERS_FIELD_NUMBER, body, arrays)
        change = Change(request, service.SetParametersRequest.WRITE_ID_FIELD_NUMBER)
        response, _ = await write(self._target, change)
        step = service.SetParametersResponse.FromString(response).step
        self._target.saw(step)
        return step

    async def set_options(self, /, **options: Option) -> None:
        """Changes these options of the session's rule, and keeps the others."""
        body = self._body(service.SetOptionsRequest, optimizer=build_optimizer(self._rule, options))
        request = Request(SESSION_SERVICE + "SetOptions", body)
        await write(self._target, Change(request, service.SetOptionsRequest.WRITE_ID_FIELD_NUMBER))

    async def reset_state(self, *names: str) -> None:
        """Makes the optimizer state of these tensors, or of all, as it was when new."""
        body = self._body(service.ResetStateRequest, names=names)
        request = Request(SESSION_SERVICE + "ResetState", body)
        await write(self._target, Change(request, service.ResetStateRequest.WRITE_ID_FIELD_NUMBER))

    async def export(self, path: str | os.PathLike[str]) -> int:
        """Writes the session as a safetensors file, atomically. Returns the step that it holds."""
        body = self._body(service.ExportSessionRequest)
        request = Request(service.StreamRequest.EXPORT_SESSION_FIELD_NUMBER, body)
        response, contents = await exchange(self._connection, request)
        await self._connection.transport.offload(lambda: replace_file(Path(path), contents))
        return service.ExportSessionResponse.FromString(response).step

    async def clone(self, new_session_id: str) -> "AsyncSession":
        """Copies the session on the server, and returns the copy."""
        request = build(
            service.CloneSessionRequest,
            session_id=self.session_id,
            incarnation=self.incarnation,
            new_session_id=new_session_id,
            request_id=new_request_id(),
        )
        response = await call(self._connection, "CloneSession", request, changes=True)
        copy = service.CloneSessionResponse.FromString(response).session
        return AsyncSession(self._connection, self._idle_writers, copy)

    async def delete(self) -> None:
        """Deletes this session, but never a later one of the same id."""
        await delete_incarnation(self._connection, self.session_id, self.incarnation)

    def __repr__(self) -> str:
        return f"<stepwell session {self.session_id!r} at {self._connection.address}>"

    def _body(self, request_type: type[Message], **fields: Any) -> bytes:
        return build(
            request_type, session_id=self.session_id, incarnation=self.incarnation, **fields
        ).SerializeToString()

    async def _step_count(self) -> int:
        return (await self._target.describe()).step

    async def _read(self, names: tuple[str, ...], contents: service.Contents) -> Snapshot:
        body = self._body(
            service.ReadSessionRequest,
            names=names,
            contents=contents,
            encoding=tensor_pb2.ENCODING_PAYLOAD,
        )
        request = Request(service.StreamRequest.READ_SESSION_FIELD_NUMBER, body)
        message, payload = await exchange(self._connection, request)
        response = service.ReadSessionResponse.FromString(message)
        self._target.saw(response.step)
        slots = [slot for state in response.state for slot in state.slots]
        arrays = iter(Layout([*response.parameters, *slots]).arrays(payload))
        return Snapshot(
            response.step,
            {tensor.name: next(arrays) for tensor in response.parameters},
            {
                state.name: {slot.name: next(arrays) for slot in state.slots}
                for state in response.state
            },
        )


def new_request_id() -> str:
    return secrets.token_urlsafe(16)


async def delete_incarnation(connection: Connection, session_id: str, incarnation: str) -> None:
    request = service.DeleteSessionRequest(session_id=session_id, incarnation=incarnation)
    try:
        await call(connection, "DeleteSession", request, changes=True)
    except OutcomeUnknown as error:
        if not isinstance(error.__cause__, NotFound):  # Else the lost attempt did its work.
            raise
