from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Schedule(_message.Message):
    __slots__ = ["boundaries", "cooldown", "div_factor", "factors", "final_div_factor", "gamma", "kind", "min_lr", "patience", "pct_start", "period_multiplier", "power", "steps", "threshold", "warmup_steps"]
    BOUNDARIES_FIELD_NUMBER: _ClassVar[int]
    COOLDOWN_FIELD_NUMBER: _ClassVar[int]
    DIV_FACTOR_FIELD_NUMBER: _ClassVar[int]
    FACTORS_FIELD_NUMBER: _ClassVar[int]
    FINAL_DIV_FACTOR_FIELD_NUMBER: _ClassVar[int]
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MIN_LR_FIELD_NUMBER: _ClassVar[int]
    PATIENCE_FIELD_NUMBER: _ClassVar[int]
    PCT_START_FIELD_NUMBER: _ClassVar[int]
    PERIOD_MULTIPLIER_FIELD_NUMBER: _ClassVar[int]
    POWER_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    WARMUP_STEPS_FIELD_NUMBER: _ClassVar[int]
    boundaries: _containers.RepeatedScalarFieldContainer[int]
    cooldown: int
    div_factor: float
    factors: _containers.RepeatedScalarFieldContainer[float]
    final_div_factor: float
    gamma: float
    kind: str
    min_lr: float
    patience: int
    pct_start: float
    period_multiplier: int
    power: float
    steps: int
    threshold: float
    warmup_steps: int
    def __init__(self, kind: _Optional[str] = ..., warmup_steps: _Optional[int] = ..., steps: _Optional[int] = ..., min_lr: _Optional[float] = ..., power: _Optional[float] = ..., gamma: _Optional[float] = ..., period_multiplier: _Optional[int] = ..., pct_start: _Optional[float] = ..., div_factor: _Optional[float] = ..., final_div_factor: _Optional[float] = ..., patience: _Optional[int] = ..., threshold: _Optional[float] = ..., cooldown: _Optional[int] = ..., boundaries: _Optional[_Iterable[int]] = ..., factors: _Optional[_Iterable[float]] = ...) -> None: ...

class ScheduleProgress(_message.Message):
    __slots__ = ["bad_reports", "best_loss", "cooldown_left", "scale", "steps"]
    BAD_REPORTS_FIELD_NUMBER: _ClassVar[int]
    BEST_LOSS_FIELD_NUMBER: _ClassVar[int]
    COOLDOWN_LEFT_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    bad_reports: int
    best_loss: float
    cooldown_left: int
    scale: float
    steps: int
    def __init__(self, steps: _Optional[int] = ..., scale: _Optional[float] = ..., best_loss: _Optional[float] = ..., bad_reports: _Optional[int] = ..., cooldown_left: _Optional[int] = ...) -> None: ...
