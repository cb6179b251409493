"""A server to put a load on, and the memory that it takes."""

import json
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import BIN, ROOT


class Server:
    def __init__(self, process):
        self.process = process
        self.address = process.stdout.readline().split()[-1]

    def mebibytes(self, field):
        """VmRSS is the resident memory now, and VmHWM its peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024

    def start_bench(self, **flags):
        words = [str(word) for name, value in flags.items() for word in (f"--{name}", value)]
        command = [BIN / "stepwell", "bench", "--json", "--server", self.address, *words]
        return subprocess.Popen(command, stdout=subprocess.PIPE)

    def bench(self, **flags):
        return result_of(self.start_bench(**flags))


def result_of(bench):
    output, _ = bench.communicate()
    if bench.returncode != 0:
        raise SystemExit(f"stepwell bench failed: {output.decode()}")
    return json.loads(output)


@contextmanager
def running_server():
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        command = [BIN / "stepwell-server", "--listen", "127.0.0.1:0", "--data-dir", folder]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, text=True, **pipes) as process:
            try:
                yield Server(process)
            finally:
                process.terminate()
