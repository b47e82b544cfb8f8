"""Compiles, checks and times one workload on a GPU, in a process of its own, because a fault ruins a process.

It compiles as soon as it starts, and runs nothing until it reads a line. It answers in lines of JSON.
"""

from __future__ import annotations

import json
import math
import os
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import gpu_contractions
import numpy as np
import workloads
from measure import MIN_CALLS, difference, in_float64
from suites import Arrays

import cinn_xdsl as cinn
from cinn_xdsl.runtime.cuda import toolkit
from cinn_xdsl.runtime.cuda.copying import copy
from cinn_xdsl.runtime.cuda.device import LEGACY_STREAM, Device
from cinn_xdsl.runtime.cuda.targets import default_device

# Of a workload's inputs: several times any card's cache.
INPUT_BYTES = 256 << 20
# A shorter copy does not reach the card's full rate.
COPY_BYTES = 1 << 30
# For each engine. The warm-up takes as long again, and lets an idle card raise its clock.
SECONDS, MOST_CALLS = 0.15, 500
REHEARSAL_SCALE = 1 / 64

Call = Callable[[], Any]


class Workload:
    """`build` gives an engine's call, compiled but not yet run, or `None` if there is nothing to compare."""

    def __init__(self, name: str, target: str, rehearsal: bool) -> None:
        self.name, self.target, self.rehearsal = name, target, rehearsal
        if name in gpu_contractions.NAMES:
            self.function = getattr(gpu_contractions, name)
            self.inputs = gpu_contractions.inputs(name, rehearsal)
            self.expected = [self.function(*(x.astype(np.float64) for x in self.inputs))]
        else:
            self.function = getattr(workloads, name)
            scale = REHEARSAL_SCALE if rehearsal else math.ceil(INPUT_BYTES / _bytes(workloads.inputs(name)))
            self.inputs = workloads.inputs(name, scale)
            self.expected = in_float64(name, self.inputs)
        width = self.inputs[0].itemsize
        self.result_bytes = [x.size * (width if x.dtype.kind == "f" else x.itemsize) for x in self.expected]
        self.bytes_moved = _bytes(self.inputs) + sum(self.result_bytes)

    def build(self, engine: str) -> Call | None:
        if engine in ("torch", "torch.compile"):
            form = self._torch_form(engine)
            return (
                partial(form, *self._tensors)
                if engine == "torch"
                else _compiled_by_torch(form, self._tensors)
            )
        jitted = cinn.jit(self.function, target=self.target, grid_reduce=engine == "cinn")
        source = jitted.compile(*self._arrays).source()
        if engine == "cinn":
            self._source = source
        elif source == getattr(self, "_source", None):
            return None
        return partial(jitted, *self._arrays)

    def _torch_form(self, engine: str) -> Callable[..., Any]:
        from peers import torch_forms

        if self.name in gpu_contractions.NAMES:
            return gpu_contractions.torch_form(self.name)
        return (torch_forms.eager_form if engine == "torch" else torch_forms.compiler_form)(self.name)

    def problem_with(self, call: Call) -> str | None:
        # The first call may tune kernels, and only a later one depends on counters that reset themselves.
        call()
        # Our pool hands these out next, so that an element which is skipped is NaN and not an earlier answer.
        poison = [self._put(np.full(size, 0xFF, np.uint8)) for size in self.result_bytes]
        del poison
        results = call()
        parts = results if isinstance(results, tuple | list) else [results]
        on_host = [x.cpu() if hasattr(x, "cpu") else x for x in parts]
        return difference(self.name, self.inputs, on_host, self.expected)

    def _put(self, array: Any) -> cinn.DeviceArray:
        return cinn.DeviceArray.from_numpy(array, self.target)

    @cached_property
    def _arrays(self) -> list[cinn.DeviceArray]:
        return [self._put(x) for x in self.inputs]

    @cached_property
    def _tensors(self) -> list[Any]:
        import torch

        torch.set_grad_enabled(False)
        return [torch.from_numpy(x).to("cpu" if self.rehearsal else "cuda", copy=True) for x in self.inputs]


class Copy:
    """The driver's copy from device to device, in the shape of a workload."""

    def __init__(self, target: str, rehearsal: bool) -> None:
        self.target = target
        self.data = np.random.default_rng(0).integers(1, 2**63, (4096 if rehearsal else COPY_BYTES) // 8)
        self.bytes_moved = 2 * self.data.nbytes

    def build(self, engine: str) -> Call:
        hosts = self.data, np.zeros_like(self.data)
        return partial(self._copy, *(cinn.DeviceArray.from_numpy(x, self.target) for x in hosts))

    def problem_with(self, call: Call) -> str | None:
        return None if np.array_equal(call(), self.data) else "the copy differs"

    def _copy(self, source: cinn.DeviceArray, destination: cinn.DeviceArray) -> cinn.DeviceArray:
        if self.target == "cuda":
            places = destination._view.address, source._view.address
            (code,) = toolkit.bindings("driver").cuMemcpyDtoDAsync(*places, self.data.nbytes, LEGACY_STREAM)
            if code:
                raise RuntimeError(f"cuMemcpyDtoDAsync failed with {code.name}")
        else:
            copy(destination._view, source._view, LEGACY_STREAM)
        return destination


class _NotYetError(Exception):
    pass


def _compiled_by_torch(function: Callable[..., Any], tensors: Sequence[Any]) -> Call:
    """Inductor tunes its kernels when they first run, so that must wait until the card is idle."""
    import torch
    import torch._inductor

    may_run = False

    def backend(graph: Any, examples: list[Any]) -> Callable[..., Any]:
        compiled = torch._inductor.compile(graph, examples)

        def run(*arguments: Any) -> Any:
            if not may_run:
                raise _NotYetError
            return compiled(*arguments)

        return run

    call = partial(torch.compile(function, backend=backend, dynamic=False, fullgraph=True), *tensors)
    with suppress(_NotYetError):
        call()
    may_run = True
    return call


def median_seconds(device: Device, call: Call, seconds: float) -> float:
    """Calls are queued back to back, between events on the stream that is PyTorch's default and ours."""

    def sample(count: int) -> float:
        events = [device.record(LEGACY_STREAM, timed=True)]
        for _ in range(count):
            call()
            events.append(device.record(LEGACY_STREAM, timed=True))
        return statistics.median(map(device.seconds_between, events, events[1:]))

    count = min(max(round(seconds / sample(2)), MIN_CALLS), MOST_CALLS)
    sample(count)
    return sample(count)


def _bytes(arrays: Arrays) -> int:
    return sum(x.nbytes for x in arrays)


def work(name: str, engines: Sequence[str], target: str, rehearsal: bool) -> None:
    # The parent reads the standard output, and libraries print there too.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def say(**message: object) -> None:
        print(json.dumps(message), file=answers, flush=True)

    @contextmanager
    def attempt(engine: str) -> Iterator[None]:
        say(starting=engine)
        try:
            yield
        except Exception as error:
            print(f"{name}, {engine}:", traceback.format_exc(), file=sys.stderr)
            say(engine=engine, problem=f"{type(error).__name__}: {error}")

    device = default_device(target)
    subject = Copy(target, rehearsal) if name == "copy" else Workload(name, target, rehearsal)
    calls = {}
    for engine in engines:
        with attempt(engine):
            if call := subject.build(engine):
                calls[engine] = call
            else:
                say(engine=engine, same=True)
    say(done=True)
    if not sys.stdin.readline():
        return
    for engine, call in calls.items():
        with attempt(engine), device.current():
            if problem := subject.problem_with(call):
                say(engine=engine, problem=f"wrong: {problem}")
            else:
                seconds = median_seconds(device, call, 0 if rehearsal else SECONDS)
                say(engine=engine, seconds=seconds, bytes_moved=subject.bytes_moved)
    say(done=True)


if __name__ == "__main__":
    work(**json.loads(sys.argv[1]))
