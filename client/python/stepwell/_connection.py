"""One server: reaching it, and the lines that requests travel on."""

import contextlib
import os
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from grpc import StatusCode
from numpy.typing import NDArray

from stepwell._errors import Error, Unauthenticated, Unavailable, UsageError
from stepwell._framing import NO_PAYLOAD, Bytes, embed, frame, read_reply
from stepwell._streams import Stream
from stepwell._transport import Transport

SESSION_SERVICE = "/stepwell.v1.SessionService/"

# How gRPC and proxies report a call that broke off.
LOST_CODES = (
    StatusCode.UNAVAILABLE,
    StatusCode.CANCELLED,
    StatusCode.INTERNAL,
    StatusCode.UNKNOWN,
    StatusCode.RESOURCE_EXHAUSTED,
)

_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
# A HealthCheckRequest for the service "replica", which only a server on a shared store knows.
_IS_REPLICA = embed(1, b"replica")
_MOST_IDLE_STREAMS = 64
# A proxy routes a stream once. One that began while its replica was away must not stay elsewhere.
_ROUTE_AGAIN_SECONDS = 5
_PROBE_PAUSE_SECONDS = 0.05
# Only its words tell a refused handshake, which is not worth retrying, from a lost server.
_TLS_FAILURE = re.compile(
    "(ssl|tls) handshake failed|peer certificate|hostname verification|[ _]alert[ _]", re.IGNORECASE
)


@dataclass(slots=True)
class Request:
    """A serialized request."""

    route: str | int  # The path of a unary method, or the number of a field of StreamRequest.
    body: bytes
    payload: Sequence[NDArray[Any]] = ()
    changes: bool = False  # It is not a mere read.
    in_doubt: bool = False  # An attempt went unanswered, and may have made the change.
    read: Callable[[Stream], Awaitable[tuple[bytes, Bytes]]] = read_reply  # For each attempt.


class Line(Protocol):
    """Carries requests, and answers them in order."""

    def send(self, request: Request) -> None: ...

    async def receive(self, request: Request) -> tuple[bytes, Bytes]:
        """Answers this request, which must be the oldest that is unanswered."""

    def release(self) -> None:
        """Gives up the line once every request is answered."""

    def cancel(self) -> None:
        """Gives up the line at any other time."""


class _UnaryLine:
    def __init__(self, transport: Transport, subject: str) -> None:
        self._transport = transport
        self._subject = subject

    def send(self, request: Request) -> None:
        pass

    async def receive(self, request: Request) -> tuple[bytes, Bytes]:
        reply = await self._transport.call(str(request.route), request.body, self._subject)
        return reply, NO_PAYLOAD

    def release(self) -> None:
        pass

    def cancel(self) -> None:
        pass


class _StreamLine:
    def __init__(self, stream: Stream, subject: str, idle: list["_StreamLine"]) -> None:
        self.stream = stream
        self.subject = subject
        self.opened_at = time.monotonic()
        self._idle = idle

    def send(self, request: Request) -> None:
        self.stream.send(frame(int(request.route), request.body, request.payload))

    async def receive(self, request: Request) -> tuple[bytes, Bytes]:
        return await request.read(self.stream)

    def release(self) -> None:
        self._idle.append(self)
        if len(self._idle) > _MOST_IDLE_STREAMS:
            with contextlib.suppress(IndexError):  # Other threads may have taken them all.
                self._idle.pop(0).cancel()

    def cancel(self) -> None:
        self.stream.cancel()


class Connection:
    """Connects on first use. Any number of threads or tasks may share it."""

    _process_using_grpc: ClassVar[int | None] = None

    def __init__(
        self,
        address: str,
        make_transport: Callable[[str], Transport],
        connect_timeout: float,
        retry_timeout: float,
    ) -> None:
        self.address = address
        self.retry_timeout = retry_timeout
        self._connect_timeout = connect_timeout
        self._make_transport = make_transport
        self._transports: list[Transport] = []  # Threads that race to be first agree on [0].
        self._idle: list[_StreamLine] = []
        self._contacted = False
        self._replicated = False
        self._closed = False

    @property
    def transport(self) -> Transport:
        self._check_usable()
        if not self._transports:
            Connection._process_using_grpc = os.getpid()
            self._transports.append(self._make_transport(self.address))
        return self._transports[0]

    async def open_line(self, request: Request, subject: str, deadline: float | None) -> Line:
        """Returns a line for this request. A failure here means that nothing was sent."""
        self._check_usable()
        if isinstance(request.route, str):
            if request.changes or deadline is not None or not self._contacted:
                await self.reach(deadline)
            return _UnaryLine(self.transport, subject)
        while line := self._take_idle(subject if self._replicated else None):
            old = self._replicated and time.monotonic() - line.opened_at > _ROUTE_AGAIN_SECONDS
            if not old and not line.stream.ended():
                return line
            line.cancel()
        await self.reach(deadline)
        stream = self.transport.open_stream(SESSION_SERVICE + "Stream", subject)
        return _StreamLine(stream, subject, self._idle)

    async def reach(self, deadline: float | None = None) -> None:
        """Waits until the server answers: briefly at first, and patiently once it has been seen."""
        patience = self.retry_timeout if self._contacted else self._connect_timeout
        if deadline is None:
            deadline = time.monotonic() + max(patience, self._connect_timeout)
        advice = "" if self._contacted else "; is stepwell-server running there?"
        # A probe that waits finds a returning server soonest, and one that does not says why not.
        wait = False
        question = b"" if self._contacted else _IS_REPLICA
        while (remaining := deadline - time.monotonic()) > 0:
            try:
                await self.transport.call(
                    _HEALTH_CHECK, question, "", min(remaining, 1 if wait else 3600), wait
                )
                self._replicated |= question == _IS_REPLICA
            except Error as error:
                self._check_usable()
                if error.code in (StatusCode.DEADLINE_EXCEEDED, *LOST_CODES):
                    self._check_tls(error)
                    if "Socket closed" in str(error) and not self._contacted:
                        advice = "; it hung up, so check that both ends use TLS, or neither"
                    wait = not wait
                    await self.transport.sleep(_PROBE_PAUSE_SECONDS)
                    continue
            self._contacted = True
            return
        raise Unavailable(f"no server answered at {self.address} within {patience:g} s{advice}")

    async def close(self) -> None:
        self._closed = True
        if Connection._process_using_grpc == os.getpid():
            while line := self._take_idle():
                line.cancel()
            for transport in self._transports:
                await transport.close()

    def _take_idle(self, subject: str | None = None) -> _StreamLine | None:
        if subject is None:
            with contextlib.suppress(IndexError):
                return self._idle.pop()
        for line in self._idle[::-1]:
            if line.subject == subject:
                with contextlib.suppress(ValueError):  # Another thread took it first.
                    self._idle.remove(line)
                    return line
        return None

    def _check_tls(self, error: Error) -> None:
        if _TLS_FAILURE.search(str(error)):
            raise Unauthenticated(
                f"TLS with {self.address} failed; check that the server uses TLS, that its "
                f"certificate has this name, and that each end trusts the other's ({error})",
                "TLS_FAILED",
            ) from None

    def _check_usable(self) -> None:
        if self._closed:
            raise UsageError("this client is closed", "CLOSED")
        if Connection._process_using_grpc not in (None, os.getpid()):
            raise UsageError(
                "this process was forked after its parent had connected, and gRPC does not survive "
                'a fork; start workers with multiprocessing\'s "spawn" method, or fork first',
                "FORKED",
            )
