"""Run the checks that are too long for the tests: other processors and Pythons, guard pages and huge arrays.

Each is a few runs of pytest. The exit status is 1 if one fails, or lacks something that it needs.
"""

from __future__ import annotations

import argparse
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import platformdirs
from interpreters import ROOT, Missing, for_arm64, in_venv, tool

from cinn_xdsl.base.target import Target

SWEEPS = "tests/platforms/sweeps.py"
ELEMENTS = [f"tests/backends/test_{name}.py" for name in ("math", "elements", "elements_casts")]
EDGE_CASES = "tests/execution/test_edge_cases.py::test_as_given"
RUNTIME = [f"tests/runtime/test_{name}.py" for name in ("executable", "threads", "waves", "memory")]
# What reads bytecode, frames, closures or the interpreter's structures, and what starts processes.
INTERPRETER = [
    *(f"tests/runtime/test_{name}.py" for name in ("executable", "arguments", "engine", "memory")),
    *(f"tests/api/test_{name}.py" for name in ("jit", "program", "write_backs")),
    *(f"tests/frontends/test_{name}.py" for name in ("capture", "namespace", "notebooks", "numbers")),
    *(f"tests/frontends/test_{name}.py" for name in ("refusals", "native_loops")),
    *("tests/cluster/test_pickling.py", "tests/concurrency", "tests/storage"),
    *(f"tests/limits/test_{name}.py" for name in ("nesting", "sizes", "too_large")),
    *("tests/passes/test_authoring.py", "tests/tools/test_commands.py"),
]
# Python is ten times slower under qemu.
WHEN_EMULATED = "not reference and not random_programs"
# The other Pythons have neither extra.
WITHOUT_EXTRAS = "not cuda and not cubin and not gpu and not torch"


@dataclass(frozen=True)
class Run:
    label: str
    arguments: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    python: Sequence[str | Path] = (sys.executable,)


def moving(label: str, python: Sequence[str | Path], **variables: str) -> Run:
    """Saved programs and the disk cache, between this Python and another."""
    command = ["env", *(f"{name}={value}" for name, value in variables.items()), *map(str, python)]
    return Run(label, ["tests/platforms/moving.py", f"--other-python={shlex.join(command)}"])


@dataclass
class Setting:
    folder: Path
    seeds: int
    next_seed: int

    def fresh_seeds(self, fraction: float = 1) -> str:
        """No two runs have the same."""
        first = self.next_seed
        self.next_seed += max(round(self.seeds * fraction), 1)
        return f"--seeds={first}:{self.next_seed}"


def older_x86(setting: Setting) -> Iterator[Run]:
    """SSE2, x86-64-v2, and AVX without AVX2 or FMA, on this CPU."""
    _require_avx2()
    for name in ("x86-64", "x86-64-v2", "sandybridge"):
        tests = [*ELEMENTS, EDGE_CASES, SWEEPS, setting.fresh_seeds(0.5), "-k", "not sse2 and not aarch64"]
        yield Run(name, tests, {"CINN_CPU": name})


def emulated_x86(setting: Setting) -> Iterator[Run]:
    """The whole stack under qemu, on CPUs that stop at an instruction of AVX or of AVX2."""
    _require_avx2()
    qemu = tool("qemu-x86_64", "qemu-user")
    for model in ("Nehalem", "SandyBridge"):
        python = [qemu, "-cpu", f"{model},check=off", sys.executable]
        # NumPy's own kernels must not be those of the real CPU either.
        older = {"OPENBLAS_CORETYPE": model}
        yield moving(f"{model}, files", python, **older)
        yield Run(model, [SWEEPS, setting.fresh_seeds(0.5), "-k", WHEN_EMULATED], older, python)


def avx512(setting: Setting) -> Iterator[Run]:
    """Its code assembles, and runs with its vectors split for this CPU."""
    _require_avx2()
    chosen = {"CINN_CPU": "x86-64-v4"}
    yield Run("assembled", ["tests/platforms/cross_compiling.py", setting.fresh_seeds()], chosen)
    tests = [*ELEMENTS, EDGE_CASES, SWEEPS, setting.fresh_seeds(0.5), "-k", "not sse2 and not aarch64"]
    yield Run("split", ["--split-vectors", *tests], chosen)


def aarch64(setting: Setting) -> Iterator[Run]:
    """The whole stack under qemu, with its runtime and threads, in an arm64 Python."""
    compiler = {"CC": tool("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross")}
    python = [for_arm64(setting.folder)]
    run = partial(Run, variables=compiler, python=python)
    yield moving("files", python, **compiler)
    # qemu itself fails an assertion when a child that was forked beside busy threads starts one.
    yield run("runtime", [*RUNTIME, "-k", "not forked_during_launches"])
    yield run("elements", [*ELEMENTS, "-k", "not sse2"])
    yield run("programs", [EDGE_CASES, SWEEPS, setting.fresh_seeds(0.5), "-k", WHEN_EMULATED])


def guard_pages(setting: Setting) -> Iterator[Run]:
    """Random programs with each end of every buffer against one, for each width of vector."""
    widths = {"native": []} | ({"x86-64": [], "x86-64-v4": ["--split-vectors"]} if _has_avx2() else {})
    for name, options in widths.items():
        for side in ("end", "start"):
            arguments = [*options, f"--guard-pages={side}", SWEEPS, setting.fresh_seeds()]
            arguments += ["-k", "awkward_extents or random_programs"]
            yield Run(f"{name}, {side}", arguments, {"CINN_CPU": name})


def huge_arrays(setting: Setting) -> Iterator[Run]:
    """Arrays of more than 2**31 and 2**32 elements, in 5 GB."""
    yield Run("all", ["tests/platforms/huge_arrays.py"])


def oldest_packages(setting: Setting) -> Iterator[Run]:
    """With the oldest version of each package that pyproject.toml allows."""
    python = in_venv("3.12", setting.folder, oldest=True)
    yield moving("files", [python])
    yield Run("oldest packages", [*INTERPRETER, "-k", WITHOUT_EXTRAS], python=[python])


def newest_packages(setting: Setting) -> Iterator[Run]:
    """With the newest version of each package."""
    python = in_venv("3.13", setting.folder)
    yield moving("files", [python])
    yield Run("newest packages", [*INTERPRETER, "-k", WITHOUT_EXTRAS], python=[python])


CHECKS: dict[str, Callable[[Setting], Iterator[Run]]] = {
    "older-x86": older_x86,
    "emulated-x86": emulated_x86,
    "avx512": avx512,
    "aarch64": aarch64,
    "guard-pages": guard_pages,
    "huge-arrays": huge_arrays,
    "python3.12": oldest_packages,
    "python3.13": newest_packages,
}


def _has_avx2() -> bool:
    return Target.detected().has("avx2")


def _require_avx2() -> None:
    if not _has_avx2():
        raise Missing("this check needs an x86-64 CPU with AVX2")


def passes(run: Run, more: Sequence[str]) -> bool:
    command = [*run.python, "-m", "pytest", "--quiet", "-p", "platforms.plugin", *run.arguments, *more]
    shown = [*(f"{name}={value}" for name, value in run.variables.items()), *map(str, command)]
    print(f"\n$ {shlex.join(shown)}", flush=True)
    variables = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]), "CINN_CPU": "native"}
    return subprocess.run(command, cwd=ROOT, env={**os.environ, **variables, **run.variables}).returncode == 0


def main(argv: Sequence[str] | None = None) -> int:
    listing = "".join(f"\n  {name:14}{check.__doc__}" for name, check in CHECKS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"checks:{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="the default is all of them")
    parser.add_argument("--seeds", type=int, default=40, help="of each kind of random program, in a long run")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--pytest", type=shlex.split, default=[], metavar="OPTIONS", help="more for pytest")
    parser.add_argument(
        "--folder",
        type=Path,
        default=platformdirs.user_cache_path("cinn-xdsl-platforms"),
        help="where the other Pythons are kept (default: %(default)s)",
    )
    args = parser.parse_args(argv)
    if unknown := [name for name in args.checks if name not in CHECKS]:
        parser.error(f"there is no check {unknown[0]}: use one of {', '.join(CHECKS)}")
    setting, verdicts = Setting(args.folder.resolve(), args.seeds, args.first_seed), dict[str, str]()
    for name in args.checks or CHECKS:
        try:
            for run in CHECKS[name](setting):
                verdicts[f"{name}: {run.label}"] = "passed" if passes(run, args.pytest) else "FAILED"
        except Missing as error:
            verdicts[name] = f"NOT RUN: {error}"
    print("", *(f"{label:34}{verdict}" for label, verdict in verdicts.items()), sep="\n")
    return int(any(verdict != "passed" for verdict in verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
