"""Runs the image as a container engine would with --read-only, from what the image declares."""

import json
import os
import signal
import subprocess
from pathlib import Path

from programs import run

import stepwell

ADDRESS = "127.0.0.1:50051"
AUTHORITIES = "etc/ssl/certs/ca-certificates.crt"
CONFINE = """
mount --bind -o ro "$1" "$1" && mount --bind "$2" "$1/data" && mount -t proc proc "$1/proc" &&
mount --rbind /dev "$1/dev" && mount --bind /etc/hosts "$1/etc/hosts" && shift 2 && exec "$@"
"""


class Image:
    def __init__(self, name):
        description = json.loads(run("buildah", "inspect", "--type=image", name))
        self.config = description["Docker"]["config"]
        self._container = run("buildah", "from", "--pull-never", name).strip()
        self.root = Path(run("buildah", "mount", self._container).strip())
        self.files = [path for path in self.root.rglob("*") if path.is_file()]
        for folder in ("dev", "etc", "proc"):
            (self.root / folder).mkdir(exist_ok=True)
        (self.root / "etc/hosts").touch()

    def remove(self):
        run("buildah", "rm", self._container)

    def make_volume(self, path):
        run("cp", "--archive", self.root / "data", path)
        return path

    def command(self, volume, *words, user=None, **environment):
        """The command that runs these words as the first process of a container."""
        variables = [*self.config["Env"], *map("=".join, environment.items())]
        namespaces = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
        confine = ["sh", "-c", CONFINE, "sh", self.root, volume]
        enter = ["/usr/sbin/chroot", f"--userspec={user or self.config['User']}", self.root]
        return [*namespaces, *confine, "env", "--ignore-environment", *variables, *enter, *words]


class Container:
    """The image's server, with these flags or else the image's own. It must stop cleanly."""

    def __init__(self, image, volume, *flags, **environment):
        words = [*image.config["Entrypoint"], *(flags or image.config["Cmd"])]
        command = image.command(volume, *words, **environment)
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        with self._process.stdout as output:
            assert output.readline().startswith("listening on "), "the server did not start"
        self.pid = int(run("pgrep", "--parent", str(self._process.pid)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.kill(self.pid, signal.SIGTERM)
        try:
            # Docker waits this long before it kills.
            assert self._process.wait(timeout=10) == 0
        finally:
            self._process.kill()


def client_of(volume, address=ADDRESS):
    token = (volume / "credentials/tokens").read_text().strip()
    return stepwell.Client(address, token=token, tls_ca=volume / "credentials/tls.crt")
