"""Translates between what torch.optim and Stepwell call rules, options and state."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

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


def slot_key(rule: str, slot: str) -> str:
    """The key of a slot in PyTorch's state."""
    return _SLOTS.get(rule, _ADAM_SLOTS).get(slot, slot)


def counters(rule: str, options: Mapping[str, Any], steps: int) -> dict[str, float]:
    """The numbers that PyTorch keeps beside a tensor's slots."""
    if rule != "nadam":
        return {"step": steps}
    product = 1.0
    for step in range(1, steps + 1):
        product *= options["beta1"] * (1 - 0.5 * 0.96 ** (step * options["momentum_decay"]))
        if product < sys.float_info.min:
            break
    return {"step": steps, "mu_product": product}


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
