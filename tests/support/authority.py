"""Makes certificates with the openssl command."""

from programs import run

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]


class Authority:
    def __init__(self, folder, name):
        self._folder = folder
        self._name = name
        self.cert, self._key = self._make(name)

    def issue(self, host):
        """Returns the files of a certificate and of its key."""
        return self._make(
            f"{self._name}-{host}",
            *("-CA", self.cert, "-CAkey", self._key),
            *("-addext", "basicConstraints=CA:FALSE"),
            *("-addext", f"subjectAltName={'IP' if host[0].isdigit() else 'DNS'}:{host}"),
        )

    def _make(self, name, *options):
        cert, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        files = ["-out", cert, "-keyout", key]
        run("openssl", "req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", *files, *options)
        return cert, key
