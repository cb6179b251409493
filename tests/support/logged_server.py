"""A server whose log a test reads, and whose files it changes."""

import re
import time

from programs import Server


def eventually(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def token(name):
    return f"secret-{name}-0123456789"


class LoggedServer(Server):
    def __init__(self, folder, *flags, tokens=None):
        self._log = folder / "log"
        self.token_file = folder / "tokens"
        if tokens is not None:
            self.token_file.write_text(tokens)
            flags += ("--token-file", self.token_file)
        super().__init__(folder / "data", *flags)

    def start(self):
        with self._log.open("a") as log:
            super().start(stderr=log)

    def log(self):
        return self._log.read_text()

    def metrics_url(self):
        return re.findall(r"serving metrics at (\S+/metrics)", self.log())[-1]

    def rewrite(self, files, logged="reloaded"):
        """Writes each file's text, and waits for the server to log that it has seen them."""
        before = self.log().count(logged)
        for path, text in files.items():
            path.write_text(text)
        eventually(lambda: self.log().count(logged) > before)

    def __exit__(self, *_):
        super().__exit__()
        assert "secret-" not in self.log()
