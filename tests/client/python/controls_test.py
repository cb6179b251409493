import numpy as np
import pytest

import stepwell

ZEROS = {"a": [0], "b": [0]}
ONES = {"a": [1], "b": [1]}


def test_each_reply_has_the_schedules_rate(client, name):
    schedule = {"kind": "piecewise", "warmup_steps": 2, "boundaries": [1], "factors": [0.25]}
    session = client.create_session(name, ZEROS, "sgd", lr=1, schedule=schedule)
    assert [session.step(ONES).lr for _ in range(4)] == [0.5, 1, 1, 0.25]
    assert session.info().groups[0].schedule == schedule


def test_a_reported_loss_cuts_the_rate_on_a_plateau(client, name):
    session = client.create_session(name, ZEROS, "sgd", lr=1)
    session.set_options(schedule={"kind": "plateau", "patience": 0, "gamma": 0.5})
    assert [session.step(ONES, loss=1).lr for _ in range(3)] == [1, 1, 0.5]


def test_a_run_takes_a_schedule(client):
    schedule = {"kind": "exponential", "gamma": 0.5}
    result = client.minimize("x", {"x": 0}, optimizer="sgd", lr=1, schedule=schedule, max_steps=3)
    assert result.parameters["x"] == -1.75
    with pytest.raises(stepwell.InvalidArgument, match="optimizer="):
        client.minimize("x^2", schedule=schedule)


def test_groups_inherit_and_are_changed_one_by_one(client, name):
    groups = [{"names": ["a"]}, {"names": ["b"], "optimizer": "adagrad", "lr": 2}]
    session = client.create_session(name, ZEROS, "sgd", lr=1, groups=groups)
    assert [(g.names, g.optimizer) for g in session.info().groups] == [
        (["a"], "sgd"),
        (["b"], "adagrad"),
    ]
    assert session.step(ONES).group_lrs == [1, 2]
    assert session.step(ONES, lr=3, group_options=[{}, {"lr": 4}]).group_lrs == [3, 4]
    session.set_options(group=1, lr=5)
    assert session.step(ONES).group_lrs == [1, 5]
    with pytest.raises(stepwell.InvalidArgument, match="same rule"):
        session.set_options(lr=6)


def test_a_step_overrides_any_numeric_option_for_itself_alone(client, name):
    session = client.create_session(name, {"w": [0]}, "momentum", lr=1, momentum=0.5)
    with session.pipeline() as pipeline:
        steps = [
            pipeline.step({"w": [1]}, reply="updates", **options)
            for options in ({}, {"momentum": np.float32(0)}, {})
        ]
    assert [step.result().updates["w"] for step in steps] == [-1, -1, -1.5]
    with pytest.raises(stepwell.InvalidArgument, match="beta1"):
        session.step({"w": [1]}, beta1=0.5)


def test_values_are_clipped_and_then_the_norm(client, name):
    session = client.create_session(name, ZEROS, "sgd", lr=1, clip_value=4, clip_norm=1)
    result = session.step({"a": [3], "b": [100]})
    assert result.gradient_norm == 5
    assert [*result.parameters["a"], *result.parameters["b"]] == pytest.approx([-0.6, -0.8])


def test_a_snapshot_put_back_continues_with_the_same_bits(client, name):
    session = client.create_session(name, ZEROS, "adam")
    session.step({"a": [3]})
    saved = session.snapshot()
    expected = session.step(ONES).parameters
    session.set_parameters(saved.parameters, expected_step=2, state=saved.state, steps=saved.steps)
    assert session.step(ONES).parameters == expected


def test_setting_one_slot_keeps_the_others_and_the_step_count(client, name):
    session = client.create_session(name, {"w": np.zeros(1, np.float32)}, "adam", beta1=0.5)
    session.step({"w": [1]})
    session.set_parameters({}, expected_step=1, state={"w": {"s": [7]}})
    snapshot = session.snapshot()
    assert (snapshot.state, snapshot.steps) == ({"w": {"velocity": 0.5, "s": 7}}, {"w": 1})


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"schedule": "cosine"}, "dict"),
        ({"schedule": {"kind": "cosine"}}, "steps"),
        ({"schedule": {"warmup": 3}}, 'did you mean "warmup_steps"'),
        ({"groups": [{"names": ["a"]}]}, '"b"'),
        ({"groups": [{"names": ["a", "b"]}, {"names": ["b"]}]}, '"b"'),
        ({"groups": [{"names": "ab"}]}, "a group is a dict"),
        ({"groups": [{"names": ["a", "b"], "optimizer": "sgd"}], "rho": 0.5}, "no group uses"),
        ({"clip_norm": -1}, "norm"),
        ({"workers": 2, "quorum": 3}, "quorum"),
    ],
)
def test_impossible_controls_are_refused_by_name(client, name, keywords, words):
    with pytest.raises(stepwell.InvalidArgument, match=words):
        client.create_session(name, ZEROS, **keywords)
