"""Starting values that the server makes, so that a large tensor needs no upload."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import DTypeLike

from stepwell._messages import build
from stepwell._tensors import wire_dtype
from stepwell.v1.tensor_pb2 import GeneratedTensor


@dataclass(frozen=True)
class Initializer:
    shape: int | Sequence[int]
    dtype: DTypeLike = field(default="float64", kw_only=True)

    def _values(self, name: str) -> dict[str, Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class Constant(Initializer):
    """A tensor whose every element is `value`."""

    value: float = 0

    def _values(self, name: str) -> dict[str, Any]:
        return {"constant": self.value}


@dataclass(frozen=True)
class _Random(Initializer):
    seed: int | None = field(default=None, kw_only=True)

    def _seed(self, name: str) -> int:
        # One default for all would make two tables of one shape equal.
        return zlib.crc32(ascii(name).encode()) if self.seed is None else self.seed


@dataclass(frozen=True)
class Uniform(_Random):
    """A tensor of uniform draws. By default, its seed follows from its name."""

    low: float = 0
    high: float = 1

    def _values(self, name: str) -> dict[str, Any]:
        uniform = build(GeneratedTensor.Uniform, low=self.low, high=self.high)
        return {"uniform": uniform, "seed": self._seed(name)}


@dataclass(frozen=True)
class Normal(_Random):
    """A tensor of normal draws. By default, its seed follows from its name."""

    mean: float = 0
    stddev: float = 1

    def _values(self, name: str) -> dict[str, Any]:
        normal = build(GeneratedTensor.Normal, mean=self.mean, stddev=self.stddev)
        return {"normal": normal, "seed": self._seed(name)}


def build_generated(name: str, initializer: Initializer) -> GeneratedTensor:
    shape = initializer.shape
    return build(
        GeneratedTensor,
        name=name,
        dtype=wire_dtype("dtype", initializer.dtype),
        shape=shape if isinstance(shape, Sequence) else [shape],
        **initializer._values(name),
    )
