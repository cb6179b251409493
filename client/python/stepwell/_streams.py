"""A gRPC call with messages in both directions, blocking or with asyncio."""

import asyncio
import itertools
import queue
from collections.abc import AsyncIterator, Iterable
from typing import Any, Protocol

import grpc

from stepwell._errors import Error, Unavailable, from_call


class Stream(Protocol):
    def send(self, messages: Iterable[bytes]) -> None:
        """Queues messages without waiting. Each is drawn when gRPC is ready for it."""

    async def receive(self) -> bytes:
        """Returns the next message, or raises the Error that ended the call."""

    def ended(self) -> bool: ...

    def cancel(self) -> None: ...


def _ended_early() -> Error:
    return Unavailable("the stream ended before its reply", reason="")


class BlockingStream:
    def __init__(self, start: Any, metadata: object) -> None:
        outbox: queue.SimpleQueue[Iterable[bytes] | None] = queue.SimpleQueue()
        self._outbox = outbox
        self._call = start(itertools.chain.from_iterable(iter(outbox.get, None)), metadata=metadata)
        # gRPC reads the outbox on a thread of its own, which must not outlive the call.
        self._call.add_done_callback(lambda _: outbox.put(None))

    def send(self, messages: Iterable[bytes]) -> None:
        self._outbox.put(messages)

    async def receive(self) -> bytes:
        try:
            message: bytes = next(self._call)
        except grpc.RpcError as error:
            raise from_call(error) from None
        except StopIteration:
            raise _ended_early() from None
        return message

    def ended(self) -> bool:
        return not self._call.is_active()

    def cancel(self) -> None:
        self._call.cancel()


class AsyncioStream:
    def __init__(self, start: Any, metadata: object) -> None:
        outbox: asyncio.Queue[Iterable[bytes] | None] = asyncio.Queue()

        async def messages() -> AsyncIterator[bytes]:
            while (batch := await outbox.get()) is not None:
                for message in batch:
                    yield message

        self._outbox = outbox
        self._call = start(messages(), metadata=metadata)
        self._inbox: asyncio.Queue[bytes | Error] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read_ahead())

    def send(self, messages: Iterable[bytes]) -> None:
        self._outbox.put_nowait(messages)

    async def receive(self) -> bytes:
        message = await self._inbox.get()
        if isinstance(message, Error):
            raise message
        return message

    async def _read_ahead(self) -> None:
        # A refusal waits behind unread replies, and grpc.aio forgets it if a write fails first.
        ending = _ended_early()
        try:
            while (message := await self._call.read()) is not grpc.aio.EOF:
                self._inbox.put_nowait(message)
        except grpc.RpcError as error:
            ending = from_call(error)
        finally:
            self._inbox.put_nowait(ending)
            self._outbox.put_nowait(None)

    def ended(self) -> bool:
        return bool(self._call.done())

    def cancel(self) -> None:
        self._call.cancel()
