"""Finds the code in the manual's pages, and runs it.

A block of `sh`, `console`, `python` or `cpp` is run, unless the line above it is
`<!-- not run: REASON -->`. A `console` block shows commands after "$ ", and what they print.
Other blocks may say what they print in comments that start with "Prints".
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from tempfile import TemporaryFile

from programs import BIN, ROOT, TOOLS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN = {"sh", "console", "python", "cpp"}
# Files and output, which there is no running.
DATA = {"text", "json", "yaml", "cmake"}

BLOCK = re.compile(r"^(?:<!-- not run: (.+?) -->\n)?( *)```(\w*)\n((?s:.*?))^\2```$", re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)

# A reader would leave a server running in another terminal.
SHELL_PRELUDE = """set -e -o pipefail
stepwell-server() {
  exec {output}< <(exec stepwell-server "$@")
  read -r -u "$output" line && [[ $line == listening* ]] || wait $!
}
"""
# The command, what comes first, and what marks the end of a snippet's output.
INTERPRETERS = {
    "sh": (["bash", "-c"], SHELL_PRELUDE, "printf '\\f\\n'\n"),
    "python": ([sys.executable, "-c"], "", "print('\\f')\n"),
}


@dataclass
class Block:
    language: str
    text: str
    excuse: str | None


@dataclass
class Snippet:
    code: str
    shown: str | None = None  # What the page says that it prints.


def blocks_of(page):
    return [Block(found[3], found[4], found[1]) for found in BLOCK.finditer(page.read_text())]


def snippets_of(block):
    if block.language == "console":
        _, *parts = COMMAND.split(block.text)
        return [Snippet(code, shown) for code, shown in zip(parts[::2], parts[1::2], strict=True)]
    shown = re.findall(r"(?:#|//) Prints (.*)", block.text)
    return [Snippet(block.text, "\n".join(shown) if shown else None)]


def matches(shown, printed):
    """Runs of spaces are alike. "..." stands for part of a line or, alone, for any lines."""

    def lines(text):
        return [" ".join(line.split()) for line in text.strip().splitlines()]

    pattern = "".join(
        r"(.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in lines(shown)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in lines(printed))) is not None


def check_snippets(language, snippets, folder, addresses, environment):
    """Runs the snippets in turn, as one script, and compares what each prints with the page."""
    command, prelude, separator = INTERPRETERS[language]
    script = prelude + separator.join(snippet.code for snippet in snippets)
    for shown, real in addresses.items():
        script = script.replace(shown, real)
    path = {"PATH": f"{BIN}:{os.environ['PATH']}:{TOOLS}", "PYTHONPATH": ROOT / "client/python"}
    # Files, as a server that the script starts would hold a pipe open.
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            [*command, script],
            cwd=folder,
            env={**os.environ, **path, **environment},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            process.wait(timeout=120)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        errors.seek(0)
        printed = output.read().split("\f\n")
        assert process.returncode == 0, f"{snippets[len(printed) - 1].code}\n{errors.read()}"
    for snippet, text in zip(snippets, printed, strict=True):
        assert snippet.shown is None or matches(snippet.shown, text), f"{snippet.code}\n{text}"
