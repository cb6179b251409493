"""What is not protected stays on loopback. Nothing here sends a packet off the machine."""

import socket
import subprocess

import pytest
from authority import Authority
from logged_server import token
from programs import BIN, Server, run, run_python

import stepwell
from stepwell._credentials import is_local


def refusal(tmp_path, *flags):
    return run(BIN / "stepwell-server", "--data-dir", tmp_path / "data", *flags, status=1)


def isolated(script):
    """Runs a shell script in a network of its own, which has only loopback."""
    if subprocess.run(["unshare", "-rn", "true"]).returncode != 0:
        pytest.skip("no network namespaces")
    return run("unshare", "-rn", "bash", "-ec", f"ip link set lo up; PATH={BIN}:$PATH; {script}")


@pytest.fixture
def flags(tmp_path):
    cert, key = Authority(tmp_path, "ca").issue("stepwell.example")
    (tmp_path / "tokens").write_text(token("a"))
    return {
        "tls": ["--tls-cert", str(cert), "--tls-key", str(key)],
        "tokens": ["--token-file", str(tmp_path / "tokens")],
    }


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "0:0", "[::ffff:0.0.0.0]:0"])
@pytest.mark.parametrize("flag", ["--listen", "--metrics-listen"])
def test_an_unprotected_server_refuses_to_listen_beyond_loopback(tmp_path, flag, address):
    assert "refusing to listen" in refusal(tmp_path, flag, address)


@pytest.mark.parametrize("address", [":0", "dns:///0.0.0.0:0", "ipv4:0.0.0.0:0", "0.0.0.0"])
def test_an_address_in_another_form_is_refused(tmp_path, address):
    assert "is not HOST:PORT" in refusal(tmp_path, "--listen", address)


def test_half_of_the_protection_is_not_enough(tmp_path, flags):
    assert "without authentication" in refusal(tmp_path, "--listen", "0.0.0.0:0", *flags["tls"])
    assert "without TLS" in refusal(tmp_path, "--listen", "0.0.0.0:0", *flags["tokens"])


def test_a_name_for_loopback_needs_no_protection(tmp_path):
    with Server(tmp_path, "--metrics-listen", "localhost:0") as server:
        assert run(BIN / "stepwell", "health", "--server", server.address) == "serving\n"


@pytest.mark.parametrize("protected", [True, False])
def test_a_protected_or_insecure_server_listens_and_finds_itself_healthy(
    tmp_path, flags, protected
):
    given = " ".join(flags["tls"] + flags["tokens"]) if protected else "--insecure"
    output = isolated(f"""
        export STEPWELL_LISTEN=0.0.0.0:50051
        exec 3< <(exec stepwell-server --data-dir {tmp_path}/data {given})
        trap "kill $!; wait $!" EXIT
        head -1 <&3
        stepwell health""")
    assert output == "listening on 0.0.0.0:50051\nserving\n"


def test_clients_send_no_token_in_the_clear_beyond_loopback_unless_told_to():
    command = f"stepwell sessions list --server 192.0.2.1:1 --token {token('a')}"
    assert "refusing to send a token" in isolated(f"! {command} 2>&1")
    assert "no Stepwell server answers" in isolated(f"! {command} --insecure 2>&1")
    # This client connects only on first use.
    with pytest.raises(stepwell.InvalidArgument, match="refusing to send a token"):
        stepwell.Client("192.0.2.1:1", token=token("a"))
    stepwell.Client("192.0.2.1:1", token=token("a"), insecure=True).close()
    stepwell.Client("192.0.2.1:1", token=token("a"), tls=True).close()


def test_a_token_for_loopback_never_goes_through_a_proxy(tmp_path, flags):
    with Server(tmp_path / "data", *flags["tokens"]) as server, socket.socket() as proxy:
        # It does not listen, so a client that tries it fails.
        proxy.bind(("127.0.0.1", 0))
        environment = {
            "grpc_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}",
            "no_grpc_proxy": "",
            "no_proxy": "",
            "STEPWELL_SERVER": server.address,
            "STEPWELL_TOKEN": token("a"),
        }
        script = "import stepwell; print(stepwell.Client().list_sessions())"
        assert run_python("-c", script, **environment) == "[]\n"
        assert "[]" in run(BIN / "stepwell", "sessions", "list", "--json", **environment)


def test_only_addresses_that_cannot_lead_elsewhere_are_local():
    assert all(map(is_local, ["127.0.0.9:1", "[::1]:1", "localhost:1", "unix:/tmp/socket"]))
    others = [
        "127.0.0.1.example:1",
        "localhost.example:1",
        "ipv4:127.0.0.1:1,192.0.2.1:1",
        "127.1:1",
    ]
    assert not any(map(is_local, others))
    for address in others:
        command = f"! stepwell sessions list --server {address} --token {token('a')} 2>&1"
        assert "refusing to send a token" in isolated(command)
