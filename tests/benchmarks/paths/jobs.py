"""What is timed, and the floor that each job is held to.

A floor is a function of `cost` and the size. `cost.step(n)` is a plain step of n float32 parameters
through the same interface, which moves 4n bytes each way; the rest of `cost` is in floors.py.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import stepwell

WIDTH = 7  # Of a small tensor, and of a row.
TABLE_ROWS = 310_000
PIPELINED_STEPS = 4


def numbers(*shape):
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def random_rows(n):
    return np.random.default_rng(0).integers(TABLE_ROWS, size=n)


def one_tensor(n):
    return {"w": numbers(n)}


def many_tensors(n):
    return {f"layer.{i}.weight": row for i, row in enumerate(numbers(n, WIDTH))}


def table(_):
    return {"w": stepwell.Normal((TABLE_ROWS, WIDTH), dtype="float32")}


def matrix(n):
    side = round(n**0.5)
    return {"w": numbers(side, n // side)}


@dataclass(frozen=True)
class Job:
    action: str  # Its name in each interface's table.
    beside: str
    floor: Callable
    tensors: Callable = one_tensor  # Of the session that it works on, given the size.
    largest: int = 10**9  # Of the sizes, before they are multiplied by ten.
    durability: str = "checkpoint"
    tls: bool = False

    @property
    def uses_the_store(self):
        return self.action in ("create", "list", "export", "import", "clone", "delete", "load")


def a_step(cost, n):
    return cost.step(n)


def a_call(cost, _):
    return cost.step(1)


def a_step_as_wide(cost, n):
    return cost.step(WIDTH * n)


def a_synced_step(cost, n):
    return cost.step(n) + cost.sync(4 * n)


def a_synced_copy(cost, n):
    """AdaDelta keeps three arrays, which go one way."""
    return cost.step(3 * n // 2) + cost.sync(12 * n)


# fmt: off
JOBS = {
    "step": Job("step", "A TCP echo", lambda cost, n: cost.echo(4 * n)),
    "step with TLS": Job("step", "A step", a_step, tls=True),
    "synced step": Job("step", "A step, a sync", a_synced_step, durability="every-step"),
    "unary step": Job("unary step", "A step", a_step),
    "step in values": Job("values", "A step of as many bytes", lambda cost, n: cost.step(2 * n)),
    "float16 step": Job("float16", "A step", a_step),
    "bfloat16 step": Job("bfloat16", "A step", a_step),
    "transposed step": Job("transposed", "A step", a_step, matrix),
    "step with options": Job("step with options", "A step", a_step),
    "pipeline": Job("pipeline", "Steps in turn", lambda cost, n: PIPELINED_STEPS * cost.step(n)),
    "step in text": Job("text step", "A step, NumPy's text",
                        lambda cost, n: cost.step(n) + cost.read_text(n) + cost.write_text(n),
                        largest=43_000),
    "read in text": Job("text read", "A step, NumPy's text",
                        lambda cost, n: cost.step(n) + cost.write_text(n), largest=43_000),
    "step of n tensors": Job("step", "As one tensor", a_step_as_wide, many_tensors, 430),
    "read of n tensors": Job("read", "A step as one tensor", a_step_as_wide, many_tensors, 430),
    "create n tensors": Job("create", "As one tensor, a sync",
                            lambda cost, n: a_synced_step(cost, WIDTH * n), many_tensors, 430),
    "step of n rows": Job("rows", "As one tensor, three gathers",
                          lambda cost, n: cost.step(WIDTH * n) + 3 * cost.gather(n), table, 4_300),
    "read of n rows": Job("read rows", "A step as one tensor, a gather",
                          lambda cost, n: cost.step(WIDTH * n) + cost.gather(n), table, 4_300),
    "create": Job("create", "A step, a sync", a_synced_step),
    "get": Job("get", "A small step", a_call),
    "read": Job("read", "A step", a_step),
    "read state": Job("read state", "A step", a_step),
    "set parameters": Job("set parameters", "A step", a_step),
    "set options": Job("set options", "A small step", a_call),
    "list n sessions": Job("list", "A small step, a SELECT",
                           lambda cost, n: cost.step(1) + cost.select(n),
                           lambda _: one_tensor(1), 230),
    "export": Job("export", "The bytes, a sync", a_synced_copy),
    "import": Job("import", "The bytes, a sync", a_synced_copy),
    "clone": Job("clone", "A small step, a sync", lambda cost, n: cost.step(1) + cost.sync(12 * n)),
    "delete": Job("delete", "A small step, a sync, an unlink",
                  lambda cost, n: cost.step(1) + cost.sync(1) + cost.unlink(12 * n)),
    "cold load": Job("load", "A small step, a file read",
                     lambda cost, n: cost.step(1) + cost.read(12 * n)),
}
# fmt: on
