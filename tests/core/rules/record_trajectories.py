"""Records trajectories.json: where PyTorch and Optax end up, given the same gradients.

Run it with a Python that has torch, and name one that has optax (it may be the same):

    python record_trajectories.py OPTAX_PYTHON
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

SIZE = 19  # More than one vector of any width, with a remainder.
STEPS = 25

COMMON_OPTIONS = [{}, {"lr": 0.05}, {"lr": 0.05, "weight_decay": 0.1, "maximize": True}]
BETAS = {"lr": 0.05, "beta1": 0.8, "beta2": 0.9, "eps": 1e-3}
ADAM_OPTIONS = [
    BETAS,
    {"lr": 0.05, "beta1": 0.0, "beta2": 0.0, "weight_decay": 0.0},
    {"lr": 0.05, "beta2": 0.7, "amsgrad": True},
    {"lr": 0.05, "beta2": 0.7, "amsgrad": True, "weight_decay": 0.1, "maximize": True},
]
MOMENTUM_OPTIONS = [
    {"lr": 0.05, "momentum": 0.5, "form": "sum"},
    {"form": "average"},
    {"lr": 0.05, "momentum": 0.5, "form": "average", "weight_decay": 0.1, "maximize": True},
    {"form": "classical"},
    {"lr": 0.05, "momentum": 0.5, "form": "classical", "weight_decay": 0.1, "maximize": True},
]
OWN_OPTIONS = {
    "sgd": [{"lr": 0.05, "weight_decay": 0.1}, {"lr": 0.05, "maximize": True}],
    "momentum": MOMENTUM_OPTIONS,
    "nesterov": MOMENTUM_OPTIONS,
    "adagrad": [
        {"lr": 0.05, "eps": 1e-3},
        {"lr": 0.05, "lr_decay": 0.1},
        {"lr": 0.05, "initial_accumulator_value": 0.5},
    ],
    "rmsprop": [
        {"alpha": 0.8, "eps": 1e-3},
        {"momentum": 0.7},
        {"alpha": 0.9, "centered": True},
        {"alpha": 0.9, "centered": True, "momentum": 0.7, "weight_decay": 0.1, "maximize": True},
        {"eps": 1e-3, "eps_in_sqrt": True},
        {"alpha": 0.9, "eps": 1e-3, "eps_in_sqrt": True, "centered": True},
    ],
    "adadelta": [{"rho": 0.95, "eps": 1e-3}, {"rho": 0.0}],
    "adam": ADAM_OPTIONS,
    "adamw": ADAM_OPTIONS,
    "adamax": [BETAS],
    "nadam": [BETAS, {"lr": 0.05, "beta1": 0.1, "momentum_decay": 0.3}],
    "radam": [BETAS, {"lr": 0.05, "beta2": 0.5}],
    "lion": [{"lr": 0.05, "beta1": 0.5, "beta2": 0.8, "weight_decay": 0.0}],
    "yogi": [BETAS, {"initial_accumulator_value": 0.25}],
}
ADAM_SLOTS = {"exp_avg": "velocity", "exp_avg_sq": "s", "max_exp_avg_sq": "s_max"}


def make_input():
    """Returns the start and the gradients. Each element has its own scale, from 1e-6 to 10."""
    random = np.random.RandomState(2012)
    start = np.round(random.uniform(-2, 2, SIZE) * 256) / 256
    scales = np.linspace(-20, 2, SIZE).round() + random.randint(-2, 3, (STEPS, SIZE))
    gradients = random.randint(-64, 65, (STEPS, SIZE)) / 64 * 2.0**scales
    assert (gradients.astype(np.float32) == gradients).all()
    return start, gradients


def follow_pytorch(rule, options, start, gradients):
    import torch

    make, slots = {
        "sgd": (torch.optim.SGD, {}),
        "momentum": (torch.optim.SGD, {"momentum_buffer": "velocity"}),
        "nesterov": (torch.optim.SGD, {"momentum_buffer": "velocity"}),
        "adagrad": (torch.optim.Adagrad, {"sum": "s"}),
        "rmsprop": (
            torch.optim.RMSprop,
            {"square_avg": "s", "momentum_buffer": "velocity", "grad_avg": "mean"},
        ),
        "adadelta": (torch.optim.Adadelta, {"square_avg": "s", "acc_delta": "delta"}),
        "adam": (torch.optim.Adam, ADAM_SLOTS),
        "adamw": (torch.optim.AdamW, ADAM_SLOTS),
        "adamax": (torch.optim.Adamax, {"exp_avg": "velocity", "exp_inf": "s"}),
        "nadam": (torch.optim.NAdam, ADAM_SLOTS),
        "radam": (torch.optim.RAdam, ADAM_SLOTS),
    }[rule]
    options = dict(options)
    if rule in ("momentum", "nesterov"):
        options.pop("form", None)
        options = {"momentum": 0.9, "nesterov": rule == "nesterov", **options}
    if "adam" in rule:
        options["betas"] = (options.pop("beta1", 0.9), options.pop("beta2", 0.999))
    w = torch.tensor(start)
    torch.set_default_dtype(w.dtype)  # NAdam keeps a product of scalars in this type.
    optimizer = make([w], **options)
    for g in gradients:
        w.grad = torch.tensor(g)
        optimizer.step()
    state = optimizer.state[w]
    return w, {ours: state[theirs] for theirs, ours in slots.items() if theirs in state}


def follow_optax(rule, options, start, gradients):
    import jax
    import optax

    def yogi(lr, **options):  # optax.yogi does not pass on initial_accumulator_value.
        return optax.chain(optax.scale_by_yogi(**options), optax.scale_by_learning_rate(lr))

    jax.config.update("jax_enable_x64", True)
    options = dict(options)
    sign = -1 if options.pop("maximize", False) else 1
    decay = options.pop("weight_decay", 0.0) if rule != "lion" else 0.0
    lr = options.pop("lr", 1e-4 if rule == "lion" else 0.01)
    renamed = {"alpha": "decay", "beta1": "b1", "beta2": "b2"}
    make, slots = {
        "rmsprop": (optax.rmsprop, {"nu": "s", "mu": "mean"}),
        "lion": (optax.lion, {"mu": "velocity"}),
        "yogi": (yogi, {"mu": "velocity", "nu": "s"}),
    }[rule]
    if rule == "rmsprop":
        options.setdefault("alpha", 0.99)
    optimizer = make(lr, **{renamed.get(name, name): value for name, value in options.items()})
    w = jax.numpy.asarray(start)
    state = optimizer.init(w)
    for g in gradients:
        update, state = optimizer.update(sign * g + decay * w, state, w)
        w = optax.apply_updates(w, update)
    kept = state[0]._asdict()
    return w, {ours: kept[theirs] for theirs, ours in slots.items() if theirs in kept}


def follow_formula(rule, options, start, gradients):
    """The forms of momentum that neither library has."""
    lr, b = options.get("lr", 0.001), options.get("momentum", 0.9)
    classical = options["form"] == "classical"
    w, velocity = start, np.zeros_like(start)
    for g in gradients:
        g = (-g if options.get("maximize") else g) + options.get("weight_decay", 0.0) * w
        u = lr * g if classical else (1 - b) * g
        velocity = b * velocity + u
        d = b * velocity + u if rule == "nesterov" else velocity
        w = w - (d if classical else lr * d)
    return w, {"velocity": velocity}


SOURCES = {"pytorch": follow_pytorch, "optax": follow_optax, "formula": follow_formula}


def source_of(rule, options):
    if rule in ("lion", "yogi") or options.get("eps_in_sqrt"):
        return "optax"
    return "pytorch" if options.get("form", "sum") == "sum" else "formula"


def shortest(values, dtype):
    """The fewest digits that name each value in its own type."""
    values = np.asarray(values)
    assert values.dtype == dtype
    return [float(str(value)) for value in values]


def record(sources):
    """Yields, as a line of JSON, each case that comes from one of the sources."""
    start, gradients = make_input()
    for rule in OWN_OPTIONS:
        for options in COMMON_OPTIONS + OWN_OPTIONS[rule]:
            source = source_of(rule, options)
            if source not in sources:
                continue
            case = {"rule": rule, "options": options, "source": source}
            for dtype in ("float64", "float32"):
                follow = SOURCES[source]
                w, state = follow(rule, options, start.astype(dtype), gradients.astype(dtype))
                case[dtype] = {
                    "parameters": shortest(w, dtype),
                    "state": {slot: shortest(values, dtype) for slot, values in state.items()},
                }
            yield compact(case)


def compact(value):
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def main():
    if sys.argv[1] == "--print-optax":
        print("\n".join(record({"optax"})))
        return
    cases = list(record({"pytorch", "formula"}))
    optax_command = [sys.argv[1], __file__, "--print-optax"]
    cases += subprocess.check_output(optax_command, text=True).splitlines()
    start, gradients = make_input()
    Path(__file__).with_name("trajectories.json").write_text(
        f'{{"start":{compact(start.tolist())},\n"gradients":[\n'
        + ",\n".join(compact(row) for row in gradients.tolist())
        + '],\n"cases":[\n'
        + ",\n".join(cases)
        + "]}\n"
    )


if __name__ == "__main__":
    main()
