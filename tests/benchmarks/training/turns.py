"""Times jobs that are to be compared. They take turns, so that a drift falls on each alike."""

import random
import statistics
import time

from timing import report


def compare(job, size, contestants, seconds):
    times = {name: [] for name in contestants}
    stop = time.perf_counter() + seconds
    while time.perf_counter() < stop:
        for name in random.sample(list(contestants), len(contestants)):
            contestants[name]()  # Warms the caches, as an earlier step of a loop would.
            start = time.perf_counter()
            contestants[name]()
            times[name].append(time.perf_counter() - start)
    for name, samples in times.items():
        report(name, job, size, statistics.median(samples))
