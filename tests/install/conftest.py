import pytest
from programs import Server


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STEPWELL_SERVER", raising=False)


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "data") as server:
        yield server
