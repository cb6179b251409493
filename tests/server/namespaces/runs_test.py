import grpc
import pytest
from logged_server import LoggedServer, token

import stepwell
from stepwell.v1 import run_service_pb2 as service

A, B = token("a"), token("b")
TOKENS = f"{A} namespace=a\n{B} namespace=b\nquota namespace=a runs=1\n"
ENDLESS = {"optimizer": {"sgd": {"lr": 1e-13}}, "max_steps": 10**15, "run_id": "mine"}


@pytest.fixture
def server(tmp_path):
    with LoggedServer(tmp_path, tokens=TOKENS) as server:
        yield server


@pytest.fixture
def call(server):
    def call(method, request, bearer):
        stub = channel.unary_stream(f"/stepwell.v1.RunService/{method}")
        return stub(request.SerializeToString(), metadata=[("authorization", f"Bearer {bearer}")])

    with grpc.insecure_channel(server.address) as channel:
        yield call


@pytest.fixture
def endless(call):
    run = call("Minimize", service.MinimizeRequest(formula="(x-2)^2", options=ENDLESS), A)
    next(run)
    return run


def stop_reason(run):
    return service.MinimizeResponse.FromString(list(run)[-1]).result.stop_reason


def test_a_run_counts_against_its_own_namespace_and_only_that_can_stop_it(server, call, endless):
    def stop(bearer):
        reply = next(call("StopRun", service.StopRunRequest(run_id="mine"), bearer))
        return service.StopRunResponse.FromString(reply).found

    def minimize(bearer):
        with stepwell.Client(server.address, token=bearer) as client:
            return client.minimize("(x-2)^2", {"x": 0}).converged

    with pytest.raises(stepwell.ResourceExhausted, match="quota is 1 runs"):
        minimize(A)
    assert minimize(B)
    assert not stop(B)
    assert stop(A)
    assert stop_reason(endless) == service.STOP_REASON_CANCELLED
    assert minimize(A)


def test_revoking_a_token_ends_its_run(server, endless):
    server.rewrite({server.token_file: "# Nobody\n"})
    assert stop_reason(endless) == service.STOP_REASON_CANCELLED
