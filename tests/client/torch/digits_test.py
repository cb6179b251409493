import os
import runpy
import subprocess
import sys

import pytest
from programs import ROOT


def wait_for(script, start):
    assert any(line.startswith(start) for line in script.stdout)


@pytest.mark.parametrize("steps", [400, pytest.param(2000, marks=pytest.mark.long)])
def test_digits_follow_pytorch_though_the_server_and_the_script_are_killed(
    own_server, monkeypatch, capsys, steps
):
    example = [str(ROOT / "client/examples/digits.py"), f"--server={own_server.address}"]
    example.append(f"--steps={steps}")
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "client/python")}
    with subprocess.Popen(
        [sys.executable, *example], stdout=subprocess.PIPE, text=True, env=environment
    ) as script:
        try:
            wait_for(script, "step 50:")
            own_server.kill()
            own_server.start()
            wait_for(script, "step 200:")
        finally:
            script.kill()
    # This process has loaded PyTorch already, which takes longer than the training does.
    monkeypatch.setattr(sys, "argv", example)
    runpy.run_path(example[0], run_name="__main__")
    start, *_, accuracy, distance = capsys.readouterr().out.splitlines()
    assert 200 <= int(start.split()[-1]) < steps
    assert float(accuracy.split()[-1]) > 0.85
    assert float(distance.split()[-1]) < 1e-9
