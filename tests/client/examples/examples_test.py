import json
import os
import re

import numpy as np
import pytest
from programs import BIN, ROOT, TOOLS, public_data, run, run_python, tool

EXAMPLES = ROOT / "client/examples"
ANSWER = "stopped after 844 steps at x1=2 x2=2.9999728037378564"


def test_cpp_python_and_node_give_the_same_bits(server):
    outputs = [
        run(BIN / "stepwell-example-adadelta", server.address),
        run_python(EXAMPLES / "adadelta.py", server.address),
        run("node", EXAMPLES / "node/adadelta.js", server.address),
    ]
    assert [output.splitlines()[-1] for output in outputs] == [ANSWER] * 3


def test_node_gives_those_bits_though_replies_are_lost(relay):
    relay.lose_reply("CreateSession")
    relay.lose_reply("Step", after=100)
    relay.lose_reply("DeleteSession")
    assert run("node", EXAMPLES / "node/adadelta.js", relay.address).strip() == ANSWER


def test_node_steps_a_large_tensor_with_default_limits(server):
    output = run("node", EXAMPLES / "node/large_tensor.js", server.address)
    assert output == "step 1 moved 5000000 parameters; the last is -2499999.5\n"


def test_the_core_optimizes_in_process_without_grpc():
    assert run(BIN / "stepwell-example-in-process") == "w=2\n"
    libraries = run("ldd", BIN / "stepwell-example-in-process")
    assert "libtbb" in libraries
    assert not re.search("lib(grpc|protobuf|sqlite)", libraries)


def test_grpcurl_steps_by_reflection(server):
    tool("grpcurl")
    output = run(EXAMPLES / "grpcurl.sh", server.address, PATH=f"{TOOLS}:{os.environ['PATH']}")
    _, step, read, _ = map(json.loads, re.split(r"^(?={)", output, flags=re.MULTILINE)[1:])
    assert step["step"] == "1"
    assert step["parameters"][0]["values"] == pytest.approx(
        [0.0031622766719570745, 0.0031622772209632406], rel=1e-14, abs=0
    )
    assert [slot["name"] for slot in read["state"][0]["slots"]] == ["s", "delta"]


@pytest.fixture
def train(server):
    def train(path, *flags, status=0):
        command = [EXAMPLES / "linear_model.py", path, "--server", server.address, *flags]
        return run_python(*command, status=status)

    return train


def test_the_linear_model_reaches_the_least_error_on_wine(train):
    output = train(public_data("tables/winequality-red.csv"))
    assert float(output.split()[-1]) == pytest.approx(0.416767167, rel=1e-6)


def test_the_linear_model_matches_least_squares_on_unscaled_columns(train, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 3)) * [1e-3, 1, 1e4] + [0, 50, 1e6]
    y = x @ [2e3, -1, 3e-4] + random.normal(size=200)
    np.savetxt(tmp_path / "plain.csv", np.column_stack([x, y]), delimiter=",")
    expected = np.linalg.lstsq(np.column_stack([x, np.ones(200)]), y, rcond=None)[0]
    weights = [
        float(line.split()[-1]) for line in train(tmp_path / "plain.csv").splitlines()[-5:-1]
    ]
    assert weights == pytest.approx(expected, rel=1e-4)


def test_the_linear_model_reads_a_spreadsheet_export(train, tmp_path):
    text = "Sales;;\r\n\r\ny;shop;x\r\n2;a;0,5\r\n3;b;1\r\nNA;c;7\r\n6;d;2,5\r\n;;\r\n"
    (tmp_path / "sales.csv").write_text(text, encoding="utf-8-sig")
    assert 'line 4, column "x": "0,5"' in train(tmp_path / "sales.csv", status=1)
    output = train(tmp_path / "sales.csv", "--decimal-comma", "--target", "y")
    assert 'left out the column "shop"' in output
    assert "3 rows; 1 were incomplete" in output
    assert [line.split() for line in output.splitlines()[-3:-1]] == [["x", "2"], ["intercept", "1"]]
