import numpy as np
import pytest

import stepwell


def test_pipelined_steps_give_the_bits_of_steps_in_turn(client, name):
    gradients = np.random.default_rng(0).normal(size=(50, 7))
    session = client.create_session(name, {"w": np.zeros(7)}, "adam")
    in_turn = session.clone(name + "-copy")
    reused = np.empty(7)
    pending = []
    with session.pipeline(depth=4) as pipeline:
        for gradient in gradients:
            reused[:] = gradient
            pending.append(pipeline.step({"w": reused}))
    assert session.step_count == 50
    for step, gradient in zip(pending, gradients, strict=True):
        expected = in_turn.step({"w": gradient})
        assert step.result().step == expected.step
        assert step.result().parameters["w"].tolist() == expected.parameters["w"].tolist()


def test_steps_are_sent_while_no_reply_comes(own_server):
    with stepwell.Client(own_server.address) as client:
        pipeline = client.create_session("ahead", {"n": 0}, "sgd", lr=1).pipeline()
        own_server.freeze()
        pending = [pipeline.step({"n": -1}) for _ in range(8)]
        own_server.kill()
        own_server.start()
        assert [step.result().parameters["n"] for step in pending] == list(range(1, 9))


def test_large_steps_in_both_directions_do_not_block_each_other(client, name):
    session = client.create_session(name, {"w": np.zeros(1_000_000)}, durability="checkpoint")
    with session.pipeline() as pipeline:
        pending = [pipeline.step({"w": np.ones(1_000_000)}) for _ in range(10)]
    assert pending[-1].result().step == 10


def test_no_step_behind_a_refused_one_is_applied(client, name):
    session = client.create_session(name, {"n": 0}, "sgd", lr=1)
    pipeline = session.pipeline()
    before, bad, behind = (pipeline.step({"n": gradient}) for gradient in (-1, np.nan, -1))
    for use in (behind.result, bad.result, pipeline.wait, lambda: pipeline.step({"n": -1})):
        with pytest.raises(stepwell.InvalidArgument):
            use()
    assert before.result().step == 1
    assert session.step({"n": -1}).parameters["n"] == 2


def test_leaving_the_block_raises_a_failure_that_nobody_read(client, name):
    session = client.create_session(name, {"n": 0})
    with pytest.raises(stepwell.InvalidArgument), session.pipeline() as pipeline:
        pipeline.step({"n": np.nan})


def test_steps_in_flight_when_the_stream_breaks_are_each_applied_once(relay, name):
    with stepwell.Client(relay.address) as client:
        session = client.create_session(name, {"n": 0}, "sgd", lr=1)
        relay.lose_reply("Stream", after=10)
        with session.pipeline() as pipeline:
            pending = [pipeline.step({"n": -1}) for _ in range(30)]
        assert pending[10].result().repeated
        assert session.parameters()["n"] == 30


def test_every_step_in_flight_when_the_stream_breaks_stays_in_doubt(relay, name):
    with stepwell.Client(relay.address) as client:
        pipeline = client.create_session(name, {"n": 0}, "sgd", lr=1).pipeline()
        relay.lose_reply("Stream")
        first, second = (pipeline.step({"n": gradient}) for gradient in (-1, np.nan))
        assert first.result().repeated
        with pytest.raises(stepwell.OutcomeUnknown):
            second.result()
