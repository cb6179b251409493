"""Times one side of each case, or of those with one of some words in their titles.

Usage: measure.py peers|stepwell PERCENT [WORD...]
"""

import contextlib
import statistics
import sys
import tempfile
import time
import warnings

from private_server import PrivateServer
from run_paths.cases import CASES
from timing import report


def median_and_result(work):
    """After one call to warm up, unless that took long."""
    samples = []
    while sum(samples) < (1 if len(samples) < 4 else 0.2) and len(samples) < 200:
        start = time.perf_counter()
        result = work()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:] or samples), result


def time_peers(cases):
    import sklearn.linear_model  # noqa: F401, so that no case pays for it

    warnings.simplefilter("ignore")
    for title, size, make in cases:
        case = make(size)
        report(case.peer, title, size, median_and_result(case.theirs)[0])


def time_stepwell(cases):
    import stepwell

    with PrivateServer() as server, stepwell.Client(server.address) as client:
        for title, usual_size, make in cases:
            for size in (usual_size, 10 * usual_size):
                seconds, result = median_and_result(make(size).ours(client))
                report("Stepwell", title, size, seconds)
                if isinstance(result, stepwell.RunResult):
                    assert result.succeeded, f"{title}: {result.message}"
                    report("Solve", title, size, result.seconds)


side, percent, *words = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    {"peers": time_peers, "stepwell": time_stepwell}[side](
        (title, size * int(percent) // 100, make)
        for title, size, make in CASES
        if any(word in title for word in words or [""])
    )
