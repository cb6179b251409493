import subprocess

import pytest
from programs import BIN, Server, run, tool

import stepwell


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "new/credentials"


def serve(folder, *flags):
    return Server(folder.parents[1] / "data", "--credentials", folder, *flags)


def refusal(folder, *flags):
    words = ["--data-dir", folder.parents[1] / "data", "--credentials", folder, *flags]
    return run(BIN / "stepwell-server", "--listen=127.0.0.1:0", *words, status=1)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def list_sessions(address, folder, **keywords):
    keywords.setdefault("token", contents(folder).get("tokens", "").strip())
    with stepwell.Client(address, tls_ca=folder / "tls.crt", **keywords) as client:
        return list(client.list_sessions())


def test_what_is_made_is_private_lasts_and_guards_the_server(folder):
    with serve(folder):
        made = contents(folder)
    assert made.keys() == {"tls.crt", "tls.key", "tokens"}
    assert all(path.stat().st_mode & 0o077 == 0 for path in [folder, *folder.iterdir()])
    with serve(folder) as server:
        assert contents(folder) == made
        assert list_sessions(server.address, folder) == []
        with pytest.raises(stepwell.Unauthenticated):
            list_sessions(server.address, folder, token="")


def test_the_command_line_and_go_accept_the_certificate(folder):
    with serve(folder) as server:
        flags = ["--tls-ca", folder / "tls.crt", "--token-file", folder / "tokens"]
        run(BIN / "stepwell", "--server", server.address, "sessions", "list", *flags)
        check = "grpc.health.v1.Health/Check"
        header = f"authorization: Bearer {contents(folder)['tokens'].strip()}"
        words = ["-cacert", folder / "tls.crt", "-H", header, server.address, check]
        assert '"SERVING"' in run(tool("grpcurl"), *words)


def test_a_certificate_without_a_wanted_name_is_refused_until_it_is_deleted(folder):
    names = ["--certificate-name", "stepwell.example,192.0.2.1"]
    with serve(folder):
        before = contents(folder)
    assert 'lacks the name "stepwell.example"' in refusal(folder, *names)
    (folder / "tls.crt").unlink()
    with serve(folder, *names) as server:
        assert list_sessions(server.address, folder, tls_server_name="stepwell.example") == []
    assert contents(folder) == {**before, "tls.crt": contents(folder)["tls.crt"]}


def test_a_name_cannot_bring_anything_else_into_the_certificate(folder):
    assert "neither a host name nor" in refusal(folder, "--certificate-name", "URI:a")
    assert contents(folder) == {}


def test_a_damaged_key_is_reported_and_kept(folder):
    folder.mkdir(parents=True)
    (folder / "tls.key").write_text("damaged")
    assert "tls.key" in refusal(folder)
    assert contents(folder) == {"tls.key": "damaged"}


def test_no_token_is_made_beside_a_token_file(folder, tmp_path):
    (tmp_path / "mine").write_text("a-token-of-the-operator")
    with serve(folder, "--token-file", tmp_path / "mine") as server:
        assert list_sessions(server.address, folder, token="a-token-of-the-operator") == []
    assert contents(folder).keys() == {"tls.crt", "tls.key"}


def test_servers_that_start_together_share_one_set(folder, tmp_path):
    command = [BIN / "stepwell-server", "--listen=127.0.0.1:0", "--credentials", folder]
    servers = [
        subprocess.Popen(
            [*command, "--data-dir", tmp_path / name], stdout=subprocess.PIPE, text=True
        )
        for name in "abcd"
    ]
    try:
        for server in servers:
            assert list_sessions(server.stdout.readline().split()[-1], folder) == []
    finally:
        for server in servers:
            server.terminate()
            server.communicate()
