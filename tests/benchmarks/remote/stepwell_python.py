"""Gradient out, step, parameters back: Stepwell's Python client, and a server of its own.

Usage: stepwell_python.py checkpoint|every-step RULE SIZE...
"""

import sys

import numpy as np
from private_server import PrivateServer
from timing import median_seconds, report

import stepwell


def measure(client, durability, rule, size):
    weights, gradient = np.random.default_rng(0).standard_normal((2, size), dtype=np.float32)
    session = client.create_session("bench", {"w": weights}, rule, durability=durability)
    seconds = median_seconds(lambda: session.step({"w": gradient}).parameters["w"])
    session.delete()
    report(f"Python {durability}", rule, size, seconds)


with PrivateServer() as server, stepwell.Client(server.address) as client:
    for size in map(int, sys.argv[3:]):
        measure(client, sys.argv[1], sys.argv[2], size)
