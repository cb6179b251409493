import subprocess

import pytest
from logged_server import LoggedServer, token
from programs import BIN, run, tool

import stepwell

A, B = token("a"), token("b")


def test_a_revoked_token_stops_on_an_open_stream_and_others_carry_on(tmp_path):
    with (
        LoggedServer(tmp_path, tokens=f"{A}\n{B}\n") as server,
        stepwell.Client(server.address, token=A) as first,
        stepwell.Client(server.address, token=B) as second,
    ):
        sessions = [first.create_session("s", {"x": [0.0]}), second.open_session("s")]
        assert [session.step({"x": [1]}).step for session in sessions] == [1, 2]
        server.rewrite({server.token_file: f"{B}\n"})
        with pytest.raises(stepwell.Unauthenticated, match="revoked"):
            sessions[0].step({"x": [1]})
        assert sessions[1].step({"x": [1]}).step == 3

        server.rewrite({server.token_file: f"{B} access=read-only\n"})
        assert sessions[1].parameters().step == 3
        with pytest.raises(stepwell.PermissionDenied, match="read-only"):
            sessions[1].step({"x": [1]})


def test_a_broken_or_half_written_file_leaves_the_old_tokens(tmp_path):
    with LoggedServer(tmp_path, tokens=f"{A}\n") as server:
        for text, logged in [(B, "half written"), (f"{B} {A}\n", "line 1: a token takes only")]:
            server.rewrite({server.token_file: text}, logged)
        with stepwell.Client(server.address, token=A) as client:
            assert client.list_sessions() == []
        with (
            stepwell.Client(server.address, token=B) as client,
            pytest.raises(stepwell.Unauthenticated) as refusal,
        ):
            client.list_sessions()
        assert B not in str(refusal.value)


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("short", "a line starts with"),
        (f"namespace=a-long-name-indeed {B}", "a line starts with"),
        (A, "the token is listed twice"),
        (f"{B} access={A}", "access must be"),
        (f"{B} namespace=a/{A}", "a namespace has"),
        (f"{B} namespace=a namespace=b", "word 3 repeats"),
        (f"quota bytes={A}", "bytes must be a whole number"),
        ("quota bytes=99999999999TiB", "bytes must be a whole number"),
        ("quota session=1", "a quota takes only"),
    ],
)
def test_a_bad_line_is_named_but_never_quoted(tmp_path, line, error):
    (tmp_path / "tokens").write_text(f"# Ours\n{A}\n{line}\n")
    flags = ["--listen=127.0.0.1:0", "--data-dir", tmp_path / "data"]
    log = run(BIN / "stepwell-server", *flags, "--token-file", tmp_path / "tokens", status=1)
    assert f"line 3: {error}" in log
    assert "secret-" not in log


def test_a_token_that_cannot_be_a_header_is_refused_unquoted(tmp_path):
    with pytest.raises(stepwell.InvalidArgument) as refusal:
        stepwell.Client("127.0.0.1:1", token=f"{A}\n{B}")
    with LoggedServer(tmp_path) as server:
        command = [BIN / "stepwell", "sessions", "list", "--server", server.address]
        error = run(*command, status=2, STEPWELL_TOKEN=f"{A}\n{B}")
    for text in (str(refusal.value), error):
        assert "the token has a space" in text
        assert "secret-" not in text


def test_reflection_needs_a_token(tmp_path):
    with LoggedServer(tmp_path, tokens=A) as server:
        grpcurl = [tool("grpcurl"), "-plaintext"]
        listed = run(*grpcurl, "-H", f"authorization: Bearer {A}", server.address, "list")
        assert "stepwell.v1.SessionService" in listed
        refused = subprocess.run([*grpcurl, server.address, "list"], capture_output=True, text=True)
        assert (refused.returncode, refused.stdout) == (1, "")
