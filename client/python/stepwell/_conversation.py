"""Sends requests again until they are answered, and says so when their outcome is unknown."""

import random
import time
from collections import deque
from typing import NoReturn

from google.protobuf.message import Message

from stepwell._connection import LOST_CODES, SESSION_SERVICE, Connection, Line, Request
from stepwell._errors import Error, OutcomeUnknown, Unavailable
from stepwell._framing import Bytes

# With these reasons the server says that it did nothing, and may be asked again.
_PUT_OFF = ("UNAVAILABLE", "STORE_CONFLICT")
_FIRST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 0.5


def _went_unanswered(error: Error) -> bool:
    return error.reason == "OUTCOME_UNKNOWN" or (not error.reason and error.code in LOST_CODES)


class Conversation:
    """One caller's requests, answered in order. Each must be safe to send twice.

    A failure drops every unanswered request.
    """

    __slots__ = ("_connection", "_line", "_subject", "_unanswered")

    def __init__(self, connection: Connection, subject: str) -> None:
        self._connection = connection
        self._subject = subject
        self._line: Line | None = None
        self._unanswered: deque[Request] = deque()

    async def send(self, request: Request) -> None:
        if self._line is None:
            self._line = await self._connection.open_line(request, self._subject, None)
        self._unanswered.append(request)
        self._line.send(request)

    async def receive(self) -> tuple[bytes, Bytes]:
        """Returns the response to the oldest unanswered request, and its payload."""
        assert self._line is not None
        try:
            try:
                reply = await self._line.receive(self._unanswered[0])
            except Error as error:
                reply = await self._retry(error)
        except BaseException:
            self.abandon()
            raise
        self._unanswered.popleft()
        if not self._unanswered:
            self._line.release()
            self._line = None
        return reply

    def abandon(self) -> None:
        if self._line is not None:
            self._line.cancel()
        self._line = None
        self._unanswered.clear()

    async def _retry(self, error: Error) -> tuple[bytes, Bytes]:
        patience = self._connection.retry_timeout
        deadline = time.monotonic() + patience
        pause = _FIRST_PAUSE_SECONDS
        while True:
            if _went_unanswered(error):
                for request in self._unanswered:
                    request.in_doubt = request.changes
            elif error.reason not in _PUT_OFF:
                self._give_up(error)
            if time.monotonic() + pause >= deadline:
                address = self._connection.address
                self._give_up(Unavailable(f"gave up on {address} after {patience:g} s: {error}"))
            try:
                await self._connection.transport.sleep(random.uniform(0, pause))
                self._line = await self._connection.open_line(
                    self._unanswered[0], self._subject, deadline
                )
            except Error as unreachable:
                self._give_up(unreachable)
            for request in self._unanswered:
                self._line.send(request)
            try:
                return await self._line.receive(self._unanswered[0])
            except Error as next_error:
                error = next_error
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _give_up(self, error: Error) -> NoReturn:
        # Even a refusal settles nothing while an earlier attempt may still land. But a step
        # that is stale is no repeat, and every attempt at it stays stale.
        if self._unanswered[0].in_doubt and error.reason != "STALE_GRADIENT":
            raise OutcomeUnknown(
                "the change may or may not have been applied: an attempt went unanswered, and then "
                f"{error}. To find out, open the session and read its step count, or send a step "
                "again with the same writer= and sequence="
            ) from error
        raise error from None


async def exchange(connection: Connection, request: Request, subject: str) -> tuple[bytes, Bytes]:
    """Sends one request, and returns its serialized response and the payload."""
    conversation = Conversation(connection, subject)
    await conversation.send(request)
    return await conversation.receive()


async def call(
    connection: Connection, method: str, message: Message, *, changes: bool = False
) -> bytes:
    """Calls a unary method of SessionService, and returns its serialized response."""
    request = Request(SESSION_SERVICE + method, message.SerializeToString(), changes=changes)
    return (await exchange(connection, request, getattr(message, "session_id", "")))[0]
