"""Builds shared libraries with the host's C++ compiler, and keeps them for other processes."""

from __future__ import annotations

import atexit
import hashlib
import os
import shlex
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cinn_xdsl.base import forks
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.runtime.compilers import work_folder

SOURCES = Path(__file__).parent

SHARED_SLOT = 64 * 1024
"""The distance between shared variables. What the largest leaves of it catches a stray access."""

_COMMON_FLAGS = (
    *("-shared", "-fPIC", "-pipe", "-fno-exceptions", "-fvisibility=hidden", "-fno-plt"),
    f"-DCINN_SHARED_SLOT={SHARED_SLOT}",
)
# Every new version of the code generator leaves its modules behind.
_MAX_CACHED_FILES = 4000
_HINT = "install g++ 11 or later, or name it in $CXX"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])


def compiler() -> Compiler:
    return _find_compiler(os.environ.get("CXX") or "g++")


@cache
def _find_compiler(name: str) -> Compiler:
    command = tuple(shlex.split(name))
    try:
        with forks.undisturbed():
            done = subprocess.run(
                [*command, "-dumpfullversion", "-dumpmachine"], capture_output=True, text=True
            )
    except OSError as error:
        message = f"the CUDA simulator needs a C++ compiler, and cannot run `{name}`: {error.strerror}"
        raise CinnError(message, hint=_HINT) from None
    found = Compiler(command, done.stdout.strip())
    if done.returncode or not found.version.partition(".")[0].isdigit() or found.major < 11:
        raise CinnError(f"the CUDA simulator needs GCC 11 or later, which `{name}` is not", hint=_HINT)
    return found


def build(source: str, flags: Sequence[str], what: str) -> Path:
    """The library that a text compiles to. Its `soname` is the name of its file."""
    found = compiler()
    key = repr((found, os.uname().machine, _COMMON_FLAGS, list(flags), _sources_digest(), source))
    library = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
    with suppress(FileNotFoundError):
        os.utime(library)
        return library
    library.parent.mkdir(mode=0o700, exist_ok=True)
    with work_folder(library.parent) as folder:
        partial = folder / library.name
        command = [*found.command, "-x", "c++", "-", "-x", "none", *_COMMON_FLAGS, *flags]
        command += [f"-Wl,-soname,{library.name}", "-o", str(partial)]
        done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8", errors="replace")
        if done.returncode:
            complaints = "\n".join(done.stderr.splitlines()[:30])
            raise CinnError(f"`{shlex.join(found.command)}` cannot compile {what}:\n{complaints}")
        # Whoever else builds it at the same time puts an equally whole file here.
        partial.replace(library)
    return library


@cache
def _sources_digest() -> str:
    files = sorted([*SOURCES.glob("*/*.h"), *SOURCES.glob("*/*.cpp")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def cache_folder() -> Path:
    """What it holds gets run, so it must be a folder that nobody else can write to."""
    folder = Path(tempfile.gettempdir(), f"cinn-xdsl-simulator-{os.getuid()}")
    with suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077:
            _trim(folder)
            return folder
    folder = Path(tempfile.mkdtemp(prefix="cinn-xdsl-simulator-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _trim(folder: Path) -> None:
    libraries = list(folder.glob("*.so"))
    if len(libraries) <= _MAX_CACHED_FILES:
        return
    # A file that was used in the last few minutes may be about to be loaded.
    recent = time.time() - 600
    with suppress(FileNotFoundError):
        for used, library in sorted((path.stat().st_mtime, path) for path in libraries)[
            : len(libraries) // 2
        ]:
            if used < recent:
                library.unlink()
