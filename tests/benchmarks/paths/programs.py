"""The actions in the C++ client, which main.cc has, and on the command line."""

import subprocess
import time

from harness import BIN
from paths.scene import SUBJECT

CPP = BIN / "stepwell-bench-paths"
CPP_ACTIONS = subprocess.check_output([CPP], text=True).splitlines()

COMMANDS = {
    "text step": "step SUBJECT FILE",
    "text read": "get SUBJECT",
    "get": "show SUBJECT",
    "list": "list",
    "export": "export SUBJECT FILE",
    "import": "import ID FILE",
    "clone": "clone SUBJECT ID",
    "delete": "delete ID",
    "load": "show ID",
}


def time_cpp(scene, action, ids):
    trust = [scene.credentials.get(name, "") for name in ("tls_ca", "token")]
    command = [CPP, scene.server.address, *trust, SUBJECT, action, scene.file, *ids]
    output = subprocess.check_output(command, input=" ".join(map(str, scene.rows)), text=True)
    return list(map(float, output.split()))


def time_command(scene, action, ids):
    if action == "text step":
        scene.gradients["w"].tofile(scene.file, "\n", "%.17g")
    seconds = []
    for id in ids:
        names = {"SUBJECT": SUBJECT, "ID": id, "FILE": scene.file}
        words = [names.get(word, word) for word in COMMANDS[action].split()]
        command = [BIN / "stepwell", "sessions", *words, "--server", scene.server.address]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - start)
    return seconds
