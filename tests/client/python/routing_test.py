"""The header by which a proxy chooses a replica."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from programs import ROOT, run

import stepwell


class Proxy(grpc.GenericRpcHandler):
    """Passes calls on to a server, and notes their routes. It may answer as a replica would."""

    def __init__(self, channel):
        self.channel = channel
        self.replica = False
        self.calls = []

    def service(self, call):
        method = call.method.split("/")[-1]
        if method == "Check" and self.replica:
            return grpc.unary_unary_rpc_method_handler(lambda *_: b"")
        route = dict(call.invocation_metadata).get("stepwell-route", "")
        self.calls.append((method, bytes.fromhex(route).decode()))

        def forward(requests, context):
            try:
                yield from self.channel.stream_stream(call.method)(requests)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(forward)

    def routes(self, *methods):
        return [route for method, route in self.calls if method in methods]


@pytest.fixture
def proxy(server):
    with grpc.insecure_channel(server.address) as channel:
        proxy = Proxy(channel)
        listener = grpc.server(ThreadPoolExecutor(16), [proxy])
        proxy.address = f"127.0.0.1:{listener.add_insecure_port('127.0.0.1:0')}"
        listener.start()
        yield proxy
        listener.stop(None).wait()


@pytest.mark.parametrize("replica", [True, False])
def test_only_replicas_get_a_stream_for_each_session(proxy, name, replica):
    proxy.replica = replica
    names = [f"{name} é: 1%", name]
    with stepwell.Client(proxy.address) as client:
        sessions = [client.create_session(name, {"x": 0}, "sgd") for name in names]
        for session in sessions * 2:
            session.step({"x": 1})
        assert [session.step_count for session in sessions] == [2, 2]
    assert proxy.routes("Stream") == (names if replica else names[:1])
    assert proxy.routes("GetSession") == names


def test_a_fit_goes_where_its_data_went(proxy):
    with stepwell.Client(proxy.address) as client:
        data = client.upload({"x": [1, 2, 3], "y": [2, 4, 6]})
        client.fit(data, "y ~ m*x")
        client.delete_data(data)
    assert proxy.routes("UploadData", "Fit", "DeleteData") == [data.data_id] * 3


def test_the_node_example_names_its_session(proxy):
    if not (ROOT / "client/examples/node/node_modules").exists():
        pytest.skip("the Node example's packages are not installed; ./dev test does that")
    run("node", ROOT / "client/examples/node/large_tensor.js", proxy.address)
    (route,) = set(proxy.routes("Stream", "DeleteSession"))
    assert route
