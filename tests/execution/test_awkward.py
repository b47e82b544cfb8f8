"""The benchmarks' second suite, on its real inputs."""

import awkward
import pytest
from execution.compare import compile_for
from measure import difference, in_float64
from run import KERNEL_LIMITS


@pytest.mark.parametrize("name", awkward.NAMES)
def test_it_matches_float64(name):
    arrays = awkward.inputs(name)
    expected = in_float64(name, arrays)
    for machine in ("host", "avx2"):
        program = compile_for(machine, getattr(awkward, name), *arrays)
        assert difference(name, arrays, program(*arrays), expected) is None
        assert len(program.kernels) <= KERNEL_LIMITS.get(name, 1)
