import pytest
from edge_cases import CASES
from execution.compare import (
    HOST,
    compile_for,
)
from execution.edge_checks import ALREADY_LONG, TILINGS, assert_right, tiled

import cinn_xdsl as cinn

SIZES = {"vectors": 2 * 4 * 64 + 1, "tasks": 4 * HOST.min_bytes_per_task + 1}


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_as_given(name, target):
    function, arrays = CASES[name]
    assert_right(name, cinn.jit(function, target=target)(*arrays), arrays)


@pytest.mark.parametrize(("name", "axis"), TILINGS)
@pytest.mark.parametrize("past", SIZES)
def test_tiled(name, axis, past):
    function, arrays = CASES[name]
    arrays = [tiled(array, axis, SIZES[past]) for array in arrays]
    assert_right(name, cinn.jit(function)(*arrays), arrays)


@pytest.mark.parametrize("machine", ["avx2", "sse"])
@pytest.mark.parametrize("name", CASES)
def test_on_narrower_machines(name, machine):
    function, arrays = CASES[name]
    if name not in ALREADY_LONG:
        arrays = [tiled(array, -1, SIZES["vectors"]) for array in arrays]
    assert_right(name, compile_for(machine, function, *arrays)(*arrays), arrays)
