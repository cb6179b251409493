"""Builds messages from what callers pass, and names what is wrong with it."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from google.protobuf.message import Message

from stepwell._errors import InvalidArgument
from stepwell.v1.optimizer_pb2 import Optimizer
from stepwell.v1.tensor_pb2 import Bounds

M = TypeVar("M", bound=Message)
T = TypeVar("T")

Option = float | bool | str


def build(message_type: type[M], /, **fields: Any) -> M:
    """Makes a message. A field given as None is left out."""
    message = message_type()
    for name, value in fields.items():
        try:
            message.MergeFrom(message_type(**{name: value}))
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgument(f"{name} cannot be {value!r:.100}: {error!s:.200}") from None
    return message


def choose(keyword: str, name: object, choices: Mapping[str, T]) -> T:
    """The value that `name` stands for."""
    if isinstance(name, str) and name in choices:
        return choices[name]
    raise InvalidArgument(f"{keyword} cannot be {name!r:.100}{_hint(name, choices)}")


def _hint(name: object, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(str(name).lower(), known, n=1):
        return f'; did you mean "{close[0]}"?'
    return "; the choices are " + ", ".join(known)


def build_optimizer(rule: str, options: Mapping[str, Option]) -> Optimizer:
    """Rules and options are found by reflection, so a new one needs no code here."""
    optimizer = Optimizer()
    rules = {field.name: field for field in Optimizer.DESCRIPTOR.oneofs_by_name["rule"].fields}
    try:
        message = getattr(optimizer, choose("optimizer", rule, rules).name)
        known = [field.name for field in message.DESCRIPTOR.fields]
        for name in options:
            if name not in known:
                raise InvalidArgument(f'{rule} has no option "{name}"{_hint(name, known)}')
        message.SetInParent()
        message.MergeFrom(build(type(message), **options))
    except InvalidArgument as error:
        error.reason = "INVALID_OPTION"
        raise
    return optimizer


def read_optimizer(optimizer: Optimizer) -> tuple[str, dict[str, Option]]:
    """The rule's name and its options. A rule newer than this package has neither."""
    rule = optimizer.WhichOneof("rule")
    if rule is None:
        return "", {}
    return rule, {field.name: value for field, value in getattr(optimizer, rule).ListFields()}


def build_bounds(name: str, pair: tuple[float | None, float | None]) -> Bounds:
    try:
        lower, upper = pair
    except (TypeError, ValueError):
        raise InvalidArgument(f'the bounds of "{name}" must be a pair, (lower, upper)') from None
    return build(Bounds, lower=lower, upper=upper)
