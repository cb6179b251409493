"""Far more sessions than fit in memory: the time to start, and the memory to step them all."""

import json

from harness import BIN, output_of, print_records

ENVIRONMENTS = []
SIZES = [100_000]


def row(sessions):
    result = json.loads(output_of(BIN / "stepwell-bench-many-sessions", BIN, sessions))
    return {
        "Sessions": f"{sessions:,}",
        "Created a second": f"{result['created_per_second']:,.0f}",
        "Ready after a kill, s": f"{result['ready_seconds']:.3f}",
        "Loaded and stepped a second": f"{result['stepped_per_second']:,.0f}",
        "Peak resident MiB": f"{result['peak_kib'] / 1024:.0f}",
        "Disk MiB": f"{result['disk_bytes'] / 2**20:,.0f}",
    }


def run(sizes):
    rows = [row(sessions) for sessions in sizes]
    print_records(
        "AdaDelta sessions of 1,000 float32 parameters, under --memory-limit 256MiB",
        rows,
    )
