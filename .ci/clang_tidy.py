"""Runs clang-tidy on the translation units of a unity build that hold the given files.

A unit that passed is not checked again until its preprocessed text or the settings change.

Usage: clang_tidy.py BUILD_FOLDER FILE...
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(sys.argv[1]).resolve()
PASSED = BUILD / "passed"
# The sources of a unity build are included files, so the filter must admit them too.
TIDY = [
    "clang-tidy",
    "--quiet",
    f"-p={BUILD}",
    "--header-filter=/(client|core|proto|server|tests)/",
]


def source_folder(unit: Path) -> Path:
    if not unit.is_relative_to(BUILD):
        return unit.parent
    return ROOT / str(unit.relative_to(BUILD)).partition("CMakeFiles")[0]


def fingerprint(entry: dict[str, str]) -> str:
    command = shlex.split(entry["command"])
    command[command.index("-o") + 1] = "-"
    # This keeps comments and macros as they are written, since checks read both.
    command += ["-E", "-frewrite-includes"]
    text = subprocess.run(command, cwd=entry["directory"], capture_output=True).stdout
    settings = subprocess.check_output([*TIDY, "--dump-config", entry["file"]])
    return hashlib.sha256(entry["command"].encode() + settings + text).hexdigest()


def check(entry: dict[str, str]) -> bool:
    mark = PASSED / fingerprint(entry)
    if not mark.exists():
        result = subprocess.run([*TIDY, entry["file"]], capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout + result.stderr, flush=True)
            return False
        mark.touch()
    return True


def main() -> None:
    folders = {Path(file).resolve().parent for file in sys.argv[2:]}
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    units = [entry for entry in entries if source_folder(Path(entry["file"])) in folders]
    PASSED.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(check, units))
    print(f"clang-tidy: {sum(passed)} of {len(units)} units passed")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
