import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import cinn_xdsl as cinn

LAYERS = 40


@contextmanager
def interrupted_after(cpu_seconds):
    """Counts CPU time, so that it does not matter how busy the machine is."""
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def deep(out, x, *weights):
    for weight in weights:
        x = x @ weight
    # For the slice alone, only two rows of each product would be computed.
    out[...] = x[:2, :2] * x.max()


def square(n="n"):
    return cinn.Spec((n, n), np.float32)


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_a_call_with_no_loop_stops_between_kernels_and_writes_nothing(target):
    out = np.zeros((2, 2), np.float32)
    program = cinn.jit(deep, target=target).compile(out, *[square()] * (LAYERS + 1))
    assert "loop.for" not in program.ir("loop").partition("func.func")[2]
    arguments = [np.eye(1400, dtype=np.float32)] * (LAYERS + 1)
    with interrupted_after(0.1):
        program(out, *arguments)
    assert not out.any()
    program(out, *[np.eye(3, dtype=np.float32)] * (LAYERS + 1))
    np.testing.assert_array_equal(out, np.eye(2))


def test_only_long_work_before_the_first_write_has_checkpoints():
    def checkpoints(function, n):
        return cinn.jit(function).compile(square(n), square(n)).source().count('call i32 @"cinn_interrupted"')

    def scans(x, y):
        return np.cumsum(np.cumsum(x, 0), 1) + y

    def writes_first(x, y):
        x += 1
        return scans(x, y)

    assert checkpoints(scans, 4) == checkpoints(writes_first, 1000) == 0 < checkpoints(scans, 1000)


INTERRUPTING_LLVM = """
import gc, inspect, itertools, sys
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import engine

work = engine.compilation("define i32 @f() { ret i32 1 }", Target.host(), 2)
expected = work()
for place in itertools.count():
    places = itertools.count()

    def interrupt(frame, event, argument):
        starts = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if (starts or event == "c_return") and next(places) == place:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        found = work()
        sys.setprofile(None)
        break
    except KeyboardInterrupt:
        gc.collect(0)
assert place > 100 and found == expected
"""


def test_llvm_is_left_sound_wherever_a_compile_stops():
    """Python looks for a signal when a function starts, and when one in C returns."""
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTING_LLVM], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
