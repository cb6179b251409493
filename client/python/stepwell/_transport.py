"""Moves bytes over gRPC, blocking or with asyncio.

The rest of the package is written once, as coroutines. Those of BlockingTransport never suspend,
which lets the blocking client run that same code without an event loop.
"""

import asyncio
import os
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, ParamSpec, TypeVar

import grpc

from stepwell._credentials import Credentials
from stepwell._errors import from_call
from stepwell._streams import AsyncioStream, BlockingStream, Stream

P = ParamSpec("P")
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


class Transport(ABC):
    """A channel to one server, or to a proxy.

    A call's `subject` is the id of the session, data set or run that it is about, if any. A proxy
    chooses a replica by it.
    """

    _grpc: ClassVar[Any]
    _make_stream: ClassVar[type[BlockingStream | AsyncioStream]]

    def __init__(self, address: str, credentials: Credentials) -> None:
        options = _CHANNEL_OPTIONS + credentials.options
        if credentials.tls is None:
            self._channel = self._grpc.insecure_channel(address, options)
        else:
            self._channel = self._grpc.secure_channel(address, credentials.tls, options)
        self._metadata = credentials.metadata

    async def call(
        self,
        method: str,
        request: bytes,
        subject: str,
        timeout: float | None = None,
        wait: bool = False,
    ) -> bytes:
        """Makes a unary call. With `wait`, it outlasts failed attempts to connect."""
        start = self._channel.unary_unary(method)
        try:
            reply = start(
                request, timeout=timeout, metadata=self._headers(subject), wait_for_ready=wait
            )
            return reply if isinstance(reply, bytes) else await reply
        except grpc.RpcError as error:
            raise from_call(error) from None

    def open_stream(self, method: str, subject: str) -> Stream:
        return self._make_stream(self._channel.stream_stream(method), self._headers(subject))

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def offload(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs blocking work where it holds up no other caller."""

    @abstractmethod
    async def close(self) -> None: ...

    def _headers(self, subject: str) -> list[tuple[str, str]]:
        # A longer id is for the server to refuse, and not for a proxy.
        route = [("stepwell-route", subject.encode()[:256].hex())] if subject else []
        return [*self._metadata, *route]


def _unless_forked(process: int, action: Callable[[], object]) -> None:
    if os.getpid() == process:
        action()


class BlockingTransport(Transport):
    _grpc = grpc
    _make_stream = BlockingStream

    def __init__(self, address: str, credentials: Credentials) -> None:
        super().__init__(address, credentials)
        self._close = weakref.finalize(self, _unless_forked, os.getpid(), self._channel.close)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return work(*args, **kwargs)

    async def close(self) -> None:
        self._close()


class AsyncioTransport(Transport):
    _grpc = grpc.aio
    _make_stream = AsyncioStream

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(work, *args, **kwargs)

    async def close(self) -> None:
        await self._channel.close()
