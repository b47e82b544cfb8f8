"""Runs programs in the simulator, or with `CINN_TEST_TARGET=cuda` on a card."""

import os
from dataclasses import replace

import numpy as np

import cinn_xdsl as cinn
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.runtime.cuda import targets
from cinn_xdsl.runtime.cuda.nvrtc import compile_source

TARGET = os.environ.get("CINN_TEST_TARGET", "cuda-sim")
ARCHITECTURES = "sm_80", "sm_90"

# With limits this low, small arrays take the paths of huge ones: chunks, cascades, scratch and a second row
# of the grid.
CRAMPED = {
    "multiprocessors": 3,
    "max_grid_x": 7,
    "threads": 64,
    "max_row_threads": 96,
    "register_bytes": 32,
    "shared_bytes": 4352,
    "min_bytes_per_task": 256,
    "far_cache_bytes": 4096,
    "max_additions": 4,
}


def device():
    return targets.default_device(TARGET)


def gpu(**changes):
    return replace(targets.description(), **changes)


def compile_for(machine, function, *args, **options):
    module = cinn.jit(function).trace(*args)
    set_target(module, machine)
    return cinn.compile(module, target=TARGET, **options)


def in_every_order(program, *arrays, orders=3):
    """The results, which must have the same bits whichever block runs first. A card picks its own orders."""
    runs, chosen = [], device()
    before = getattr(chosen, "seed", None)
    try:
        for seed in range(orders):
            if before is not None:
                chosen.seed = seed
            runs.append(program(*arrays))
    finally:
        if before is not None:
            chosen.seed = before
    parts = [run if isinstance(run, tuple) else (run,) for run in runs]
    assert len({b"".join(np.asarray(result).tobytes() for result in run) for run in parts}) == 1
    return runs[0]


def assert_no_spills(program, architectures=ARCHITECTURES):
    """Gives what NVRTC made for the last architecture."""
    for arch in architectures:
        compiled = compile_source(program.source(), arch)
        assert compiled.cubin.startswith(b"\x7fELF")
        assert not any(kernel.spill_bytes for kernel in compiled.kernels.values()), (arch, compiled.kernels)
    return compiled
