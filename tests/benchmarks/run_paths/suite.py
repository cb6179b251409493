"""The less travelled paths of runs, each beside its peer, and again at ten times the size."""

import sys

from harness import BIN, HERE, Timings, at_most, met, output_of, print_table, python_of

ENVIRONMENTS = ["torch"]
SIZES = [100]  # A percentage of each case's own size.


def milliseconds(us):
    return "" if us is None else f"{us / 1000:,.{0 if us > 20_000 else 2}f}"


def limit_rows():
    for line in output_of(BIN / "stepwell-bench-run-limits").splitlines():
        job, *figures = line.split("\t")
        used, estimate, wait = map(float, figures)
        memory = f"{estimate:.0f} {met(used <= estimate)}"
        yield job, f"{used:.0f}", memory, f"{wait:.0f}", at_most(wait, 100, " ms")


def run(sizes):
    for percent in sizes:
        peers, ours = Timings(), Timings()
        peers.measure(python_of("torch"), HERE / "run_paths/measure.py", "peers", percent)
        ours.measure(sys.executable, HERE / "run_paths/measure.py", "stepwell", percent)
        rows = [
            [
                title.format(f"{size:,}"),
                milliseconds(ours.get(("Solve", title, size))),
                milliseconds(whole := ours["Stepwell", title, size]),
                milliseconds(theirs),
                peer,
                f"{theirs / whole:.2f}x",
                f"{ours['Stepwell', title, 10 * size] / whole:.1f}x",
            ]
            for (peer, title, size), theirs in peers.items()
        ]
        header = ["Case", "In Solve", "Whole call", "Peer", "Which", "Speed-up", "Ten times takes"]
        print_table("Paths of runs, median milliseconds", header, rows)
    header = ["Job", "Extra MB", "Estimate", "Cancelled in, ms", "Limit"]
    print_table("Limits of runs, in process", header, limit_rows())
