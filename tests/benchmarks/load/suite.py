"""Large steps: their memory, what they cost other clients, and whether any size is a cliff."""

import signal
import time

from bench_command import bench, result_of, start_bench
from harness import microseconds, print_table
from private_server import PrivateServer

ENVIRONMENTS = []
SIZES = [25_000_000]

# Either side of where lending, threads, chunks, huge pages and a change of thread begin.
SWEEP = [round(2**power * side) for power in (12, 16, 17, 19, 21) for side in (0.95, 1.05)]


def memory_row(size, durability):
    with PrivateServer() as server:
        idle = server.resident_bytes() / 2**20
        # Long enough to include a snapshot or a checkpoint.
        bench(server, size=size, durability=durability, seconds=4)
        tensor = 4 * size / 2**20
        # AdaDelta keeps three arrays; a step has a gradient and a reply.
        allowed = 1.1 * (3 + 2) * tensor
        peak = server.peak_bytes() / 2**20
        return [f"{size:,}", durability, f"{idle:.0f}", f"{peak:.0f}", f"{allowed:.0f}"]


def neighbour_row(size, durability):
    with PrivateServer() as server:
        large = start_bench(server, size=size, durability=durability, seconds=60)
        time.sleep(2)
        small = bench(server, size=1000, durability="checkpoint", seconds=4)
        large.send_signal(signal.SIGINT)
        result_of(large)
    return [f"{size:,}", durability, *(microseconds(small[key]) for key in ("median_us", "p99_us"))]


def run(sizes):
    cases = [(size, durability) for size in sizes for durability in ("checkpoint", "every-step")]
    print_table(
        "The server's memory while one client steps AdaDelta, MiB",
        ["Parameters", "Durability", "Idle", "Peak", "Session, gradient and reply, plus 10%"],
        [memory_row(*case) for case in cases],
    )
    print_table(
        "Checkpoint steps of 1,000 parameters beside a client with large steps, microseconds",
        ["Its parameters", "Its durability", "Median", "p99 (target 5,000)"],
        [neighbour_row(*case) for case in cases],
    )
    with PrivateServer() as server:
        rows = []
        shapes = [(size, 1) for size in SWEEP] + [(n, t) for n in (10**5, 10**6) for t in (1, 1000)]
        for size, tensors in shapes:
            result = bench(server, size=size, tensors=tensors, durability="checkpoint", seconds=0.4)
            median = result["median_us"]
            rows.append([f"{size:,}", tensors, microseconds(median), f"{1000 * median / size:.2f}"])
    print_table(
        "Checkpoint steps of other sizes",
        ["Parameters", "Tensors", "Median us", "ns a parameter"],
        rows,
    )
