"""A remote step, beside the parameter servers of PyTorch, TensorFlow and Ray."""

import json
import sys

from harness import BIN, HERE, Timings, microseconds, output_of, print_records, python_of, verdict

ENVIRONMENTS = ["torch", "tensorflow", "ray"]
SIZES = [2, 1_000, 100_000, 1_000_000, 25_000_000]

RULES = ["adadelta", "adam"]
TCP_PEERS = ["torch.rpc tcp", "tensorflow ps"]
SAME_HOST_PEERS = ["torch.rpc same-host", "ray same-host"]
# Speed-ups over the best peer on TCP, for each of SIZES. The peers keep nothing on disk, so these
# are for checkpoint durability.
TARGETS = {
    ("C++", "adadelta"): [8, 8, 4, 2.5, 2.5],
    ("C++", "adam"): [6, 6, 4, 2, 2.5],
    ("Python", "adadelta"): [3, 3, 1, 1, 1.2],
}


def measure_stepwell(timings, rule, sizes):
    for durability in ("checkpoint", "every-step"):
        for size in sizes:
            flags = ["--size", size, "--optimizer", rule, "--durability", durability, "--json"]
            result = json.loads(output_of(BIN / "stepwell", "bench", *flags))
            timings[f"C++ {durability}", rule, size] = result["median_us"]
        script = HERE / "remote/stepwell_python.py"
        timings.measure(sys.executable, script, durability, rule, *sizes)


def measure_peers(timings, rule, sizes):
    for path in ("tcp", "same-host"):
        timings.measure(python_of("torch"), HERE / "remote/torch_rpc.py", path, rule, *sizes)
    timings.measure(python_of("tensorflow"), HERE / "remote/tensorflow_ps.py", rule, *sizes)
    timings.measure(python_of("ray"), HERE / "remote/ray_actor.py", rule, *sizes)


def row(timings, client, rule, size):
    ours = timings[f"{client} checkpoint", rule, size]
    theirs, peer = timings.fastest(TCP_PEERS, rule, size)
    target = dict(zip(SIZES, TARGETS.get((client, rule), []), strict=False)).get(size)
    return {
        "Client": client,
        "Rule": rule,
        "Parameters": f"{size:,}",
        "Stepwell": microseconds(ours),
        "Best peer": microseconds(theirs),
        "Which": peer,
        "Speed-up": f"{theirs / ours:.2f}x",
        "Target": verdict(theirs / ours, target),
        "Stepwell, every step synced": microseconds(timings[f"{client} every-step", rule, size]),
        "Best peer without TCP": microseconds(timings.fastest(SAME_HOST_PEERS, rule, size)[0]),
    }


def run(sizes):
    timings = Timings()
    for rule in RULES:
        measure_stepwell(timings, rule, sizes)
        measure_peers(timings, rule, sizes)
    rows = [row(timings, c, r, size) for c in ("C++", "Python") for r in RULES for size in sizes]
    print_records(
        "A remote step, float32, loopback TCP, checkpoint durability, median microseconds",
        rows,
    )
