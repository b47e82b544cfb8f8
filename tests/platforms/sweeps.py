"""What `scripts/check_platforms.py` runs on each processor, with as many programs as `--seeds` asks for."""

import importlib

import numpy as np
import pytest
from backends import test_c_elements
from backends.element_cases import operand_pairs
from execution.compare import assert_identical, small_integers
from platforms import awkward

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType

GENERATORS = "graphs", "networks", "updates", "writes", "loops", "formulas"


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_awkward_extents(target, sweep_seed):
    awkward.check(sweep_seed, target)


@pytest.mark.parametrize("generator", GENERATORS)
def test_random_programs(generator, sweep_seed):
    importlib.import_module(f"random_{generator}").check(sweep_seed, target="cpu" if sweep_seed % 4 else "c")


@pytest.mark.parametrize("dtype", [DType.f32, DType.f16, DType.f64, DType.i8, DType.u64], ids=str)
def test_every_operation_links_in_c_and_has_the_bits_of_llvm(dtype):
    results = list(test_c_elements.operations(dtype))
    module, operands = test_c_elements.module_of(dtype, 4, results), operand_pairs(dtype)
    found, expected = (cinn.compile(module, target=target)(*operands) for target in ("c", "cpu"))
    for (op, _), *pair in zip(results, found, expected, strict=True):
        with np.errstate(invalid="ignore"):
            assert_identical(*pair, op)


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_blocks_share_a_reduction(target):
    x = small_integers(300_001)
    program = cinn.jit(np.sum, target=target).compile(x)
    assert "update_semaphore" in program.ir("loop")
    assert {float(program(x)) for _ in range(200)} == {float(x.sum())}
