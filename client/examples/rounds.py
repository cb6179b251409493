"""Eight processes with unequal shards train one logistic regression in rounds.

They end where one process with all the data does. With --die-at, a worker is killed on the way, and
the other seven go on.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import uuid
from multiprocessing.synchronize import Barrier

import numpy as np

import stepwell
from stepwell import Array

SHARD_SIZES = [10, 25, 60, 120, 250, 500, 1000, 2035]
WORKERS = len(SHARD_SIZES)
FEATURES = 20
VICTIM = 3
TOLERANCE = 1e-9


def load(worker: int | None = None) -> tuple[Array, Array]:
    """One worker's examples and labels, or everyone's."""
    random = np.random.default_rng(0)
    x = random.normal(size=(sum(SHARD_SIZES), FEATURES))
    y = (x @ random.normal(size=FEATURES) > random.logistic(size=len(x))).astype(float)
    if worker is None:
        return x, y
    start = sum(SHARD_SIZES[:worker])
    rows = slice(start, start + SHARD_SIZES[worker])
    return x[rows], y[rows]


def loss(w: Array, x: Array, y: Array) -> float:
    return float(np.mean(np.logaddexp(0, x @ w) - y * (x @ w)))


def gradient(w: Array, x: Array, y: Array) -> Array:
    mean: Array = x.T @ (1 / (1 + np.exp(-x @ w)) - y) / len(y)
    return mean


def work(args: argparse.Namespace, session_id: str, worker: int, ready: Barrier) -> None:
    x, y = load(worker)
    with stepwell.Client(args.server) as client:
        session = client.open_session(session_id)
        current: stepwell.Reading[Array] = session.parameters()
        w, step = current["w"], current.step
        ready.wait(timeout=60)
        while step < args.rounds:
            if worker == VICTIM and args.die_at is not None and step >= args.die_at:
                os.kill(os.getpid(), signal.SIGKILL)
            try:
                # Weighted by its rows, the mean of the shards' gradients is that of all the data.
                result = session.step({"w": gradient(w, x, y)}, worker=str(worker), weight=len(y))
                w, step = result.parameters["w"], result.step
            except (stepwell.StaleGradient, stepwell.RoundFailed):
                current = session.parameters()  # This worker was late, or too many others were.
                w, step = current["w"], current.step


def train_alone(client: stepwell.Client, rounds: int) -> Array:
    x, y = load()
    w: Array = np.zeros(FEATURES)
    session = client.create_session(f"alone-{uuid.uuid4()}", {"w": w}, "adam", lr=0.1)
    for _ in range(rounds):
        w = session.step({"w": gradient(w, x, y)}).parameters["w"]
    session.delete()
    return w


def train_in_rounds(client: stepwell.Client, args: argparse.Namespace) -> Array:
    session = client.create_session(
        f"rounds-{uuid.uuid4()}",
        {"w": np.zeros(FEATURES)},
        "adam",
        lr=0.1,
        workers=WORKERS,
        quorum=WORKERS if args.die_at is None else WORKERS - 1,
        round_timeout=60 if args.die_at is None else 0.1,
    )
    spawn = multiprocessing.get_context("spawn")  # gRPC does not survive a fork.
    ready = spawn.Barrier(WORKERS)
    processes = [
        spawn.Process(target=work, args=(args, session.session_id, worker, ready))
        for worker in range(WORKERS)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    finished = sum(process.exitcode == 0 for process in processes)
    final: stepwell.Reading[Array] = session.parameters()
    session.delete()
    print(f"{finished} of {WORKERS} workers finished {final.step} rounds")
    return final["w"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server")
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--die-at", type=int, metavar="ROUND")
    args = parser.parse_args()
    with stepwell.Client(args.server) as client:
        together, alone = train_in_rounds(client, args), train_alone(client, args.rounds)
    print(f"loss in rounds: {loss(together, *load()):.6f}")
    print(f"loss of one process: {loss(alone, *load()):.6f}")
    distance = abs(together - alone).max()
    print(f"distance between their models: {distance:.1e}")
    if args.die_at is None and distance > TOLERANCE:
        sys.exit("the two parted")


if __name__ == "__main__":
    try:
        main()
    except stepwell.Error as error:
        sys.exit(str(error))
