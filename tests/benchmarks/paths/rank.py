"""Times the jobs, and prints them with the furthest from its floor first."""

import argparse
import functools
import statistics
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import SimpleNamespace

from harness import BIN, microseconds, print_table
from paths import floors, programs, protocol, python_client
from paths.jobs import JOBS
from paths.scene import scene_for
from paths.suite import SIZES


@dataclass(frozen=True)
class Interface:
    actions: Collection[str]
    time: Callable  # Does an action once for each id, and returns the seconds that each took.
    largest: int = 10**9
    most_repeats: int = 10**9


INTERFACES = {
    "protocol": Interface(protocol.ACTIONS, protocol.time_action, protocol.LARGEST),
    "C++": Interface(programs.CPP_ACTIONS, programs.time_cpp),
    "Python": Interface(python_client.ACTIONS, python_client.time_blocking),
    "asyncio": Interface(python_client.ACTIONS, python_client.time_asyncio),
    "command": Interface(programs.COMMANDS, programs.time_command, most_repeats=3),
}


@functools.cache
def seconds(name, interface, size):
    job, way = JOBS[name], INTERFACES[interface]
    count = min(floors.repeats(size), way.most_repeats, 7 if job.uses_the_store else 60)
    # A small call takes twice as long, for a while, if its two ends are given different cores.
    turns = 1 if job.uses_the_store or interface == "command" else 3
    with scene_for(job, size) as scene, scene.ids(job.action, 1 + count) as ids:
        return min(statistics.median(way.time(scene, job.action, ids)[1:]) for _ in range(turns))


def floor(name, interface, size):
    def step(n):
        if interface == "command":
            return floors.process(BIN / "stepwell", "--version") + seconds("step", "C++", n)
        return seconds("step", interface, n)

    return JOBS[name].floor(SimpleNamespace(step=step, **vars(floors)), size)


def row(name, interface, size):
    """Returns the greater distance, and the cells."""
    size = min(size, JOBS[name].largest, INTERFACES[interface].largest)
    ours, ours_tenfold = (seconds(name, interface, n) for n in (size, 10 * size))
    least, least_tenfold = (floor(name, interface, n) for n in (size, 10 * size))
    distances = [ours / least, ours_tenfold / least_tenfold]
    return max(distances), [
        *(name, interface, f"{size:,}", microseconds(1e6 * ours), microseconds(1e6 * least)),
        *(f"{ratio:.1f}x" for ratio in (*distances, ours_tenfold / ours)),
        JOBS[name].beside,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    args = parser.parse_args()
    rows = [
        row(name, interface, size)
        for name in args.jobs
        for interface in args.interfaces
        if JOBS[name].action in INTERFACES[interface].actions
        for size in args.sizes
    ]
    print_table(
        "Sessions through each interface: AdaDelta, float32, median microseconds",
        ["Job", "Through", "n", "Time", "Floor", "Distance", "At 10n", "Growth", "The floor is"],
        [cells for _, cells in sorted(rows, reverse=True)],
    )
    if any(cells[1] == "command" for _, cells in rows):
        start, empty = floors.process(BIN / "stepwell", "--version"), floors.process("true")
        print(f"\nA command's floor includes `stepwell --version`: {microseconds(1e6 * start)}.")
        print(f"An empty process takes {microseconds(1e6 * empty)}.")


if __name__ == "__main__":
    main()
