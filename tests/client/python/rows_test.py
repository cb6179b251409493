import numpy as np
import pytest

import stepwell
from stepwell import Rows


def test_repeated_rows_are_summed_and_the_reply_has_each_once(client, name):
    session = client.create_session(name, {"t": np.zeros(5)}, "adagrad", lr=0.1)
    reply = session.step({"t": Rows([3, 0, 3], [1, 1, 1])}).parameters["t"]
    assert reply.indices.tolist() == [0, 3]
    assert reply.values == pytest.approx([-0.1, -0.1])
    assert session.state()["t"]["s"].tolist() == [1, 0, 0, 4, 0]


def test_steps_of_one_shape_may_touch_other_rows_or_be_dense(client, name):
    session = client.create_session(name, {"t": np.zeros((2, 3)), "b": [0]}, "sgd", lr=1)
    ones = np.ones((2, 3))
    for gradient, rows in [(Rows([1, 1], ones), [1]), (ones, None), (Rows([1, 0], ones), [0, 1])]:
        updates = session.step({"t": gradient, "b": [1]}, reply="updates").updates
        assert updates["b"] == -1
        assert (updates["t"].indices.tolist() if isinstance(updates["t"], Rows) else None) == rows
    assert session.parameters()["t"][:, 0].tolist() == [-2, -4]


def test_no_rows_are_a_step_that_changes_nothing(client, name):
    session = client.create_session(name, {"t": np.ones((2, 3))}, "sgd")
    result = session.step({"t": Rows([], np.empty((0, 3)))})
    assert (result.step, result.parameters["t"].values.shape) == (1, (0, 3))


def test_a_repeat_has_the_current_rows(client, name):
    session = client.create_session(name, {"t": np.zeros(5)}, "sgd", lr=1)
    for repeated in (False, True):
        result = session.step({"t": Rows([4], [1])}, writer="event", sequence=1)
        assert (result.repeated, result.parameters["t"].values.tolist()) == (repeated, [-1])


def test_a_million_rows_travel_in_one_step(client, name):
    session = client.create_session(name, {"t": stepwell.Constant(3_000_000)}, "sgd", lr=1)
    indices = np.arange(2_000_000, 3_000_000)
    reply = session.step({"t": Rows(indices, np.ones(indices.size))}).parameters["t"]
    assert np.array_equal(reply.indices, indices)
    assert (reply.values == -1).all()
    session.delete()


def test_chosen_rows_are_read_in_the_order_asked_for(client, name):
    table = np.arange(8.0).reshape(4, 2)
    session = client.create_session(name, {"t": table, "b": [7]}, "adagrad")
    reading = session.parameters(rows={"t": [3, 0, 3]})
    assert list(reading) == ["t"]
    assert np.array_equal(reading["t"].values, table[[3, 0, 3]])
    assert list(session.parameters("b", rows={"t": [1]})) == ["b", "t"]
    assert session.state(rows={"t": [1]})["t"]["s"].values.shape == (1, 2)


@pytest.mark.parametrize(
    ("rows", "error", "words"),
    [
        (Rows([5], [1]), stepwell.RowOutOfRange, '"t"'),
        (Rows([-1], [1]), stepwell.RowOutOfRange, "-1"),
        (Rows([0.5], [1]), stepwell.InvalidArgument, "integers"),
        (Rows([True], [1]), stepwell.InvalidArgument, "integers"),
        (Rows([[0]], [1]), stepwell.InvalidArgument, "vector"),
        (Rows([2**63], [1]), stepwell.InvalidArgument, "64-bit"),
        (Rows([0, 1], [1]), stepwell.InvalidArgument, "shape"),
    ],
)
def test_bad_rows_are_refused_by_name(client, name, rows, error, words):
    session = client.create_session(name, {"t": np.zeros(5)})
    with pytest.raises(error, match=words):
        session.step({"t": rows})
    assert session.step_count == 0


def test_rows_are_never_taken_for_a_whole_tensor(client, name):
    session = client.create_session(name, {"t": np.zeros(2)})
    with pytest.raises(stepwell.InvalidArgument, match="only a gradient"):
        session.set_parameters({"t": Rows([1, 0], [1, 2])}, expected_step=0)


def test_the_server_makes_starting_values(client, name):
    parameters = {
        "given": [1],
        "constant": stepwell.Constant((2, 3), 0.5, dtype=np.float32),
        "uniform": stepwell.Uniform(10_000, -2, -1),
        "normal": stepwell.Normal(10_000, 3, 0.1),
        "other": stepwell.Normal(10_000, 3, 0.1),
        "seeded": stepwell.Normal(4, seed=0),
        "twin": stepwell.Normal(4, seed=0),
    }
    made = client.create_session(name, parameters).parameters()
    assert made["constant"].dtype == np.float32
    assert made["constant"].tolist() == [[0.5] * 3] * 2
    assert (made["uniform"].min(), made["uniform"].max()) == pytest.approx((-2, -1), abs=0.01)
    assert (made["normal"].mean(), made["normal"].std()) == pytest.approx((3, 0.1), abs=0.01)
    assert not np.array_equal(made["normal"], made["other"])
    assert np.array_equal(made["seeded"], made["twin"])
