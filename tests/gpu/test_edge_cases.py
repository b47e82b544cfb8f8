import pytest
from edge_cases import CASES
from execution.edge_checks import TILINGS, assert_right, tiled
from gpus import TARGET, assert_no_spills, in_every_order

import cinn_xdsl as cinn

# In elements: more than a block takes at once, and enough to split a reduction across blocks.
SIZES = {"a block": 4 * 256 * 4 + 1, "many blocks": 2**17 + 1}


def check(name, arrays):
    program = cinn.jit(CASES[name][0], target=TARGET).compile(*arrays)
    assert_right(name, in_every_order(program, *arrays), arrays)
    assert_no_spills(program)


@pytest.mark.parametrize("name", CASES)
def test_as_given(name):
    check(name, CASES[name][1])


@pytest.mark.parametrize(("name", "axis"), TILINGS)
@pytest.mark.parametrize("past", SIZES)
def test_tiled(name, axis, past):
    check(name, [tiled(array, axis, SIZES[past]) for array in CASES[name][1]])
