"""Checks and times the programs of examples/numpy_programs under one engine, in a process of its own."""

from __future__ import annotations

import json
import runpy
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from engines import import_cinn
from measure import MIN_CALLS, Result
from suites import Arrays

FOLDER = Path(__file__).resolve().parent.parent / "examples" / "numpy_programs"
NAMES = sorted(path.stem for path in FOLDER.glob("*.py"))

# The error allowed, relative to a value plus the typical value of its array.
_TOLERANCE = 1e-9
# A peer may contract to FMA, which moves points across a threshold. This share of its integers may differ.
_PEERS_LATITUDE = 1e-4

Arguments: TypeAlias = Sequence[Any]


def load(name: str) -> tuple[Any, Callable[..., Arguments]]:
    """The jitted function of a program, and the function that makes its arguments."""
    scope = runpy.run_path(str(FOLDER / f"{name}.py"))
    return scope[name], scope["inputs"]


def copies(arguments: Arguments) -> Arguments:
    return [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]


def outcome(function: Callable[..., Any], arguments: Arguments) -> Arrays:
    """The results of a call on copies of the arguments, and then those that it changed."""
    given = copies(arguments)
    return _outcome(function(*given), given, arguments)


def difference(actual: Arrays, expected: Arrays, latitude: float = 0) -> str | None:
    """How two outcomes differ, if they do."""
    got, want = ([f"{x.dtype}{list(x.shape)}" for x in each] for each in (actual, expected))
    if got != want:
        return f"the results and changed arguments are {got}, not {want}"
    for i, (a, b) in enumerate(zip(actual, expected)):
        if b.dtype.kind != "f":
            if (a != b).mean() > latitude:
                return f"{(a != b).sum()} elements of array {i} differ"
        elif not (error := (np.abs(a - b) / (np.abs(b) + np.abs(b).mean())).max()) <= _TOLERANCE:
            return f"array {i} is off by {error:.1e}"
    return None


def _outcome(results: Any, given: Arguments, originals: Arguments) -> Arrays:
    returned = [] if results is None else results if isinstance(results, tuple) else [results]
    changed = [now for now, before in zip(given, originals) if not np.array_equal(now, before)]
    return [np.asarray(x) for x in (*returned, *changed)]


@dataclass(frozen=True)
class _Form:
    """One way to run a program. It has not yet been called."""

    call: Callable[..., Any]
    convert: Callable[[Any], Any] = np.copy
    """From a NumPy array to one of the engine's own."""


def _numpy(name: str, jitted: Any, arguments: Arguments) -> list[_Form]:
    return [_Form(jitted.__wrapped__)]


def _jax(name: str, jitted: Any, arguments: Arguments) -> list[_Form]:
    import jax
    from peers import jax_programs

    def waiting(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *given: jax.block_until_ready(function(*given))

    static = [i for i, x in enumerate(arguments) if not isinstance(x, np.ndarray)]
    return [_Form(waiting(form), waiting(jax.device_put)) for form in jax_programs.forms(name, static)]


def _numba(name: str, jitted: Any, arguments: Arguments) -> list[_Form]:
    from peers import numba_programs

    return [_Form(form) for form in numba_programs.forms(name)]


def _cinn(name: str, jitted: Any, arguments: Arguments) -> list[_Form]:
    import_cinn()
    return [_Form(jitted)]


ENGINES = {"numpy": _numpy, "jax": _jax, "numba": _numba, "cinn": _cinn}


def _time(form: _Form, arguments: Arguments, expected: Arrays, latitude: float, seconds: float) -> Result:
    def timed(given: Arguments) -> tuple[float, Any]:
        start = time.perf_counter()
        results = form.call(*given)
        return time.perf_counter() - start, results

    def sample(duration: float, at_least: int) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + duration
        while time.perf_counter() < end or len(times) < at_least:
            for i in written:
                given[i] = form.convert(arguments[i])
            times.append(timed(given)[0])
        return times

    given = [form.convert(x) if isinstance(x, np.ndarray) else x for x in arguments]
    first_call, results = timed(given)
    if problem := difference(_outcome(results, given, arguments), expected, latitude):
        return Result(problem=f"wrong: {problem}")
    written = [i for i, x in enumerate(arguments) if not np.array_equal(x, given[i])]
    sample(seconds / 4, 1)
    return Result(statistics.median(sample(seconds, MIN_CALLS)), first_call=first_call)


def _measure_program(engine: str, name: str, seconds: float) -> Result:
    jitted, make_inputs = load(name)
    arguments, latitude = make_inputs(), 0 if engine == "cinn" else _PEERS_LATITUDE
    try:
        expected = outcome(jitted.__wrapped__, arguments)
        forms = ENGINES[engine](name, jitted, arguments)
        results = [_time(form, arguments, expected, latitude, seconds) for form in forms]
    except Exception as error:
        return Result(problem=f"{type(error).__name__}: {error}")
    return min(results, key=lambda result: result.seconds or float("inf"))


def _work(engine: str, names: Sequence[str], seconds: float, log: str) -> None:
    with open(log, "a") as file:
        for name in names:
            print(json.dumps(asdict(_measure_program(engine, name, seconds))), file=file, flush=True)


if __name__ == "__main__":
    _work(**json.loads(sys.argv[1]))
