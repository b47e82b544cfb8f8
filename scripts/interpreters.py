"""Sets up the other Pythons that `check_platforms.py` runs tests in. Each function gives one's path."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
_FOR_TESTS = ["pytest", "hypothesis", "filecheck", "mpmath", "scipy"]
_PIP_INSTALL = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
_ARM_PLATFORMS = "manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64"


class Missing(Exception):
    """Says what to install."""


def tool(name: str, packages: str) -> str:
    if (path := shutil.which(name)) is None:
        raise Missing(f"{name} is missing: apt-get install {packages}")
    return path


def in_venv(version: str, folder: Path, oldest: bool = False) -> Path:
    """With the core and the `onnx` extra, at their newest versions or the oldest that they may have."""
    wanted = [*_PROJECT["dependencies"], *_PROJECT["optional-dependencies"]["onnx"]]
    wanted = [requirement.replace(">=", "==") if oldest else requirement for requirement in wanted]
    venv, stamp = folder / f"python{version}", "\n".join([str(ROOT), *wanted, *_FOR_TESTS])
    python = venv / "bin" / "python"
    if not _is_made(venv, stamp):
        _run(_find_python(version), "-m", "venv", venv)
        _run(python, *_PIP_INSTALL, *wanted, *_FOR_TESTS, "--editable", ROOT)
        (venv / "stamp").write_text(stamp)
    return python


def for_arm64(folder: Path) -> Path:
    """Debian's arm64 Python with arm64 wheels, under qemu. Nothing is installed in the system."""
    qemu = tool("qemu-aarch64", "qemu-user")
    root, stamp = folder / "arm64", "\n".join(_PROJECT["dependencies"])
    python = root / "python"
    if _is_made(root, stamp):
        return python
    _unpack_arm64(["python3-minimal", "libpython3-stdlib", "libstdc++6"], root)
    binary = (root / "usr/bin/python3").resolve()
    _run(
        *(sys.executable, *_PIP_INSTALL, *_PROJECT["dependencies"], *_FOR_TESTS, "--no-warn-conflicts"),
        *("--target", root / "usr/lib/python3/dist-packages", "--only-binary", ":all:", "--no-compile"),
        *("--python-version", binary.name.removeprefix("python"), "--upgrade"),
        *(f"--platform={platform}" for platform in _ARM_PLATFORMS),
    )
    # With this script as `sys.executable`, the processes that tests start are emulated too.
    command = [qemu, "-cpu", "neoverse-n1", "-L", root, "-E", f"PYTHONHOME={root}/usr", "-0", python, binary]
    python.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    python.chmod(0o755)
    (root / "stamp").write_text(stamp)
    return python


def _unpack_arm64(packages: list[str], root: Path) -> None:
    """With all that they depend on. apt keeps its lists in a folder of ours, so it needs no root."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise Missing("apt-get or dpkg-deb is missing: the arm64 Python comes from Debian's packages")
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        for part in ("lists", "archives"):
            (state / part / "partial").mkdir(parents=True)
        (state / "status").touch()
        settings = {
            **{"APT::Architecture": "arm64", "APT::Architectures": "arm64", "Debug::NoLocking": 1},
            **{"Dir::State::lists": state / "lists", "Dir::State::status": state / "status"},
            "Dir::Cache": state,
        }
        apt = ["apt-get", "-qq", *(f"--option={key}={value}" for key, value in settings.items())]
        _run(*apt, "update")
        _run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
        root.mkdir(parents=True, exist_ok=True)
        for package in state.glob("archives/*.deb"):
            _run("dpkg-deb", "--extract", package, root)


def _find_python(version: str) -> Path:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    installed = sorted(pyenv.glob(f"versions/{version}.*/bin/python"))
    # pyenv's shims are on the path even for versions that are not selected, so they come last.
    if found := (installed[-1] if installed else shutil.which(f"python{version}")):
        return Path(found)
    raise Missing(f"python{version} is missing: put it on the PATH, or run pyenv install {version}")


def _is_made(folder: Path, stamp: str) -> bool:
    """Not if it is half made, or was made for other requirements."""
    return (folder / "stamp").exists() and (folder / "stamp").read_text() == stamp


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise Missing(f"`{shlex.join(map(str, command))}` failed:\n{done.stdout}")
