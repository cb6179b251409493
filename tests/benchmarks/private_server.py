"""A server for the length of one measurement."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import BIN


class PrivateServer:
    def __enter__(self):
        self._data = tempfile.TemporaryDirectory()
        flags = ["--listen", "127.0.0.1:0", "--data-dir", self._data.name]
        self._process = subprocess.Popen(
            [BIN / "stepwell-server", *flags], stdout=subprocess.PIPE, text=True
        )
        self.address = self._process.stdout.readline().split()[-1]
        return self

    def __exit__(self, *_):
        self.stop()
        self._process.communicate()
        self._data.cleanup()

    def stop(self):
        """Waits for a clean shutdown, after which bytes_written() is final."""
        os.kill(self._process.pid, signal.SIGTERM)
        os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT)

    def bytes_written(self):
        """What the server has sent to the disk so far."""
        lines = Path(f"/proc/{self._process.pid}/io").read_text().splitlines()
        return int(dict(line.split(": ") for line in lines)["write_bytes"])
