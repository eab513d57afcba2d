"""Certificates from the real openssl."""

import subprocess

from tests.support import need


def certify(folder, name, *options):
    """NAME.pem and NAME.key, signed by themselves unless `options` name an authority."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{name}.key"]
    command = [need("openssl"), "req", "-x509", "-subj", f"/CN={name}", "-out", f"{name}.pem", *key, *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def private_authority(folder, *names):
    """ca.pem as plain `openssl req -x509` makes it, with no key usage, and certificates from it for 127.0.0.1."""
    certify(folder, "ca")
    for name in names:
        extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"]
        certify(folder, name, "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
