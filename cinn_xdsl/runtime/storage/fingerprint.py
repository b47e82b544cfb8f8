"""Tells this compiler from every other: by its own files, and by the versions of what it is built on."""

from __future__ import annotations

import hashlib
import os
import sys
import time
from contextlib import suppress

from cinn_xdsl.base import IMPORTED_NS
from cinn_xdsl.base.jobs import Job

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
# How the names of their `.dist-info` folders start.
_DEPENDENCIES = ("xdsl-", "llvmlite-", "numpy-", "ml_dtypes-", "islpy-", "onnx-", "nvidia_cuda_")

_unchanged: set[str] = set()
"""The modules whose files were found to be as they were when the package was imported."""


def fingerprint() -> str | None:
    """`None` if the files may not be the code that runs, as when they are upgraded under a live process."""
    digest = _DIGEST.result()
    for name in sys.modules.copy().keys() - _unchanged:
        if name.startswith("cinn_xdsl.") and _has_changed(getattr(sys.modules.get(name), "__file__", None)):
            return None
        _unchanged.add(name)
    return digest


def is_known() -> bool:
    """The first `fingerprint` reads every file, and later ones cost little."""
    return bool(_unchanged)


def _has_changed(path: str | None) -> bool:
    try:
        return path is not None and IMPORTED_NS < os.stat(path).st_ctime_ns <= time.time_ns()
    except OSError:
        return True


def _digest() -> str | None:
    digest = hashlib.sha256(repr((sys.implementation.cache_tag, _dependencies())).encode())
    try:
        for path in _files(_PACKAGE):
            text = _read(path)
            digest.update(b"%s %d\n%s" % (os.fsencode(path.removeprefix(_PACKAGE)), len(text), text))
    except OSError:
        return None
    return digest.hexdigest()


_DIGEST = Job(_digest)


def _read(path: str) -> bytes:
    """With half the system calls of `open`."""
    descriptor, text = os.open(path, os.O_RDONLY), b""
    try:
        while piece := os.read(descriptor, 1 << 16):
            text += piece
    finally:
        os.close(descriptor)
    return text


def _files(folder: str) -> list[str]:
    found: list[str] = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.name.startswith((".", "__pycache__")):
            found += _files(entry.path) if entry.is_dir() else [entry.path]
    return found


def _dependencies() -> list[str]:
    """What `importlib.metadata` would find, in a twentieth of the time that importing it takes."""
    found: list[str] = []
    for folder in dict.fromkeys(sys.path):
        with suppress(OSError):
            names = (name.lower() for name in os.listdir(folder))
            found += sorted(n for n in names if n.startswith(_DEPENDENCIES) and n.endswith("-info"))
    return found
