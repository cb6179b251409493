"""Every feature of sessions through every interface, ranked by its distance from a floor."""

import os
import sys

from harness import HERE, output_of

ENVIRONMENTS = []
SIZES = [43, 190_000]  # Each is also timed at ten times the size.


def run(sizes):
    rank = [sys.executable, HERE / "paths/rank.py", "--sizes", *sizes]
    print(output_of(*rank), end="")
    # Waking another core costs a small step more than TLS does, and comes and goes.
    print("\nTLS again, with the client and the server on one core:")
    core = min(os.sched_getaffinity(0))
    print(output_of("taskset", "--cpu-list", core, *rank, "--jobs", "step with TLS"), end="")
