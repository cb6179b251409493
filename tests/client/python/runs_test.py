"""Minimizing and fitting from Python."""

import asyncio

import numpy as np
import pytest
from programs import ROOT

import stepwell

X = np.arange(10.0)
LINE = {"x": X, "y": 3 * X + 5}
SOLVED = pytest.approx({"m": 3, "b": 5})


def test_minimize_keeps_the_order_of_its_start_and_its_bounds(client):
    result = client.minimize("(a-2)^2 + (z-3)^2", {"z": 0, "a": 0}, bounds={"a": (None, 1)})
    assert result.converged
    assert list(result.parameters.items()) == [("z", pytest.approx(3)), ("a", 1)]


def test_least_squares_has_the_textbook_errors(client):
    y = 3 * X + np.sin(X)
    result = client.fit({"x": X, "y": y, "unused": ["text"] * 10}, "y ~ m*x + b")
    line, covariance = np.polyfit(X, y, 1, cov=True)
    assert list(result.parameters.values()) == pytest.approx(line)
    assert list(result.standard_errors.values()) == pytest.approx(np.diag(covariance) ** 0.5)
    assert result.r_squared == pytest.approx(np.corrcoef(X, y)[0, 1] ** 2)
    assert (result.columns, result.rows) == (["x", "y"], 10)


def test_a_column_that_the_formula_does_not_read_is_not_even_looked_at(client):
    class Private(list):
        def __array__(self, *_, **__):
            pytest.fail("it was read")

    result = client.fit({**LINE, "salary": Private(range(10))}, "y ~ m*x + b")
    assert result.parameters == SOLVED


def test_weights_a_penalty_and_a_loss_reach_the_solver(client):
    data = {"y": [0.0, 10.0], "w": [3.0, 1.0]}
    assert client.fit(data, "y ~ a", weights="w").parameters["a"] == pytest.approx(2.5)
    assert client.fit(data, "y ~ a*w", l2=5).parameters["a"] == pytest.approx(0.5)
    assert client.fit(data, "y ~ a", loss="poisson").parameters["a"] == pytest.approx(np.log(5))
    robust = client.fit(data, "y ~ a", weights="w", loss="huber", huber_delta=3)
    assert robust.parameters["a"] == pytest.approx(1)


def test_data_comes_in_many_forms(client, tmp_path):
    records = np.rec.fromarrays([X, LINE["y"]], names="x,y")
    assert client.fit(records, "y ~ m*x + b").parameters == SOLVED
    assert client.fit(np.column_stack([X, LINE["y"]]), "c2 ~ m*c1 + b").parameters == SOLVED
    path = tmp_path / "line.csv"
    path.write_text("A title\nx;y\n0,5;6,5\n1;8\n2;-999\n3;14\n")
    result = client.fit(stepwell.CsvFile(path, na=["-999"]), "y ~ m*x + b")
    assert (result.parameters, result.rows_skipped) == (SOLVED, 1)
    assert client.fit(str(ROOT / "client/examples/line.csv"), "y ~ .").rows == 100


def test_a_data_frame_may_have_text_and_missing_values(client):
    pandas = pytest.importorskip("pandas")
    y = pandas.array([None, *LINE["y"][1:]], dtype="Int64")
    result = client.fit(pandas.DataFrame({"x": X, "y": y, "who": "a"}), "y ~ m*x + b")
    assert (result.parameters, result.rows_skipped) == (SOLVED, 1)


def test_each_fit_of_an_upload_skips_only_the_rows_that_it_must(client):
    gappy = np.ma.masked_array(X, X < 2)
    data = client.upload({**LINE, "gappy": gappy, "who": ["a"] * 10})
    assert client.fit(data, "y ~ m*x + b").rows == 10
    result = client.fit(data, "y ~ m*gappy + b")
    assert (result.parameters, result.rows, result.rows_skipped) == (SOLVED, 8, 2)
    with pytest.raises(stepwell.InvalidArgument, match=r'"who".*holds text'):
        client.fit(data, "y ~ m*who")


def test_data_and_histories_of_over_4_mib_arrive_whole(client, tmp_path):
    x = np.arange(400_000.0)
    assert client.fit({"x": x, "y": 3 * x + 5}, "y ~ m*x + b").parameters == SOLVED
    path = tmp_path / "large.csv"
    path.write_text("x,y\n" + "".join(f"{i},{3 * i + 5}\n" for i in range(400_000)))
    result = client.fit(path, "y ~ m*x + b")
    assert (result.parameters, result.rows) == (SOLVED, 400_000)

    result = client.minimize("a", {"a": 0}, optimizer="sgd", lr=1, max_steps=300_000, history="all")
    assert (result.history.steps == np.arange(300_001)).all()
    assert (result.history.parameters["a"] == -result.history.steps).all()


def test_the_history_is_thinned_by_default_and_can_be_left_out(client):
    options = {"optimizer": "sgd", "max_steps": 50_000}
    assert 100 < len(client.minimize("a", **options).history.steps) <= 1000
    assert len(client.minimize("a", history=0, **options).history.steps) == 0


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"x": [1, 2], "y": [1]}, {}, "one length"),
        ({"x": ["a", "b"], "y": [1, 2]}, {}, 'column "x"'),
        ({"x": np.array([1j, 2j]), "y": [1, 2]}, {}, "complex"),
        ({"x": [1, np.inf], "y": [1, 2]}, {}, '"x"'),
        ({"x": [np.nan], "y": [1]}, {}, "misses a value"),
        (42, {}, "not int"),
        ("/nonexistent.csv", {}, "cannot read"),
        (LINE, {"lr": 0.1}, "need optimizer="),
        (LINE, {"loss": "hubber"}, 'did you mean "huber"'),
    ],
)
def test_bad_input_is_named(client, data, options, message):
    with pytest.raises(stepwell.Error, match=message):
        client.fit(data, "y ~ m*x + b", **options)


def test_asyncio_runs_fits_side_by_side(server):
    async def main():
        async with stepwell.AsyncClient(server.address) as client:
            return await asyncio.gather(*(client.fit(LINE, "y ~ m*x + b") for _ in range(8)))

    assert [result.parameters for result in asyncio.run(main())] == [SOLVED] * 8
