"""Translates between what torch.optim and Stepwell call rules, options and state."""

import functools
from collections.abc import Mapping
from typing import Any

import torch

from stepwell._errors import InvalidArgument
from stepwell._messages import Option, build_optimizer, option_names

# Options of PyTorch's, and the one rule, if any, under which each may be on.
_SWITCHES = {
    "nesterov": "nesterov",
    "decoupled_weight_decay": "adamw",
    "dampening": None,
    "capturable": None,
    "differentiable": None,
}
_ONLY_IN_PYTORCH = ("betas", "foreach", "fused", *_SWITCHES)

_ADAM_SLOTS = {"velocity": "exp_avg", "s": "exp_avg_sq", "s_max": "max_exp_avg_sq"}
_SLOTS = {
    "momentum": {"velocity": "momentum_buffer"},
    "nesterov": {"velocity": "momentum_buffer"},
    "adagrad": {"s": "sum"},
    "rmsprop": {"s": "square_avg", "velocity": "momentum_buffer", "mean": "grad_avg"},
    "adadelta": {"s": "square_avg", "delta": "acc_delta"},
    "adamax": {"velocity": "exp_avg", "s": "exp_inf"},
}

_option_names = functools.cache(option_names)


def to_pytorch(rule: str, slots: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """A tensor's slots, as PyTorch's state has them."""
    state = {_slot_key(rule, slot): values for slot, values in slots.items()}
    if (correction := state.pop("correction", None)) is not None:
        state["mu_product"] = 1 - correction.max() if correction.numel() else torch.ones(())
    return state


def from_pytorch(rule: str, slot: str, state: Mapping[str, Any]) -> torch.Tensor:
    """Raises KeyError if the state lacks what the slot is made of."""
    values: torch.Tensor = (
        (1 - state["mu_product"]).expand_as(state["exp_avg"])
        if slot == "correction"
        else state[_slot_key(rule, slot)]
    )
    return values


def _slot_key(rule: str, slot: str) -> str:
    return _SLOTS.get(rule, _ADAM_SLOTS).get(slot, slot)


def rule_of(group: Mapping[str, Any]) -> str:
    """The rule of a parameter group. Some of PyTorch's options are rules of their own here."""
    rule: str = group["optimizer"]
    if rule in ("sgd", "momentum") and group.get("nesterov"):
        rule = "nesterov"
    elif rule == "sgd" and group.get("momentum"):
        rule = "momentum"
    elif rule == "adam" and group.get("decoupled_weight_decay"):
        rule = "adamw"
    for name, owner in _SWITCHES.items():
        if group.get(name) and rule != owner:
            raise InvalidArgument(f'{rule} has no option "{name}"', "INVALID_OPTION")
    return rule


def options_of(group: Mapping[str, Any], rule: str) -> dict[str, Option]:
    """The rule's options in a group. As in PyTorch, its other keys are the user's own."""
    if "betas" in group:
        group = {**group, **dict(zip(("beta1", "beta2"), group["betas"], strict=True))}
    if rule == "adamw" and group["optimizer"] == "adam":
        group = {"weight_decay": 0, **group}  # Adam's default, not AdamW's.
    values = ((name, group.get(name)) for name in _option_names(rule))
    return {
        name: value.item() if hasattr(value, "item") else value
        for name, value in values
        if value is not None
    }


def check_keywords(keywords: Mapping[str, Any]) -> None:
    """Refuses a keyword that the rule would ignore."""
    rule = rule_of(keywords)
    allowed = ("optimizer", "momentum" if rule == "sgd" else "", *_ONLY_IN_PYTORCH)
    names = [name for name in keywords if name not in allowed]
    if "betas" in keywords:
        names.append("beta1")
    build_optimizer(rule, {**dict.fromkeys(names, 0), **options_of(keywords, rule)})


def fill_group(group: dict[str, Any], rule: str, held: Mapping[str, Option]) -> None:
    """Gives a group every option, in the form that schedulers and torch.optim look for."""
    group.update({**held, **options_of(group, rule)}, optimizer=rule)
    if "beta1" in held:
        group["betas"] = (group.pop("beta1"), group.pop("beta2"))
    if rule in ("sgd", "momentum", "nesterov"):
        group.update(momentum=group.get("momentum", 0), dampening=0, nesterov=rule == "nesterov")
