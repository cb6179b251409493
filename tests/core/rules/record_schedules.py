"""Records schedules.json: the rates that PyTorch's schedulers give.

Run it with a Python that has torch.
"""

import json
from pathlib import Path

import torch
from torch.optim import lr_scheduler

LR = 0.3
STEPS = 40
# Improvements, some too small to count, then a long stall.
LOSSES = [5, 4, 4.1, 3.9999, 3.9998, 4.2, 3, 3.5, 2.9, *[3.0] * (STEPS - 9)]


def cases():
    """Yields each schedule of ours, and a function that makes PyTorch's."""
    yield {"kind": "linear", "steps": 30}, lambda o: lr_scheduler.LinearLR(o, 1, 0, 30)
    yield (
        {"kind": "linear", "steps": 9, "min_lr": LR / 4},
        lambda o: lr_scheduler.LinearLR(o, 1, 0.25, 9),
    )
    for power in (2, 0.7):
        yield (
            {"kind": "polynomial", "steps": 30, "power": power},
            lambda o, power=power: lr_scheduler.PolynomialLR(o, 30, power),
        )
    yield (
        {"kind": "cosine", "steps": STEPS, "min_lr": 0.01},
        lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS, 0.01),
    )
    for multiplier in (1, 2):
        yield (
            {"kind": "cosine_restarts", "steps": 5, "period_multiplier": multiplier},
            lambda o, m=multiplier: lr_scheduler.CosineAnnealingWarmRestarts(o, 5, m),
        )
    yield {"kind": "step", "steps": 7}, lambda o: lr_scheduler.StepLR(o, 7)
    yield {"kind": "exponential", "gamma": 0.9}, lambda o: lr_scheduler.ExponentialLR(o, 0.9)
    yield (
        {"kind": "inverse_sqrt", "steps": 4},
        lambda o: lr_scheduler.LambdaLR(o, lambda t: (4 / (4 + t)) ** 0.5),
    )
    for options in ({}, {"pct_start": 0.11, "div_factor": 3, "final_div_factor": 7}):
        yield (
            {"kind": "one_cycle", "steps": STEPS, **options},
            lambda o, options=options: lr_scheduler.OneCycleLR(
                o, LR, STEPS, cycle_momentum=False, **options
            ),
        )
    yield (
        {"kind": "piecewise", "boundaries": [3, 20], "factors": [0.5, 0.25]},
        lambda o: lr_scheduler.MultiStepLR(o, [3, 20], 0.5),
    )
    yield {"kind": "plateau"}, lr_scheduler.ReduceLROnPlateau
    for options in ({"patience": 0}, {"patience": 2, "cooldown": 3, "min_lr": 0.02}):
        yield (
            {"kind": "plateau", "gamma": 0.3, **options},
            lambda o, options=options: lr_scheduler.ReduceLROnPlateau(o, factor=0.3, **options),
        )
    yield (
        {"kind": "cosine", "steps": 35, "warmup_steps": 5},
        lambda o: lr_scheduler.SequentialLR(
            o, [lr_scheduler.LinearLR(o, 1 / 5, 1, 4), lr_scheduler.CosineAnnealingLR(o, 35)], [5]
        ),
    )


def rates_of(make):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=LR)
    scheduler = make(optimizer)
    rates = []
    for loss in LOSSES:
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step(*[loss] if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau) else [])
    return rates


if __name__ == "__main__":
    lines = [json.dumps({"schedule": ours, "rates": rates_of(make)}) for ours, make in cases()]
    Path(__file__).with_name("schedules.json").write_text(
        f'{{"lr": {LR}, "losses": {LOSSES}, "cases": [\n' + ",\n".join(lines) + "]}\n"
    )
