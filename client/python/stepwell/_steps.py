"""Encodes steps and decodes their replies.

A loop sends the same names, types and shapes every time. What follows from those is worked out
once, as a plan, so that a further step costs little for each of its tensors.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike, DTypeLike

from stepwell._connection import Request
from stepwell._framing import Bytes
from stepwell._messages import build, choose
from stepwell._results import StepResult, optional
from stepwell._tensors import Array, Dtypes, Layout, describe, narrow, to_arrays, wire_dtype
from stepwell._writing import Change, Target
from stepwell.v1 import session_service_pb2 as service

Reply = Literal["parameters", "updates", "none"]

_REPLIES = {
    "parameters": service.REPLY_PARAMETERS,
    "updates": service.REPLY_UPDATES,
    "none": service.REPLY_NONE,
}
_ROUTE = service.StreamRequest.STEP_FIELD_NUMBER
_WRITE_ID = service.StepRequest.WRITE_ID_FIELD_NUMBER
_MOST_PLANS = 16


@dataclass(slots=True)
class Plan:
    body: bytes  # The StepRequest, but for its rate and its write id.
    reply: Reply
    layout: Layout | None = None  # Learnt from the first reply.


class StepCodec:
    def __init__(self, target: Target, dtypes: Dtypes) -> None:
        self._target = target
        self._dtypes = dtypes
        self._plans: dict[object, Plan] = {}

    def encode(
        self,
        gradients: Mapping[str, ArrayLike],
        reply: Reply,
        lr: float | None,
        gradient_dtype: DTypeLike | None,
        reply_dtype: DTypeLike | None,
    ) -> tuple[Change, Plan]:
        arrays = to_arrays(gradients, self._dtypes)
        if gradient_dtype is not None:
            wire = wire_dtype("gradient_dtype", gradient_dtype)
            arrays = [narrow(array, wire) for array in arrays]
        wire_reply = choose("reply", reply, _REPLIES)
        reply_wire = None if reply_dtype is None else wire_dtype("reply_dtype", reply_dtype)
        key = (reply, reply_wire, *gradients, *[(array.dtype, array.shape) for array in arrays])
        plan = self._plans.get(key)
        if plan is None:
            request = service.StepRequest(
                session_id=self._target.session_id,
                incarnation=self._target.incarnation,
                gradients=describe(gradients, arrays),
                reply=wire_reply,
                reply_dtype=reply_wire,
            )
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = Plan(request.SerializeToString(), reply)
        body = plan.body
        if lr is not None:
            body += build(service.StepRequest, lr=lr).SerializeToString()
        return Change(Request(_ROUTE, body, arrays), _WRITE_ID), plan

    def decode(self, plan: Plan, message: bytes, payload: Bytes) -> StepResult:
        response = service.StepResponse.FromString(message)
        step, repeated = response.step, response.repeated
        self._target.saw(step)
        tensors: dict[str, Array] = {}
        if plan.reply == "parameters" or (plan.reply == "updates" and not repeated):
            layout = plan.layout = plan.layout or Layout(getattr(response, plan.reply))
            tensors = dict(zip(layout.names, layout.arrays(payload), strict=True))
        lr, norm = optional(response, "lr"), optional(response, "gradient_norm")
        return StepResult(step, repeated, lr, norm, plan.reply, tensors)
