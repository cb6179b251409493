"""Runs `stepwell bench` against a server."""

import json
import subprocess

from harness import BIN


def start_bench(server, **flags):
    words = [str(word) for name, value in flags.items() for word in (f"--{name}", value)]
    command = [BIN / "stepwell", "bench", "--json", "--server", server.address, *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def result_of(process):
    output, _ = process.communicate()
    if process.returncode != 0:
        raise SystemExit(f"stepwell bench failed: {output.decode()}")
    return json.loads(output)


def bench(server, **flags):
    return result_of(start_bench(server, **flags))
