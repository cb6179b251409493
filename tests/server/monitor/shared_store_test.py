"""Health, quotas and secrets when the store is PostgreSQL."""

import pytest
from logged_server import LoggedServer, eventually, token
from postgres import PASSWORD, running_postgres, succeeds
from programs import BIN

import stepwell


@pytest.fixture
def postgres():
    with running_postgres() as postgres:
        yield postgres


def test_health_follows_the_store_and_its_password_is_never_shown(tmp_path, postgres):
    with LoggedServer(tmp_path, "--store", postgres.url) as server:
        health = [BIN / "stepwell", "health", "--server", server.address]
        assert succeeds(*health)
        postgres.stop()
        eventually(lambda: not succeeds(*health))
        with pytest.raises(stepwell.Unavailable) as failure:
            stepwell.Client(server.address, retry_timeout=0.1).list_sessions()
        postgres.start()
        eventually(lambda: succeeds(*health))
    assert "not ready" in server.log()
    assert PASSWORD not in server.log() + str(failure.value)


def test_replicas_share_namespaces_and_their_quotas(tmp_path, postgres):
    tokens = f"{token('a')} namespace=a\n{token('b')}\nquota namespace=a sessions=1\n"
    with (
        LoggedServer(tmp_path, "--store", postgres.url, tokens=tokens) as first,
        LoggedServer(tmp_path, "--store", postgres.url, tokens=tokens) as second,
    ):
        here, there = (stepwell.Client(each.address, token=token("a")) for each in (first, second))
        here.create_session("s", {"x": [0.0]})
        with pytest.raises(stepwell.ResourceExhausted, match="quota is 1"):
            there.create_session("t", {"x": [0.0]})
        assert stepwell.Client(second.address, token=token("b")).list_sessions() == []
        here.delete_session("s")
        there.create_session("t", {"x": [0.0]})
