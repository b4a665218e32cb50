"""The package's layers, and digests of their source for the keys of caches."""

import functools
import hashlib
import os

from diffperf.support.resources import PACKAGE

# A package imports only from its own layer and from earlier ones. A test holds them to that.
LAYERS = (
    ("support",),
    ("compile",),
    ("isa",),
    ("trace",),
    ("engine", "gpu"),
    ("results",),
    ("sim",),
    ("scaler",),
    ("capture",),
    ("explore", "fit", "diagnose"),
    ("report", "cli"),
)


def layer_of(package: str) -> int:
    return next(number for number, layer in enumerate(LAYERS) if package in layer)


def source_digest(package: str) -> str:
    """Of every file that code in `package` can depend on, in whatever subfolder."""
    layers = LAYERS[: layer_of(package) + 1]
    return hashlib.sha256(b"".join(_digest(name) for layer in layers for name in layer)).hexdigest()


@functools.cache
def _digest(package: str) -> bytes:
    digest, root = hashlib.sha256(), str(PACKAGE)
    for folder, folders, names in os.walk(PACKAGE / package):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(names):
            with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                data = file.read()
            digest.update(f"{folder.removeprefix(root)}/{name} {len(data)}\n".encode() + data)
    return digest.digest()
