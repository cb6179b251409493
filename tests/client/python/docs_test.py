import re

from programs import ROOT, run_python


def test_the_python_on_the_clients_page_runs(own_server):
    page = (ROOT / "docs/clients.md").read_text()
    script = "\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    output = run_python("-c", script, STEPWELL_SERVER=own_server.address)
    assert [line.split()[0] for line in output.splitlines()[:2]] == ["100", "120"]
