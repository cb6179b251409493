"""Client for Stepwell, an optimizer as a service.

client = stepwell.Client("127.0.0.1:50051")
session = client.create_session("demo", {"x": np.zeros(2)}, optimizer="adadelta")
x = session.step({"x": gradient}).parameters["x"]
"""

from stepwell._blocking import Client, PendingStep, Pipeline, Session
from stepwell._client import AsyncClient
from stepwell._data_sets import DataSet
from stepwell._errors import (
    AlreadyExists,
    Conflict,
    Error,
    FileError,
    InvalidArgument,
    NotFound,
    OutcomeUnknown,
    PermissionDenied,
    RepeatedStep,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
    UsageError,
)
from stepwell._pipeline import AsyncPendingStep, AsyncPipeline
from stepwell._results import (
    Reading,
    SessionInfo,
    SessionSummary,
    Snapshot,
    StepResult,
    TensorInfo,
)
from stepwell._run_results import History, Progress, RunResult
from stepwell._session import AsyncSession
from stepwell._tables import CsvFile
from stepwell._tensors import Array

__all__ = [
    "AlreadyExists",
    "Array",
    "AsyncClient",
    "AsyncPendingStep",
    "AsyncPipeline",
    "AsyncSession",
    "Client",
    "Conflict",
    "CsvFile",
    "DataSet",
    "Error",
    "FileError",
    "History",
    "InvalidArgument",
    "NotFound",
    "OutcomeUnknown",
    "PendingStep",
    "PermissionDenied",
    "Pipeline",
    "Progress",
    "Reading",
    "RepeatedStep",
    "ResourceExhausted",
    "RunResult",
    "Session",
    "SessionInfo",
    "SessionSummary",
    "Snapshot",
    "StepResult",
    "TensorInfo",
    "Unauthenticated",
    "Unavailable",
    "UsageError",
]
