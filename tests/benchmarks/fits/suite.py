"""Whole fits through the server, beside scikit-learn, SciPy, NumPy and pandas."""

import json
import sys
import tempfile
from pathlib import Path

from harness import (
    HERE,
    SCRATCH,
    Timings,
    at_most,
    met,
    print_records,
    print_table,
    python_of,
    verdict,
)

ENVIRONMENTS = ["torch"]
SIZES = [1_000_000]

# Each job's description, peer and target. Stepwell's times are whole calls from Python, with the
# data already uploaded. For the file they are whole processes, while the peer's start-up is free.
JOBS = {
    "shuffled": ("One shuffled SGD epoch", "scikit-learn", 3),
    "batches": ("One epoch, batches of 32, in order", "NumPy", 5),
    "one step": ("A run of one full-batch step", "NumPy", 3),
    "step and loss": ("The same, when NumPy also finds the new loss", "NumPy", None),
    "twenty steps": ("A run of twenty full-batch steps", "NumPy", 3),
    "least squares": ("Least squares", "scikit-learn", 2),
    "logistic": ("Logistic regression", "scikit-learn", 2),
    "curve": ("a*exp(-b*x)+c", "SciPy", 3),
    "file": ("CSV file to answer", "pandas, pyarrow, scikit-learn", 2),
}


def speed_row(timings, job, rows):
    description, peer, target = JOBS[job]
    ours, theirs = timings["Stepwell", job, rows], timings[peer, job, rows]
    growth = timings.get(("Stepwell", job, 10 * rows), 0) / ours
    return {
        "Job": description,
        "Stepwell": f"{ours / 1000:.1f}",
        "Peer": f"{theirs / 1000:.1f}",
        "Which": peer,
        "Speed-up": f"{theirs / ours:.2f}x",
        "Target": verdict(theirs / ours, target),
        "Ten times the rows": f"{growth:.1f}x, {at_most(growth, 12)}" if growth else "",
    }


def other_rows(timings, folder, rows):
    once, tenfold = (json.loads((folder / f"figures-{n}.json").read_text()) for n in (1, 10))
    ours, theirs = once["logistic loss"], float((folder / "logistic-loss").read_text())
    yield "Logistic loss", f"{ours:.9f}", f"{theirs:.9f} {met(ours <= theirs)}"
    minimize = timings["Stepwell", "minimize", rows] / 1000
    yield "A small minimize, whole process", f"{minimize:.1f} ms", at_most(minimize, 50, " ms")
    yield "Python, path to answer", f"{timings['Stepwell', 'path', rows] / 1000:.0f} ms", ""
    yield "An idle server", f"{once['idle bytes'] / 1e6:.0f} MB", ""
    for name, peak, count in [
        ("arrays", once["arrays bytes"], rows),
        ("a path", once["path bytes"], rows),
        ("ten times the rows", tenfold["arrays bytes"], 10 * rows),
    ]:
        ratio = (peak - once["idle bytes"]) / (33 * 8 * count)
        figure = f"{peak / 1e6:.0f} MB: idle + {ratio:.2f}x the columns"
        yield f"Peak server memory, {name}", figure, at_most(ratio, 1.5)


def run(sizes):
    for rows in sizes:
        with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
            timings = Timings()
            timings.measure(python_of("torch"), HERE / "fits/peers.py", folder, rows)
            for copies in (1, 10):
                timings.measure(sys.executable, HERE / "fits/stepwell_runs.py", folder, copies)
            speeds = [speed_row(timings, job, rows) for job in JOBS]
            title = f"Whole fits, {rows:,} rows by 32 columns, float64, median milliseconds"
            print_records(title, speeds)
            others = other_rows(timings, Path(folder), rows)
            print_table("Other figures of runs", ["Figure", "Stepwell", "Target"], others)
