import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from cinn_xdsl.base.dtypes import DType


@pytest.mark.parametrize("dtype", DType)
def test_a_dtype_agrees_with_numpy(dtype):
    assert dtype.bytes == dtype.numpy.itemsize
    assert DType.of(dtype.numpy) is DType.of(dtype.numpy.name) is dtype


def test_other_spellings():
    assert DType.of(">f4") is DType.f32
    assert DType.of(np.longlong) is DType.i64
    assert DType.of(ml_dtypes.bfloat16) is DType.bf16


def test_only_bfloat16_imports_ml_dtypes():
    program = """
import sys, numpy as np, cinn_xdsl as cinn
assert cinn.jit(lambda x: x.sum())(np.ones(4, np.float16)) == 4
assert "ml_dtypes" not in sys.modules
assert cinn.Spec((4,), "bfloat16").dtype.name == "bfloat16"
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
