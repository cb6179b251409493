import re

from programs import ROOT, run_python


def run_page(name, server):
    page = (ROOT / "docs" / name).read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    script = "\n".join(block for block in blocks if "torch" not in block)
    return run_python("-c", script, STEPWELL_SERVER=server.address).splitlines()


def test_the_python_on_the_clients_page_runs(own_server):
    assert [line.split()[0] for line in run_page("clients.md", own_server)[:2]] == ["100", "120"]


def test_the_python_on_the_training_page_runs(own_server):
    assert run_page("training.md", own_server) == ["[0.0001, 0.001]", "[  7 512] (2, 16)"]
