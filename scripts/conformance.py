"""Runs ONNX's own node tests, from the installed `onnx` package, through `cinn_xdsl.onnx_backend`.

    python scripts/conformance.py                          # all of them, on every core
    python scripts/conformance.py 'slice|pad' --target reference --jobs 1

It exits with 1 on a wrong answer or a crash, or if a whole run passes too few.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.backend.test.case.test_case import TestCase

from cinn_xdsl import onnx_backend
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.frontends.importer import Unsupported

REQUIRED_PASSES = 1550
VERDICTS = "passed", "refused", "wrong", "crashed"

_OUR_TYPES = {onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy) for dtype in DType}
_RANDOM = re.compile("bernoulli|multinomial|random(normal|uniform)|training_dropout")


class Outcome(NamedTuple):
    verdict: str
    detail: str = ""


def node_cases() -> list[TestCase]:
    from onnx.backend.test.case.node import collect_testcases

    # They divide by zero and overflow on purpose.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return sorted(collect_testcases(), key=lambda case: case.name)


def is_eligible(case: TestCase) -> bool:
    """Whether it has only plain tensors of our dtypes, and no randomness."""
    values = [*case.model.graph.input, *case.model.graph.output]
    plain = all(value.type.tensor_type.elem_type in _OUR_TYPES for value in values)
    return plain and not _RANDOM.search(case.name)


def _array(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def difference(found: Sequence[Any], expected: Sequence[Any], rtol: float, atol: float) -> str | None:
    """What is wrong with the outputs, if anything."""
    if len(found) != len(expected):
        return f"{len(found)} outputs, not {len(expected)}"
    for position, (got, want) in enumerate(zip(map(np.asarray, found), map(np.asarray, expected))):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"output {position} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        if (dtype := DType.of(want.dtype)).kind == "f":
            # ONNX's own runner allows bfloat16 two steps.
            relative = max(rtol, 2**-6) if dtype is DType.bf16 else rtol
            with np.errstate(all="ignore"):
                same = np.isclose(got.astype(float), want.astype(float), relative, atol, equal_nan=True)
        else:
            same = got == want
        if not same.all():
            index = tuple(map(int, np.argwhere(~same)[0]))
            return (
                f"output {position} has {got[index]} at {index}, not {want[index]} ({(~same).sum()} differ)"
            )
    return None


def run_case(case: TestCase, target: str) -> Outcome:
    try:
        prepared = onnx_backend.prepare(case.model, target=target)
        for inputs, outputs in case.data_sets:
            found = prepared.run([_array(value) for value in inputs])
            if detail := difference(found, [_array(value) for value in outputs], case.rtol, case.atol):
                return Outcome("wrong", detail)
    except Unsupported as error:
        return Outcome("refused", error.message)
    except Exception as error:
        # The cases are valid, so an error that blames the model is a crash too.
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Outcome("crashed", f"{type(error).__name__}: {error} ({place.filename}:{place.lineno})")
    return Outcome("passed")


def run_cases(cases: Sequence[TestCase], target: str, jobs: int) -> Iterator[Outcome]:
    """Each job has a process of its own, so one that dies fails just the case that it was running."""

    def start() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, get_context("spawn"))

    def run(case: TestCase) -> Outcome:
        worker = idle.get()
        try:
            return worker.submit(run_case, case, target).result()
        except BrokenProcessPool:
            worker = start()
            return Outcome("crashed", "its process died")
        finally:
            idle.put(worker)

    idle: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()
    for _ in range(jobs):
        idle.put(start())
    with ThreadPoolExecutor(jobs) as threads:
        yield from threads.map(run, cases)
    for _ in range(jobs):
        idle.get().shutdown()


def _reasons(refusal: str) -> list[str]:
    """The ops that a refusal lists and its reasons, without the names of the case's nodes and values."""
    lines = refusal.splitlines()
    return [re.sub(r" \(\d+ nodes?, at .*?\)| `.*?`", "", line).strip() for line in lines[1:] or lines]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression to find in the names")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="print every case as it ends")
    options = parser.parse_args(arguments)
    cases = [case for case in node_cases() if re.search(options.filter, case.name)]
    if not cases or options.jobs < 1:
        parser.error("--jobs must be at least 1" if cases else f"no case matches {options.filter!r}")

    counts: dict[str, Counter[str]] = {"eligible": Counter(), "others": Counter()}
    refused: dict[str, list[str]] = defaultdict(list)
    for case, (verdict, detail) in zip(cases, run_cases(cases, options.target, options.jobs), strict=True):
        counts["eligible" if is_eligible(case) else "others"][verdict] += 1
        if options.verbose or verdict in ("wrong", "crashed"):
            print(f"{verdict} {case.name}{detail and ': '}{detail}", flush=True)
        if verdict == "refused" and is_eligible(case):
            for reason in _reasons(detail):
                refused[reason].append(case.name)

    for reason, names in sorted(refused.items()):
        print(f"refused {len(names)}, such as {names[0]}: {reason}")
    print(f"\nonnx {onnx.__version__}, target {options.target}")
    print(f"{'':8}", *(f"{title:>8}" for title in ("cases", *VERDICTS)))
    for group, count in counts.items():
        print(f"{group:8}", *(f"{number:8}" for number in (count.total(), *map(count.__getitem__, VERDICTS))))
    too_few = not options.filter and counts["eligible"]["passed"] < REQUIRED_PASSES
    if too_few:
        print(f"at least {REQUIRED_PASSES} eligible cases must pass")
    return int(too_few or any(count["wrong"] or count["crashed"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
