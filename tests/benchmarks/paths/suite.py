"""Every feature of sessions through every interface, ranked by its distance from a floor."""

import sys

from harness import HERE, output_of

ENVIRONMENTS = []
SIZES = [43, 190_000]  # Each is also timed at ten times the size.


def run(sizes):
    print(output_of(sys.executable, HERE / "paths/rank.py", "--sizes", *sizes), end="")
