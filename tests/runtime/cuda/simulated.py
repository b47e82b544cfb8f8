"""Runs kernels that the tests write by hand in a simulator of their own."""

from functools import cache

import numpy as np
import pytest

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.runtime.cuda.device import KernelCall, Pointer
from cinn_xdsl.runtime.cuda.simulator import SimulationError, Simulator

SEEDS = range(6)
every_seed = pytest.mark.parametrize("seed", SEEDS)

PRELUDE = """\
template <class T, int N> struct alignas(sizeof(T) * N) Packed { T at[N]; };
"""


@cache
def load(source):
    with (device := Simulator()).current():
        return device.load(source.replace("KERNEL", 'extern "C" __global__ void'))


def blank(size, dtype=np.float32):
    """An output that is not uploaded, so that nothing has written it."""
    return np.broadcast_to(np.zeros((), dtype), size)


def pair(extent):
    return extent if isinstance(extent, tuple) else (extent, 1)


def run(source, kernel, grid, threads, *integers, seed=0, **buffers):
    """The buffers after the launch. Those whose names start with x are read-only."""
    device = Simulator()
    device.seed = seed
    with device.current():
        pointers = []
        for name, array in buffers.items():
            address = device.allocate(array.nbytes)
            if array.flags.writeable:
                device.upload(address, array, 1)
            pointers.append(Pointer(address, name, DType.of(array.dtype), array.size, name[0] != "x"))
        device.launch(
            KernelCall(load(source), kernel, pair(grid), pair(threads), tuple(pointers), integers), 1
        )
        results = {name: np.empty(array.shape, array.dtype) for name, array in buffers.items()}
        for pointer in pointers:
            device.download(results[pointer.name], pointer.address, 1)
    return results


def failure(*arguments, **keywords):
    with pytest.raises(SimulationError) as caught:
        run(*arguments, **keywords)
    return caught.value


def line_with(source, text):
    (number,) = [number for number, line in enumerate(source.split("\n"), 1) if text in line]
    return number
