"""A step that is synced before its reply, beside Redis storing as many bytes as durably."""

import json
import statistics
import sys

from harness import BIN, HERE, microseconds, output_of, print_records, verdict

ENVIRONMENTS = []
SIZES = [1_000]

# Our rate as a share of Redis's, by the number of clients, for SIZES.
TARGETS = {1: 1, 64: 0.5}
# A disk's speed drifts, so the two take turns.
ROUNDS = 3


def medians(runs):
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def row(size, clients):
    commands = [
        (BIN / "stepwell", "bench", "--size", size, "--clients", clients, "--json"),
        (sys.executable, HERE / "durable/redis_set.py", 4 * size, clients),
    ]
    rounds = [[json.loads(output_of(*command)) for command in commands] for _ in range(ROUNDS)]
    ours, redis = map(medians, zip(*rounds, strict=True))
    ratio = ours["steps_per_second"] / redis["steps_per_second"]
    return {
        "Parameters": f"{size:,}",
        "Clients": clients,
        "Steps a second": f"{ours['steps_per_second']:,.0f}",
        "Redis": f"{redis['steps_per_second']:,.0f}",
        "Ratio": f"{ratio:.2f}x",
        "Target": verdict(ratio, TARGETS[clients] if size in SIZES else None),
        "Median us": microseconds(ours["median_us"]),
        "Redis median": microseconds(redis["median_us"]),
        "p99 us": microseconds(ours["p99_us"]),
        "Redis p99": microseconds(redis["p99_us"]),
    }


def run(sizes):
    rows = [row(size, clients) for size in sizes for clients in TARGETS]
    print_records(
        "A durable AdaDelta step, float32, beside SET on Redis with appendfsync always",
        rows,
    )
