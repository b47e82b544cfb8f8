"""Diff the code that the working tree generates against that of another commit.

Both compile the working tree's corpus, so the other commit needs only its `cinn_xdsl`. Nothing is run, and no
C compiler or GPU is needed. The exit status is 1 if any text differs, and 2 if the comparison failed.
"""

from __future__ import annotations

import argparse
import difflib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent
ROOT = SCRIPTS.parent

SOURCES = ("llvm", "c", "cuda")
STAGES = ("fused", "sched", "loop")

Texts = dict[str, str]


class Failed(Exception):
    """There is nothing to compare."""


def output_of(*command: str | Path, given: bytes | None = None, **variables: str) -> bytes:
    done = subprocess.run(command, input=given, env=os.environ | variables, capture_output=True)
    if done.returncode:
        raise Failed(done.stderr.decode(errors="replace").strip() or f"{command[0]} ended abnormally")
    return done.stdout


def export(commit: str, folder: Path) -> None:
    archive = output_of("git", "-C", ROOT, "archive", "--end-of-options", commit, "cinn_xdsl")
    output_of("tar", "-xC", folder, given=archive)


def generate(tree: Path, patterns: Sequence[str], forms: Sequence[str]) -> Texts:
    """What the package in `tree` makes of the corpus. Tuning records are in the cache, so that is off."""
    command = sys.executable, SCRIPTS / "kernel_corpus.py", json.dumps([patterns, forms])
    path = os.pathsep.join(map(str, (tree, ROOT / "benchmarks")))
    return json.loads(output_of(*command, PYTHONPATH=path, CINN_CACHE_DIR="off"))


def report(commit: str, old: Texts, new: Texts, names_only: bool) -> bool:
    """Whether they differ."""
    changed = [name for name in new if old[name] != new[name]]
    for name in changed:
        lines = (texts[name].splitlines() for texts in (old, new))
        diff = difflib.unified_diff(*lines, f"{commit}/{name}", f"working/{name}", lineterm="")
        print(name if names_only else "\n".join(diff))
    refused = "".join(f"\n{name} is refused" for name, text in new.items() if text.startswith("refused: "))
    print(f"{len(changed)} of {len(new)} texts differ from those of {commit}{refused}", file=sys.stderr)
    return bool(changed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("commit", nargs="?", default="HEAD", help="default: %(default)s")
    cases = "names or patterns, such as softmax or '*.symbolic', or paths of models and IR (default: all)"
    add("-c", "--cases", nargs="+", default=["*"], metavar="CASE", help=cases)
    forms = f"sources, or a CPU's stages of IR (default: {' '.join(SOURCES)})"
    add("-f", "--forms", nargs="+", choices=SOURCES + STAGES, default=SOURCES, help=forms)
    add("-n", "--names-only", action="store_true", help="print which texts differ, and not how")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as other, ThreadPoolExecutor() as pool:
            export(options.commit, Path(other))
            old, new = pool.map(
                lambda tree: generate(tree, options.cases, options.forms), (Path(other), ROOT)
            )
    except Failed as error:
        print(error, file=sys.stderr)
        return 2
    return int(report(options.commit, old, new, options.names_only))


if __name__ == "__main__":
    sys.exit(main())
