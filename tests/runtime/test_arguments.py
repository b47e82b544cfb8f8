import re

import numpy as np
import pytest
from runtime.hosts import N, parameter

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.runtime.arguments import prepare
from cinn_xdsl.runtime.signature import Signature

SIGNATURE = Signature(
    (parameter("x", DType.f64, "n", 3), parameter("y", DType.f64, "n"), parameter("z", DType.f64, N * 2)),
    (),
    symbols=("n",),
)
X, Y, Z = np.arange(6.0).reshape(2, 3), np.zeros(2), np.zeros(4)


class Foreign:
    """An array of another library."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def prepare_one(value, dtype, *shape):
    return prepare(Signature((parameter("x", dtype, *shape),), ()), [value])[0][0]


def test_fitting_arrays_are_not_copied():
    arrays, symbols = prepare(SIGNATURE, [X, Foreign(Y), Z])
    assert arrays[0] is X and np.shares_memory(arrays[1], Y) and arrays[2] is Z
    assert symbols == {"n": 2}


@pytest.mark.parametrize("x", [np.asfortranarray(X), X.astype(">f8"), Foreign(X[::-1].copy()[::-1])])
def test_other_layouts_become_dense_and_native(x):
    array = prepare(SIGNATURE, [x, Y, Z])[0][0]
    assert array.flags.c_contiguous and array.dtype.isnative and array.tobytes() == X.tobytes()


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ([X], CinnTypeError, "expected 3 arguments (x, y, z), got 1"),
        ([X, [0.0, 0.0], Z], CinnTypeError, "argument `y` must be an array, got list"),
        ([X, 1.0, Z], CinnTypeError, "argument `y` must be an array, got float"),
        ([X, Y.astype("f4"), Z], CinnTypeError, "argument `y` must have dtype float64, got float32"),
        ([X, np.ma.array(Y), Z], CinnTypeError, "argument `y` is a masked array"),
        ([X, Foreign(Y.astype("O")), Z], CinnTypeError, "argument `y` cannot be read through DLPack"),
        ([Y, Y, Z], CinnValueError, "`x` must have rank 2 and shape (n, 3), got rank 1 and shape (2,)"),
        ([X[:, :2], Y, Z], CinnValueError, "`x` must have shape (n, 3), got (2, 2): axis 1 must be 3"),
        ([X, Z, Z], CinnValueError, "`n` is 2 in axis 0 of argument `x`, but 4 in axis 0 of argument `y`"),
        ([X, Y, Y], CinnValueError, "`z` must have shape (n * 2,), got (2,): axis 0 must be n * 2 = 4"),
    ],
)
def test_errors_name_the_argument_and_the_cause(inputs, error, message):
    with pytest.raises(error, match=re.escape(message)):
        prepare(SIGNATURE, inputs)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1.5, DType.f32), (1.5, DType.bf16), (3, DType.f16), (255, DType.u8), (True, DType.bool)],
)
def test_a_python_number_takes_the_dtype_of_a_rank_0_input(value, dtype):
    array = prepare_one(value, dtype)
    assert (array.shape, array.dtype, array.item()) == ((), dtype.numpy, value)


@pytest.mark.parametrize(
    ("value", "dtype", "error", "message"),
    [
        (1.5, DType.i32, CinnTypeError, "must be int32, got the float 1.5"),
        (2, DType.bool, CinnTypeError, "must be bool, got the int 2"),
        (256, DType.u8, CinnValueError, "must fit in uint8, got 256"),
        (-1, DType.u64, CinnValueError, "must fit in uint64, got -1"),
        (np.float64(1), DType.f32, CinnTypeError, "must have dtype float32, got float64"),
    ],
)
def test_a_number_is_never_cast_silently(value, dtype, error, message):
    with pytest.raises(error, match=message):
        prepare_one(value, dtype)


def test_torch_tensors_come_through_dlpack():
    torch = pytest.importorskip("torch")
    for dtype, torch_dtype in [(DType.f32, torch.float32), (DType.bf16, torch.bfloat16)]:
        array = prepare_one(torch.arange(6, dtype=torch_dtype)[::2], dtype, 3)
        assert array.dtype == dtype.numpy and array.tolist() == [0, 2, 4]
