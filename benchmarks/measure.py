"""Checks and times one engine, in a process of its own, because idle thread pools spin."""

from __future__ import annotations

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import suites
from engines import ENGINES, Form, cpus, is_ours
from numpy.typing import NDArray
from suites import Arrays

# Tells glibc to keep freed memory, which spares the peers the page faults of fresh outputs.
PEER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4294967296", "MALLOC_ARENA_MAX": "1"}

# The error allowed, relative to a value plus the typical value of its array, by its dtype. It passes any
# reasonable order of summation, and fails a narrower dtype or a wrong formula.
TOLERANCES = {"float16": 4e-3, "float32": 1e-4, "float64": 1e-10}
_RARE = 1e-4

# A median needs a few samples, however slow the call.
MIN_CALLS = 5


@dataclass(frozen=True)
class Result:
    seconds: float | None = None
    kernels: int | None = None
    problem: str | None = None
    """Why there is no time."""
    first_call: float | None = None


def measure(engine: str, names: Sequence[str], seconds: float = 0, cold: bool = False) -> dict[str, Result]:
    """Time each workload for about `seconds`. If `cold`, time only its first call, with empty caches."""
    return in_a_process(__file__, engine, names, cold, seconds=seconds, cold=cold)


def in_a_process(
    worker: str, engine: str, names: Sequence[str], empty_caches: bool, **options: Any
) -> dict[str, Result]:
    """Run the script `worker`, which logs a result for each name. After a crash, another takes the rest."""
    with tempfile.TemporaryDirectory() as folder:
        environment = dict(os.environ) | ({} if is_ours(engine) else PEER_ENVIRONMENT)
        if empty_caches:
            environment |= {"CINN_CACHE_DIR": f"{folder}/cinn", "TORCHINDUCTOR_CACHE_DIR": f"{folder}/torch"}
            environment |= {"TMPDIR": folder, "JAX_ENABLE_COMPILATION_CACHE": "false"}
        log = Path(folder, "results")
        log.touch()
        job = {"engine": engine, "names": list(names), "log": str(log), **options}
        status = subprocess.run([sys.executable, worker, json.dumps(job)], env=environment).returncode
        results = [Result(**json.loads(line)) for line in log.read_text().splitlines()]
    if len(results) == len(names):
        return dict(zip(names, results))
    results.append(Result(problem=f"the process ended with status {status}"))
    rest = names[len(results) :]
    others = in_a_process(worker, engine, rest, empty_caches, **options) if rest else {}
    return dict(zip(names, results)) | others


def machine() -> str:
    """The CPU's name, and how many of its cores are in use."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor() or platform.machine()}, {cpus()} cores"


def median_seconds(call: Callable[[], Any], seconds: float) -> float:
    """The median of the calls made in `seconds`, after a warm-up of a quarter of that."""

    def sample(duration: float, at_least: int) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + duration
        while (start := time.perf_counter()) < end or len(times) < at_least:
            call()
            times.append(time.perf_counter() - start)
        return times

    sample(seconds / 4, 2)
    return statistics.median(sample(seconds, MIN_CALLS))


def in_float64(name: str, inputs: Arrays) -> Arrays:
    exact = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    if name != "nearest_centre":
        return _arrays(suites.formula(name)(*exact))
    # The workload's own formula holds a copy of the points for each centre, which may not fit.
    points, centres = exact
    norms = (centres**2).sum(axis=-1)
    return [np.concatenate([(norms - 2 * part @ centres.T).argmin(axis=-1) for part in _pieces(points)])]


def difference(name: str, inputs: Arrays, results: Any, expected: Arrays) -> str | None:
    """How the results differ from those of `in_float64`, if they do."""
    actual = _arrays(results)
    if [x.shape for x in actual] != [x.shape for x in expected]:
        return f"shapes {[x.shape for x in actual]}, not {[x.shape for x in expected]}"
    floats = next((x.dtype for x in inputs if x.dtype.kind == "f"), None)
    for i, (got, want) in enumerate(zip(actual, expected)):
        if got.dtype.kind != want.dtype.kind or (got.dtype.kind == "f" and got.dtype != floats):
            return f"result {i} has dtype {got.dtype}"
        if name == "nearest_centre":
            # Rounding may break a near tie either way, so the distances are compared.
            if got.min() < 0 or got.max() >= len(inputs[1]):
                return f"result {i} names a centre that does not exist"
            got, want = _distances(*inputs, got), _distances(*inputs, want)
        elif got.dtype.kind != "f":
            wrong = np.abs(got[got != want].astype(int) - want[got != want])
            # Rounding in floats may tip a rare integer to its neighbour.
            if wrong.size and (floats is None or wrong.max() > 1 or wrong.size > got.size * _RARE):
                return f"result {i} has {wrong.size} wrong elements"
            continue
        pairs = list(zip(_pieces(got.reshape(-1)), _pieces(want.reshape(-1).astype(float, copy=False))))
        typical = sum(np.abs(b).sum() for _, b in pairs) / want.size
        error = np.max([(np.abs(a - b) / (np.abs(b) + typical)).max() for a, b in pairs])
        if not error <= TOLERANCES[str(floats)]:
            return f"result {i} is off by {error:.1e}"
    return None


def _distances(points: NDArray[Any], centres: NDArray[Any], chosen: NDArray[Any]) -> NDArray[Any]:
    exact = centres.astype(np.float64)
    pairs = zip(_pieces(points), _pieces(chosen))
    return np.concatenate([((part - exact[index]) ** 2).sum(axis=-1) for part, index in pairs])


def _pieces(array: NDArray[Any], rows: int = 1 << 15) -> Arrays:
    """Their temporaries stay in the cache, which checks a large array several times sooner."""
    return [array[start : start + rows] for start in range(0, len(array), rows)]


def _arrays(results: Any) -> Arrays:
    return [np.asarray(x) for x in (results if isinstance(results, tuple | list) else [results])]


def _measure_form(name: str, inputs: Arrays, form: Form, seconds: float, cold: bool) -> Result:
    start = time.perf_counter()
    results = form.call()
    first_call = time.perf_counter() - start
    if problem := difference(name, inputs, results, in_float64(name, inputs)):
        return Result(problem=f"wrong: {problem}")
    del results
    taken = first_call if cold else median_seconds(form.call, seconds)
    return Result(taken, form.count_kernels() if form.count_kernels else None)


def _measure_workload(engine: str, name: str, seconds: float, cold: bool) -> Result:
    inputs = suites.inputs(name)
    try:
        forms = ENGINES[engine](name, inputs)[: 1 if cold else None]
        results = [_measure_form(name, inputs, form, seconds, cold) for form in forms]
    except Exception as error:
        return Result(problem=f"{type(error).__name__}: {error}")
    return min(results, key=lambda result: result.seconds or float("inf"))


def _work(engine: str, names: Sequence[str], seconds: float, cold: bool, log: str) -> None:
    with open(log, "a") as file:
        for name in names:
            print(json.dumps(asdict(_measure_workload(engine, name, seconds, cold))), file=file, flush=True)


if __name__ == "__main__":
    _work(**json.loads(sys.argv[1]))
