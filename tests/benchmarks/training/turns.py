"""Times jobs that are to be compared. They take turns, so that a drift falls on each alike."""

import statistics

from timing import median_seconds, report


def compare(job, size, contestants, turns=3, budget=0.2):
    times = {name: [] for name in contestants}
    for _ in range(turns):
        for name, work in contestants.items():
            times[name].append(median_seconds(work, budget))
    for name, seconds in times.items():
        report(name, job, size, statistics.median(seconds))
