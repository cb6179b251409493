"""Faults that users have met in other optimizers, seen from the client."""

import numpy as np
import pytest

import stepwell


@pytest.mark.parametrize(
    ("rule", "options", "gradient", "expected"),
    [
        ("adam", {}, 1e-8, -5e-4),
        ("rmsprop", {"lr": 1, "eps": 0.01}, 0.1, -5),
        ("rmsprop", {"lr": 1, "eps": 0.01, "eps_in_sqrt": True}, 0.1, -0.9950371902),
        ("adadelta", {"rho": 0.95}, 1, -0.0044720912),
        ("sgd", {"lr": 0}, 1, 0),
        ("momentum", {"lr": 1, "form": "average", "maximize": True}, 1, 0.1),
    ],
)
def test_one_step_from_zero_lands_where_the_paper_says(
    client, name, rule, options, gradient, expected
):
    result = client.create_session(name, {"w": 0}, rule, **options).step({"w": gradient})
    assert (result.step, result.parameters["w"]) == (1, pytest.approx(expected, abs=1e-10))


def test_the_rate_of_adadelta_never_enters_delta(client, name):
    whole, half = (client.create_session(f"{name}-{lr}", {"w": 0}, lr=lr) for lr in (1, 0.5))
    assert whole.step({"w": 1}).parameters["w"] == 2 * half.step({"w": 1}).parameters["w"]
    assert whole.state() == half.state()


def test_one_nan_does_not_ruin_the_state(client, name):
    session = client.create_session(name, {"w": 0}, "adam")
    session.step({"w": 1})
    unharmed = session.clone(name + "-copy")
    with pytest.raises(stepwell.InvalidArgument):
        session.step({"w": np.nan})
    session.step({"w": 1})
    unharmed.step({"w": 1})
    assert session.snapshot() == unharmed.snapshot()


def test_a_finite_gradient_that_would_overflow_is_refused(client, name):
    session = client.create_session(name, {"w": np.float32(0)}, "adam")
    with pytest.raises(stepwell.InvalidArgument) as refusal:
        session.step({"w": 1e30})
    assert refusal.value.reason == "OVERFLOW"
    assert session.state() == {"w": {"velocity": 0, "s": 0}}


def test_bfloat16_on_the_wire_does_not_eat_a_small_decay(client, name):
    session = client.create_session(name, {"w": np.float32(1)}, "adamw", durability="checkpoint")
    for _ in range(1000):
        session.step({"w": 0}, gradient_dtype="bfloat16", reply_dtype="bfloat16")
    assert session.parameters()["w"] == pytest.approx(0.99005, abs=1e-4)
