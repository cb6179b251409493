"""Rounds and clipping, beside plain steps.

Usage: dense.py SIZE...
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from private_server import PrivateServer
from turns import compare

import stepwell

WORKERS = 8


def measure(client, pool, size):
    weights, gradient = np.random.default_rng(0).standard_normal((2, size), dtype=np.float32)

    def create(name, **settings):
        return client.create_session(
            f"{name} {size}", {"w": weights}, "adam", durability="checkpoint", **settings
        )

    def step(session):
        return session.step({"w": gradient})

    # The norm is far above this limit, so every step is scaled.
    plain, clipped = create("plain"), create("clipped", clip_value=2, clip_norm=0.1)
    compare("clipping", size, {"ours": lambda: step(clipped), "plain": lambda: step(plain)}, 1)

    rounds = create("rounds", workers=WORKERS)
    workers = [client.open_session(rounds.session_id) for _ in range(WORKERS)]
    contestants = {
        "ours": lambda: list(pool.map(step, workers)),
        "plain": lambda: list(pool.map(step, [plain] * WORKERS)),
        "in turn": lambda: list(map(step, [plain] * WORKERS)),
    }
    compare("round", size, contestants, 3)
    for session in (plain, clipped, rounds):
        session.delete()


with (
    PrivateServer() as server,
    stepwell.Client(server.address) as client,
    ThreadPoolExecutor(WORKERS) as pool,
):
    for size in map(int, sys.argv[1:]):
        measure(client, pool, size)
