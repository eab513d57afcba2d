"""How a server's certificate is verified."""

import ssl
from pathlib import Path


def context(authorities: Path | None) -> ssl.SSLContext:
    """Checks the chain and the name, against this PEM file or else the system's authorities."""
    made = ssl.create_default_context(cafile=authorities)
    # Strict mode refuses an authority with no key usage extension, which is what `openssl req -x509` makes.
    made.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return made
