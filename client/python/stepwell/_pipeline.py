"""Steps that are sent without waiting for each reply."""

import asyncio
from collections import deque

from numpy.typing import DTypeLike

from stepwell._errors import Error, InvalidArgument, OutcomeUnknown
from stepwell._results import StepResult
from stepwell._steps import Gradients, GroupOptions, Plan, Reply, StepCodec, encode_controls
from stepwell._writing import Target, Writing


class AsyncPendingStep:
    """A step that has been sent."""

    def __init__(self, pipeline: "AsyncPipeline", plan: Plan) -> None:
        self._pipeline = pipeline
        self._plan = plan
        self._result: StepResult | None = None

    async def result(self) -> StepResult:
        """Waits for the reply. Raises the failure of this step, or of one before it."""
        async with self._pipeline._turn:
            while self._result is None:
                await self._pipeline._receive()
        return self._result


class AsyncPipeline:
    """Steps that are applied in the order sent, each once.

    The first failure ends the pipeline: no step behind a refused one is applied, and every later
    call raises the same error. Leaving a `with` block waits for the steps in flight.
    """

    def __init__(self, target: Target, codec: StepCodec, depth: int) -> None:
        if depth < 1:
            raise InvalidArgument(f"depth is {depth}; it must be at least 1")
        self._codec = codec
        self._depth = depth
        self._writing = Writing(target)
        self._in_flight: deque[AsyncPendingStep] = deque()
        self._failure: Error | None = None
        self._turn = asyncio.Lock()

    async def step(
        self,
        /,
        gradients: Gradients,
        *,
        reply: Reply = "parameters",
        gradient_dtype: DTypeLike | None = None,
        reply_dtype: DTypeLike | None = None,
        based_on_step: int | None = None,
        loss: float | None = None,
        group_options: GroupOptions | None = None,
        **options: float | None,
    ) -> AsyncPendingStep:
        """Sends a copy of the gradients. It waits only while `depth` steps are in flight."""
        controls = encode_controls(options, group_options, based_on_step=based_on_step, loss=loss)
        change, plan = self._codec.encode(gradients, reply, gradient_dtype, reply_dtype, controls)
        change.request.payload = [array.copy() for array in change.request.payload]
        async with self._turn:
            while self._failure is not None or len(self._in_flight) >= self._depth:
                await self._receive()
            await self._writing.send(change)
            self._in_flight.append(AsyncPendingStep(self, plan))
            return self._in_flight[-1]

    async def wait(self) -> None:
        """Waits until every step is answered."""
        async with self._turn:
            while self._in_flight:
                await self._receive()

    async def __aenter__(self) -> "AsyncPipeline":
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and not issubclass(kind, Exception):
            self._interrupt()
        elif self._failure is None:
            await self.wait()

    async def _receive(self) -> None:
        if self._failure is not None:
            raise self._failure
        try:
            reply = await self._writing.receive()
        except Error as error:
            self._failure = error
            raise
        except BaseException:
            self._interrupt()
            raise
        pending = self._in_flight.popleft()
        pending._result = self._codec.decode(pending._plan, *reply)

    def _interrupt(self) -> None:
        self._writing.abandon()
        self._failure = self._failure or OutcomeUnknown(
            "the pipeline was interrupted; the session's step count tells how far it came"
        )
