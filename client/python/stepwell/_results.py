"""What the client returns."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from stepwell._errors import RepeatedStep, UsageError
from stepwell._messages import Option, read_optimizer
from stepwell._tensors import FROM_WIRE, Array
from stepwell.v1 import session_pb2

T = TypeVar("T")


@dataclass(slots=True)
class StepResult:
    """The outcome of a step."""

    step: int  # The step that the session has reached.
    repeated: bool  # The step had been applied before, and was not applied again.
    lr: float | None  # The learning rate used. None for a repeat.
    gradient_norm: float | None  # Of all the gradients together. None for a repeat.
    _reply: str
    _tensors: dict[str, Array]

    @property
    def parameters(self) -> dict[str, Array]:
        """The new value of each tensor that had a gradient. For a repeat, its current value."""
        return self._asked_for("parameters")

    @property
    def updates(self) -> dict[str, Array]:
        """What was added to each tensor that had a gradient."""
        if self.repeated:
            raise RepeatedStep(
                "this step had been applied before, so it has no updates to add; "
                "read the session's parameters instead"
            )
        return self._asked_for("updates")

    def _asked_for(self, reply: str) -> dict[str, Array]:
        if reply != self._reply:
            raise UsageError(f'this step had reply="{self._reply}"; {reply} need reply="{reply}"')
        return self._tensors


class Reading(dict[str, T]):
    """Values by tensor name, and the `step` that they belong to."""

    def __init__(self, values: dict[str, T], step: int) -> None:
        super().__init__(values)
        self.step = step


@dataclass(frozen=True)
class Snapshot:
    """Parameters, and their state by slot, from one step."""

    step: int
    parameters: dict[str, Array]
    state: dict[str, dict[str, Array]]


@dataclass(frozen=True)
class TensorInfo:
    """A parameter tensor, without its elements."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    bounds: tuple[float | None, float | None]
    steps: int  # The gradients applied since its state was new.


@dataclass(frozen=True)
class SessionInfo:
    """A session, without its elements."""

    session_id: str
    incarnation: str
    step: int
    optimizer: str
    options: dict[str, Option]
    tensors: dict[str, TensorInfo]
    durability: str
    expire_after: float | None
    remember_writers: float | None


@dataclass(frozen=True)
class SessionSummary:
    """A session as it is listed. If it is `damaged`, only its id is known."""

    session_id: str
    step: int
    optimizer: str
    tensor_count: int
    parameter_count: int
    bytes: int
    damaged: bool


def optional(message: Any, name: str) -> float | None:
    """An optional number of a message."""
    return getattr(message, name) if message.HasField(name) else None


def read_info(session: session_pb2.Session) -> SessionInfo:
    rule, options = read_optimizer(session.optimizer)
    settings = session.settings
    checkpoint = settings.durability == session_pb2.DURABILITY_CHECKPOINT
    tensors = {
        tensor.name: TensorInfo(
            dtype=FROM_WIRE[tensor.dtype],
            shape=tuple(tensor.shape),
            bounds=(optional(tensor.bounds, "lower"), optional(tensor.bounds, "upper")),
            steps=tensor.steps,
        )
        for tensor in session.tensors
    }
    return SessionInfo(
        session_id=session.session_id,
        incarnation=session.incarnation,
        step=session.step,
        optimizer=rule,
        options=options,
        tensors=tensors,
        durability="checkpoint" if checkpoint else "every-step",
        expire_after=optional(settings, "expire_after_seconds"),
        remember_writers=optional(settings, "remember_writers_seconds"),
    )


def read_summary(summary: session_pb2.SessionSummary) -> SessionSummary:
    return SessionSummary(
        session_id=summary.session_id,
        step=summary.step,
        optimizer=summary.rule,
        tensor_count=summary.tensor_count,
        parameter_count=summary.parameter_count,
        bytes=summary.bytes,
        damaged=summary.damaged,
    )
