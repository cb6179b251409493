"""What rounds, clipping, large sparse tables and the PyTorch drop-in cost, beside plain steps."""

import json
import sys

from harness import HERE, Timings, at_most, microseconds, output_of, print_table, python_of

ENVIRONMENTS = ["training"]
SIZES = [1_000, 1_000_000]

RESNET18_PARAMETERS = 11_689_512
TABLE_ROWS = [10_000_000, 100_000]


def row(job, ours, baseline, theirs, limit=None, unit="us"):
    ratio = ours / theirs
    costs = [f"{microseconds(cost)} {unit}" for cost in (ours, theirs)]
    return job, costs[0], baseline, costs[1], f"{ratio:.2f}x", at_most(ratio, limit)


def dense_rows(sizes):
    timings = Timings()
    timings.measure(sys.executable, HERE / "training/dense.py", *sizes)
    for size in sizes:
        job, ours = f"A round of 8, {size:,} parameters", timings["ours", "round", size]
        yield row(job, ours, "8 steps at once", timings["plain", "round", size], 1.25)
        yield row(job, ours, "8 steps in turn", timings["in turn", "round", size], 1.25)
        clipped, plain = (timings[name, "clipping", size] for name in ("ours", "plain"))
        yield row(f"A clipped step, {size:,} parameters", clipped, "Unclipped", plain)


def sparse_rows(durability):
    script = HERE / "training/sparse.py"
    large, small = (
        json.loads(output_of(sys.executable, script, durability, n)) for n in TABLE_ROWS
    )
    job, baseline = f"1,000 rows of {TABLE_ROWS[0]:,}, {durability}", f"Of {TABLE_ROWS[1]:,}"
    yield row(job, large["us"], baseline, small["us"], 2)
    yield row(job, large["bytes"] / 1e3, baseline, small["bytes"] / 1e3, 2, "kB written")


def drop_in_row():
    timings = Timings()
    timings.measure(python_of("training"), HERE / "training/drop_in.py")
    ours, plain = (timings[name, "drop-in", RESNET18_PARAMETERS] for name in ("ours", "plain"))
    return row("The drop-in on ResNet-18", ours, "One tensor", plain, 1.25)


def run(sizes):
    print_table(
        "Training from Python, float32, checkpoint durability unless stated",
        ["Job", "Cost", "Beside", "Its cost", "Ratio", "At most"],
        [*dense_rows(sizes), *sparse_rows("checkpoint"), *sparse_rows("every-step"), drop_in_row()],
    )
