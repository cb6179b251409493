"""RemoteOptimizer on ResNet-18's tensors, beside a plain step of as many parameters in one."""

import itertools

import torch
from private_server import PrivateServer
from turns import compare

import stepwell
from stepwell.torch import RemoteOptimizer


def resnet18_shapes():
    def normalized_convolution(inputs, outputs, side):
        return [(outputs, inputs, side, side), (outputs,), (outputs,)]

    shapes = normalized_convolution(3, 64, 7)
    for inputs, outputs in itertools.pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
        shapes += normalized_convolution(inputs, outputs, 3)
        shapes += normalized_convolution(outputs, outputs, 3)
        if inputs != outputs:
            shapes += normalized_convolution(inputs, outputs, 1)
    return [*shapes, (1000, 512), (1000,)]


parameters = [torch.randn(shape, requires_grad=True) for shape in resnet18_shapes()]
for parameter in parameters:
    parameter.grad = torch.randn_like(parameter)
weights, gradient = torch.randn(2, sum(map(torch.numel, parameters))).numpy()

with PrivateServer() as server, stepwell.Client(server.address) as client:
    optimizer = RemoteOptimizer(parameters, client, "drop-in", "adam", durability="checkpoint")
    plain = client.create_session("plain", {"w": weights}, "adam", durability="checkpoint")
    contestants = {"ours": optimizer.step, "plain": lambda: plain.step({"w": gradient})}
    compare("drop-in", weights.size, contestants, seconds=6)
