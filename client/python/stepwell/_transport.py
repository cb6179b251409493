"""Moves bytes over gRPC, blocking or with asyncio.

The rest of the package is written once, as coroutines. Those of BlockingTransport never suspend,
which lets the blocking client run that same code without an event loop.
"""

import asyncio
import itertools
import os
import queue
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, Protocol, TypeVar

import grpc

from stepwell._credentials import Credentials
from stepwell._errors import Error, Unavailable, from_status

T = TypeVar("T")

_CHANNEL_OPTIONS: list[tuple[str, str | int]] = [
    # Calls have no deadline, since a large step takes as long as it takes. Pings find a dead peer.
    ("grpc.keepalive_time_ms", 40_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A restarted server is found again at once.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
    # Only this package knows what is safe to send again.
    ("grpc.enable_retries", 0),
]


class Stream(Protocol):
    """A call with messages in both directions."""

    def send(self, messages: Iterable[bytes]) -> None:
        """Queues messages without waiting. Each is drawn when gRPC is ready for it."""

    async def receive(self) -> bytes:
        """Returns the next message, or raises the Error that ended the call."""

    def ended(self) -> bool: ...

    def cancel(self) -> None: ...


class Transport(Protocol):
    """A channel to one server, or to a proxy.

    A call's `subject` is the id of the session, data set or run that it is about, if any. A proxy
    chooses a replica by it.
    """

    async def call(
        self,
        method: str,
        request: bytes,
        subject: str,
        timeout: float | None = None,
        wait: bool = False,
    ) -> bytes:
        """Makes a unary call. With `wait`, it outlasts failed attempts to connect."""

    def open_stream(self, method: str, subject: str) -> Stream: ...

    async def sleep(self, seconds: float) -> None: ...

    async def offload(self, work: Callable[[], T]) -> T:
        """Runs blocking work where it holds up no other caller."""

    async def close(self) -> None: ...


def _open_channel(module: Any, address: str, credentials: Credentials) -> Any:
    options = _CHANNEL_OPTIONS + credentials.options
    if credentials.tls is None:
        return module.insecure_channel(address, options)
    return module.secure_channel(address, credentials.tls, options)


def _routed(metadata: Iterable[tuple[str, str]] | None, subject: str) -> list[tuple[str, str]]:
    # A longer id is for the server to refuse, and not for a proxy.
    route = [("stepwell-route", subject.encode()[:256].hex())] if subject else []
    return [*(metadata or ()), *route]


def _failure(call: Any) -> Error:
    return from_status(call.code(), call.details(), call.trailing_metadata())


def _ended_early() -> Error:
    return Unavailable("the stream ended before its reply", reason="")


def _unless_forked(process: int, action: Callable[..., object], *arguments: object) -> None:
    if os.getpid() == process:
        action(*arguments)


class _BlockingStream:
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
            raise _failure(error) from None
        except StopIteration:
            raise _ended_early() from None
        return message

    def ended(self) -> bool:
        return not self._call.is_active()

    def cancel(self) -> None:
        self._call.cancel()


class BlockingTransport:
    def __init__(self, address: str, credentials: Credentials) -> None:
        self._channel = _open_channel(grpc, address, credentials)
        self._metadata = credentials.metadata
        self._close = weakref.finalize(self, _unless_forked, os.getpid(), self._channel.close)

    async def call(
        self,
        method: str,
        request: bytes,
        subject: str,
        timeout: float | None = None,
        wait: bool = False,
    ) -> bytes:
        call = self._channel.unary_unary(method)
        try:
            reply: bytes = call(
                request,
                timeout=timeout,
                metadata=_routed(self._metadata, subject),
                wait_for_ready=wait,
            )
        except grpc.RpcError as error:
            raise _failure(error) from None
        return reply

    def open_stream(self, method: str, subject: str) -> Stream:
        return _BlockingStream(
            self._channel.stream_stream(method), _routed(self._metadata, subject)
        )

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def close(self) -> None:
        self._close()


class _AsyncioStream:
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
            ending = _failure(error)
        finally:
            self._inbox.put_nowait(ending)
            self._outbox.put_nowait(None)

    def ended(self) -> bool:
        return bool(self._call.done())

    def cancel(self) -> None:
        self._call.cancel()


class AsyncioTransport:
    def __init__(self, address: str, credentials: Credentials) -> None:
        self._channel = _open_channel(grpc.aio, address, credentials)
        self._metadata = credentials.metadata

    async def call(
        self,
        method: str,
        request: bytes,
        subject: str,
        timeout: float | None = None,
        wait: bool = False,
    ) -> bytes:
        call = self._channel.unary_unary(method)
        try:
            reply: bytes = await call(
                request,
                timeout=timeout,
                metadata=_routed(self._metadata, subject),
                wait_for_ready=wait,
            )
        except grpc.RpcError as error:
            raise _failure(error) from None
        return reply

    def open_stream(self, method: str, subject: str) -> Stream:
        return _AsyncioStream(self._channel.stream_stream(method), _routed(self._metadata, subject))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def close(self) -> None:
        await self._channel.close()
