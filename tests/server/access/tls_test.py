import asyncio
import shutil

import pytest
from authority import Authority
from logged_server import LoggedServer, token
from programs import BIN, run

import stepwell

# Longer than any test may take, so that a client that retries fails its test.
PATIENT = {"connect_timeout": 1000, "retry_timeout": 1000}


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path, "ca")


@pytest.fixture
def other_ca(tmp_path):
    return Authority(tmp_path, "other")


def serve(folder, ca, *flags, host="127.0.0.1", **keywords):
    files = [folder / "cert", folder / "key"]
    for source, target in zip(ca.issue(host), files, strict=True):
        shutil.copy(source, target)
    return LoggedServer(folder, "--tls-cert", files[0], "--tls-key", files[1], *flags, **keywords)


def names(server, **keywords):
    with stepwell.Client(server.address, **{**PATIENT, **keywords}) as client:
        return [summary.session_id for summary in client.list_sessions()]


def cli(server, *words, **keywords):
    return run(BIN / "stepwell", "--server", server.address, *words, **keywords)


def test_every_client_steps_with_tls_and_a_token(tmp_path, ca):
    async def step_with_asyncio():
        async with stepwell.AsyncClient(server.address, token=token("a"), tls_ca=ca.cert) as client:
            return (await (await client.open_session("s")).step({"x": [1.0]})).step

    with serve(tmp_path, ca, tokens=token("a")) as server:
        with stepwell.Client(server.address, token=token("a"), tls_ca=ca.cert) as client:
            assert client.create_session("s", {"x": [0.0]}, "sgd", lr=1).step({"x": [1]}).step == 1
        assert asyncio.run(step_with_asyncio()) == 2
        flags = ["--tls-ca", ca.cert, "--token-file", server.token_file]
        assert float(cli(server, "sessions", "get", "s", *flags)) == -2
        variables = {"STEPWELL_TLS_CA": str(ca.cert), "STEPWELL_TOKEN": token("a")}
        assert "steps" in cli(server, "bench", "--size=300000", "--seconds=0", **variables)
        (tmp_path / "line.csv").write_text("x,y\n1,2\n2,4\n")
        assert "slope" in cli(server, "fit", tmp_path / "line.csv", "y ~ slope*x", **variables)
        assert "needs a token" in cli(server, "sessions", "list", "--tls-ca", ca.cert, status=1)


def test_an_untrusted_or_misnamed_certificate_is_reported_at_once(tmp_path, ca, other_ca):
    with serve(tmp_path, ca, host="stepwell.example") as server:
        for roots, name in [(other_ca.cert, "stepwell.example"), (ca.cert, "")]:
            with pytest.raises(stepwell.Unauthenticated, match=r"TLS with .* failed"):
                names(server, tls_ca=roots, tls_server_name=name)
            flags = ["--json", "--tls-ca", roots, "--tls-server-name", name]
            assert "TLS with" in cli(server, "sessions", "list", *flags, status=1)
        assert names(server, tls_ca=ca.cert, tls_server_name="stepwell.example") == []


def test_a_client_without_tls_is_told_to_try_it(tmp_path, ca):
    with serve(tmp_path, ca) as server:
        with pytest.raises(stepwell.Unavailable, match="TLS"):
            names(server, connect_timeout=0.5)
        assert "TLS" in cli(server, "sessions", "list", status=1)


def test_mutual_tls_admits_only_the_authoritys_clients_but_health_is_open(tmp_path, ca, other_ca):
    def identity(authority):
        cert, key = authority.issue("client")
        return {"tls_ca": ca.cert, "tls_client_cert": cert, "tls_client_key": key}

    shutil.copy(ca.cert, tmp_path / "clients")
    with serve(tmp_path, ca, "--tls-client-ca", tmp_path / "clients") as server:
        assert names(server, **identity(ca)) == []
        with pytest.raises(stepwell.Unauthenticated, match="needs a client certificate"):
            names(server, tls_ca=ca.cert)
        with pytest.raises(stepwell.Error, match=r"TLS|certificate"):
            names(server, **identity(other_ca), connect_timeout=0.5)
        assert cli(server, "health") == "serving\n"

        server.rewrite({tmp_path / "clients": other_ca.cert.read_text()})
        variables = {f"STEPWELL_{k.upper()}": str(v) for k, v in identity(other_ca).items()}
        assert cli(server, "sessions", "list", "--json", **variables)
        with pytest.raises(stepwell.Error, match=r"TLS|certificate"):
            names(server, **identity(ca), connect_timeout=0.5)


def test_certificates_reload_and_broken_ones_leave_the_old(tmp_path, ca, other_ca):
    cert, key = (path.read_text() for path in other_ca.issue("127.0.0.1"))
    with (
        serve(tmp_path, ca) as server,
        stepwell.Client(server.address, tls_ca=ca.cert, **PATIENT) as client,
    ):
        session = client.create_session("s", {"x": [0.0]})
        server.rewrite({tmp_path / "cert": cert + cert[:200]}, "does not hold whole PEM")
        server.rewrite({tmp_path / "cert": cert}, "is not the key of")
        assert names(server, tls_ca=ca.cert) == ["s"]

        server.rewrite({tmp_path / "key": key})
        assert names(server, tls_ca=other_ca.cert) == ["s"]
        assert session.step({"x": [1]}).step == 1, "an open connection carries on"

        server.stop()
        server.start()
        with pytest.raises(stepwell.Unauthenticated, match=r"TLS with .* failed"):
            client.list_sessions()


def test_a_server_with_unusable_files_does_not_start(tmp_path, ca):
    def refusal(*flags, status=1):
        command = [BIN / "stepwell-server", "--listen=127.0.0.1:0", "--data-dir", tmp_path / "data"]
        return run(*command, *flags, status=status)

    cert, key = ca.issue("127.0.0.1")
    empty = tmp_path / "empty"
    empty.touch()
    tls = ["--tls-cert", cert, "--tls-key", key]
    assert "is not the key of" in refusal("--tls-cert", ca.cert, "--tls-key", key)
    assert "--tls-client-ca is empty" in refusal(*tls, "--tls-client-ca", empty)
    assert "it is empty" in refusal("--token-file", empty)
    assert "No such file" in refusal("--token-file", tmp_path / "absent")
    assert "--tls-key" in refusal("--tls-cert", cert, status=2)
    # As a template leaves a variable that it could not fill in.
    assert "--token-file" in refusal("--token-file", "", status=2)
