"""An installed copy, from a wheel or from git, compiles and runs outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from modules import ROOT, SOFTMAX

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]

JOB = """
import sys
import numpy as np
import cinn_xdsl as cinn

x = np.arange(12.0).reshape(3, 4)
assert cinn.jit(lambda x: (x * 2).sum(axis=1))(x).tolist() == [12, 44, 76]
ours = [module for name, module in sys.modules.items() if name.startswith("cinn_xdsl")]
assert all(module.__file__.startswith(sys.argv[1]) for module in ours)
"""


@pytest.fixture
def source(tmp_path):
    """What a clone holds of the package. Building in the checkout itself would leave files there."""
    (folder := tmp_path / "source").mkdir()
    shutil.copytree(ROOT / "cinn_xdsl", folder / "cinn_xdsl", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore", "dialects", "passes", "tools"):
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    return folder


def assert_installs_and_runs(requirement, folder):
    site = folder / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--no-compile", "--target", site, requirement], check=True)
    assert sorted(path.name.partition("-")[0] for path in site.iterdir()) == ["bin", "cinn_xdsl", "cinn_xdsl"]
    simulator = "cinn_xdsl/runtime/cuda/simulator"
    for source in [*(ROOT / simulator).glob("checker/*"), *(ROOT / simulator).glob("include/*")]:
        assert (site / source.relative_to(ROOT)).is_file()
    (folder / "job.py").write_text(JOB)
    where = {"cwd": folder, "env": {**os.environ, "PYTHONPATH": str(site)}}
    subprocess.run([sys.executable, "job.py", site], check=True, **where)
    assert b"check passed" in subprocess.check_output([site / "bin/cinn-run", SOFTMAX, "--check"], **where)


def test_wheel(source, tmp_path):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path / "dist", source], check=True)
    (wheel,) = (tmp_path / "dist").glob("*-py3-none-any.whl")
    assert_installs_and_runs(wheel, tmp_path)


@pytest.mark.skipif(shutil.which("git") is None, reason="needs git")
def test_git_url(source, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Copy"]):
        subprocess.run([*git, *command], cwd=source, check=True)
    assert_installs_and_runs(f"git+{source.as_uri()}", tmp_path)
