from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from logged_server import LoggedServer, eventually, token

import stepwell

TOKENS = "".join(f"{token(name)} namespace={name}\n" for name in ("a", "a-b", "default"))
X = {"x": np.zeros(2)}


def connect(server, name):
    return stepwell.Client(server.address, token=token(name))


def ids(client):
    return [summary.session_id for summary in client.list_sessions()]


def test_namespaces_keep_apart_sessions_of_one_name_across_a_restart(tmp_path):
    with LoggedServer(tmp_path, tokens=TOKENS) as server:
        clients = [connect(server, name) for name in ("a", "a-b", "default")]
        for value, client in enumerate(clients):
            client.create_session("s", {"x": [value]})
            client.create_session(f"only {value}", X)
        server.kill()
        server.start()
        for value, client in enumerate(clients):
            assert ids(client) == [f"only {value}", "s"]
            assert client.open_session("s").parameters()["x"] == [value]
        with pytest.raises(stepwell.InvalidArgument):
            clients[2].open_session("\x1fa\x1fs")


def test_sessions_made_without_tokens_are_the_default_namespaces(tmp_path):
    with LoggedServer(tmp_path) as server:
        stepwell.Client(server.address).create_session("old", X)
    with LoggedServer(tmp_path, tokens=TOKENS) as server:
        assert (ids(connect(server, "default")), ids(connect(server, "a"))) == (["old"], [])
        connect(server, "a").create_session("hidden", X)
    with LoggedServer(tmp_path) as server:
        assert ids(stepwell.Client(server.address)) == ["old"]


def test_sessions_expire_in_their_own_namespace(tmp_path):
    with LoggedServer(tmp_path, tokens=TOKENS) as server:
        brief, lasting = connect(server, "a"), connect(server, "default")
        lasting.create_session("s", X)
        brief.create_session("s", X, expire_after=1)
        eventually(lambda: ids(brief) == [])
        assert ids(lasting) == ["s"]


def test_the_quota_on_sessions_holds_under_a_race_and_across_a_restart(tmp_path):
    def create(name):
        try:
            return client.create_session(name, X)
        except stepwell.ResourceExhausted as refusal:
            reasons.add(refusal.reason)
            return None

    reasons = set()
    with LoggedServer(tmp_path, tokens=TOKENS + "quota namespace=a sessions=5\n") as server:
        client = connect(server, "a")
        with ThreadPoolExecutor(20) as pool:
            made = list(filter(None, pool.map(create, map(str, range(40)))))
        assert (len(made), len(ids(client)), reasons) == (5, 5, {"QUOTA_EXCEEDED"})
        server.kill()
        server.start()
        with pytest.raises(stepwell.ResourceExhausted, match="has 5 sessions, and its quota is 5"):
            made[0].clone("copy")
        assert made[0].step(X).step == 1
        connect(server, "a-b").create_session("unaffected", X)
        made[0].delete()
        assert create("again")
        assert not create("one more")
        server.rewrite({server.token_file: TOKENS + "quota namespace=a sessions=6\n"})
        assert create("one more")


def test_the_quota_on_bytes_counts_parameters_and_state(tmp_path):
    with LoggedServer(tmp_path, tokens=TOKENS + "quota namespace=a bytes=3KiB\n") as server:
        client = connect(server, "a")
        with pytest.raises(stepwell.ResourceExhausted, match="takes 3096 bytes"):
            client.create_session("s", {"x": np.zeros(129)}, "adadelta")
        client.create_session("s", {"x": np.zeros(128)}, "adadelta").export(tmp_path / "file")
        server.stop()
        server.start()
        with pytest.raises(stepwell.ResourceExhausted, match="holds 3072"):
            client.import_session("t", tmp_path / "file")


@pytest.mark.parametrize("durability", ["every-step", "checkpoint"])
def test_the_quota_on_bytes_counts_state_that_an_option_adds(tmp_path, durability):
    x = {"x": np.ones(128)}
    with LoggedServer(tmp_path, tokens=TOKENS + "quota namespace=a bytes=3KiB\n") as server:
        session = connect(server, "a").create_session("s", x, "rmsprop", durability=durability)
        session.step(x)
        session.set_options(momentum=0.9)
        server.kill()
        server.start()
        with pytest.raises(stepwell.ResourceExhausted, match=r"state takes 1024 .* holds 3072"):
            session.set_options(centered=True)
        assert session.step(x).step == 2
        assert set(session.state()["x"]) == {"s", "velocity"}


def test_a_namespace_cannot_take_anothers_memory(tmp_path):
    def tensor(mebibytes):
        return {"x": np.zeros(mebibytes << 17)}

    tokens = TOKENS + "quota namespace=a memory=30MiB\n"
    # That leaves 80 MiB to share.
    with LoggedServer(tmp_path, "--memory-limit=143165576", tokens=tokens) as server:
        with pytest.raises(stepwell.ResourceExhausted, match=r"30\.0 MiB .* namespace's share"):
            connect(server, "a").create_session("s", tensor(31), "sgd")
        with pytest.raises(stepwell.ResourceExhausted, match=r"25\.0 MiB .* namespace's share"):
            connect(server, "a-b").create_session("s", tensor(26), "sgd")
        connect(server, "a").create_session("s", tensor(14), "sgd")
        server.rewrite({server.token_file: TOKENS + "quota memory=1GiB\n"}, "adds up to more")
