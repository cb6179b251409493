"""What the suites share: running one contestant, and printing ratios beside their targets."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BIN = Path(os.environ.get("STEPWELL_BUILD", ROOT / "build")) / "bin"
SCRATCH = ROOT / "build"  # A sync is free where /tmp is in memory.
ENVIRONMENTS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stepwell"


def python_of(environment):
    """The interpreter of one of the conda-forge environments that ./dev lists."""
    return ENVIRONMENTS / environment / "bin/python"


def output_of(*command):
    """Runs a command that can reach nothing but its own loopback, and returns what it printed."""
    command = [str(word) for word in command]
    print("running", *(Path(word).name for word in command), file=sys.stderr, flush=True)
    # Each library is left to pick its best kernels for this CPU.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    environment["PYTHONPATH"] = f"{HERE}:{ROOT / 'client/python'}"
    if not Path(command[0]).is_relative_to(ENVIRONMENTS):
        environment["TMPDIR"] = str(SCRATCH)
    result = subprocess.run(
        [HERE / "loopback_only.sh", *command], capture_output=True, text=True, env=environment
    )
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


class Timings(dict):
    """Microseconds by (peer, job, size)."""

    def measure(self, *command):
        """Runs a command, and adds the lines that it prints in the format of timing.report."""
        for line in output_of(*command).splitlines():
            if line.startswith("{"):
                row = json.loads(line)
                self[row["peer"], row["job"], row["size"]] = row["us"]

    def fastest(self, peers, job, size):
        """Returns the best time among these peers, and whose it is."""
        return min((self[peer, job, size], peer) for peer in peers)


def met(holds):
    return "met" if holds else "MISSED"


def verdict(ratio, target):
    """Says whether a speed-up reaches its target, if it has one."""
    return "" if target is None else f"{target:g}x {met(ratio >= target)}"


def at_most(value, limit, unit="x"):
    """Says whether a cost stays within its limit, if it has one."""
    return "" if limit is None else f"{limit:g}{unit} {met(value <= limit)}"


def microseconds(us):
    return f"{us:,.0f}" if us >= 100 else f"{us:.3g}"


def print_table(title, header, rows):
    """Prints a Markdown table whose columns line up."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.rjust, line, widths)), "|", flush=True)


def print_records(title, records):
    """The same, of rows that each map the headings to their cells."""
    print_table(title, records[0], [record.values() for record in records])
