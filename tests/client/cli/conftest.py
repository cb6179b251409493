import json
import subprocess

import pytest
from programs import BIN


@pytest.fixture
def command(server, tmp_path):
    """Runs the command line against the shared server, and checks its exit status."""

    def command(*arguments, status=0, stdin=None):
        words = [BIN / "stepwell", "--server", server.address, *map(str, arguments)]
        result = subprocess.run(
            words, input=stdin, cwd=tmp_path, capture_output=True, text=True, timeout=60
        )
        assert result.returncode == status, result.stdout + result.stderr
        if status in (1, 2):
            return result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return command
