"""CUDA's built-in functions, and its arithmetic, give a GPU's answers."""

from fractions import Fraction

import numpy as np
import pytest
from runtime.cuda.simulated import blank, every_seed, run

from cinn_xdsl.base.dtypes import DType

SHUFFLED = {
    "int": "i4",
    "unsigned": "u4",
    "long long": "i8",
    "unsigned long long": "u8",
    "float": "f4",
    "double": "f8",
}

SOURCE = """
#include <cuda_fp16.h>
#include <cuda_bf16.h>

template <class T> __device__ void shuffles(const T* x, T* y, int by, int width) {
  int t = threadIdx.y * blockDim.x + threadIdx.x;
  y[t] = __shfl_sync(~0u, x[t], by, width);
  y[64 + t] = __shfl_down_sync(~0u, x[t], by, width);
  y[128 + t] = __shfl_up_sync(~0u, x[t], by, width);
  y[192 + t] = __shfl_xor_sync(~0u, x[t], by, width);
}

KERNEL partial_warp(float* y) { y[threadIdx.x] = __shfl_down_sync(0x1f, float(threadIdx.x), 2); }
KERNEL half_warps(int* y) {
  y[threadIdx.x] = __shfl_sync(threadIdx.x < 16 ? 0xffffu : 0xffff0000u, threadIdx.x, 3, 16);
}

KERNEL votes(int* y) {
  int* mine = y + 3 * (blockIdx.x * blockDim.x + threadIdx.x);
  mine[0] = __syncthreads_or(threadIdx.x == 700 && blockIdx.x == 1);
  mine[1] = __syncthreads_and(threadIdx.x != 700 || blockIdx.x == 1);
  mine[2] = __syncthreads_count(threadIdx.x % 4);
}

KERNEL places(int* y) {
  int block = blockIdx.y * gridDim.x + blockIdx.x, t = threadIdx.y * blockDim.x + threadIdx.x;
  int digits = ((blockIdx.y * 10 + blockIdx.x) * 10 + threadIdx.y) * 10 + threadIdx.x;
  y[block * blockDim.x * blockDim.y + t] = digits;
}

KERNEL atomics(unsigned* y) {
  atomicAdd(y, 2u), atomicInc(y + 1, 6u), atomicMax(y + 2, threadIdx.x), atomicMin(y + 3, threadIdx.x + 4);
}

KERNEL integers(const unsigned long long* x, unsigned long long* y) {
  y[0] = __umul64hi(x[0], x[1]), y[1] = __popcll(x[0]), y[2] = __popc(x[0]);
  y[3] = min(x[0], x[1]), y[4] = max((long long)x[0], (long long)x[1]), y[5] = min(int(x[0]), 1u);
}

KERNEL arithmetic(const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float a = x[3 * i], b = x[3 * i + 1], c = x[3 * i + 2], *mine = y + 8 * i;
  mine[0] = a * b + c, mine[1] = a / b, mine[2] = sqrtf(fabsf(a)), mine[3] = floorf(a);
  mine[4] = ceilf(a), mine[5] = truncf(a), mine[6] = rintf(a), mine[7] = fmaf(a, b, c);
}

#define EACH for (long long i = 0; i < n; ++i)
KERNEL widen_f16(const __half* x, float* y, long long n) { EACH y[i] = __half2float(x[i]); }
KERNEL round_f16(const float* x, __half* y, long long n) { EACH y[i] = __float2half_rn(x[i]); }
KERNEL widen_bf16(const __nv_bfloat16* x, float* y, long long n) { EACH y[i] = __bfloat162float(x[i]); }
KERNEL round_bf16(const float* x, __nv_bfloat16* y, long long n) { EACH y[i] = __float2bfloat16_rn(x[i]); }
""" + "".join(
    f"KERNEL shuffles_{code}(const {name}* x, {name}* y, long long by, long long width) "
    "{ shuffles(x, y, by, width); }\n"
    for name, code in SHUFFLED.items()
)


def assert_same_floats(actual, expected):
    nan = expected != expected
    assert np.array_equal(actual != actual, nan) and actual[~nan].tobytes() == expected[~nan].tobytes()


@pytest.mark.parametrize("code", SHUFFLED.values())
@pytest.mark.parametrize(("by", "width"), [(1, 32), (16, 32), (3, 8), (8, 8), (11, 4)])
def test_shuffles(code, by, width):
    x = np.random.default_rng(0).integers(0, 127, 64 * int(code[1]), np.uint8).view(code)
    y = run(SOURCE, f"shuffles_{code}", 1, (8, 8), by, width, seed=by, x=x, y=blank((4, 64), code))["y"]
    t = np.arange(64)
    first = t - t % width
    sources = [
        first + by % width,
        np.where(t + by < first + width, t + by, t),
        np.where(t - by >= first, t - by, t),
        # It may read from an earlier group, but not from a later one.
        np.where(t ^ by < first + width, t ^ by, t),
    ]
    assert np.array_equal(y, x[np.array(sources)])


@every_seed
def test_partial_masks(seed):
    y = run(SOURCE, "partial_warp", 1, 5, seed=seed, y=blank(5))["y"]
    assert_same_floats(y, np.float32([2, 3, 4, np.nan, np.nan]))
    assert (
        run(SOURCE, "half_warps", 1, 32, seed=seed, y=blank(32, "i4"))["y"].tolist() == [3] * 16 + [19] * 16
    )


@every_seed
def test_votes_in_the_largest_block(seed):
    y = run(SOURCE, "votes", 4, 1024, seed=seed, y=blank((4, 1024, 3), "i4"))["y"]
    assert (y == np.array([[0, 0, 768], [1, 1, 768], [0, 0, 768], [0, 0, 768]])[:, None]).all()


@every_seed
def test_two_dimensions(seed):
    y = run(SOURCE, "places", (3, 2), (7, 5), seed=seed, y=blank((2, 3, 5, 7), "i4"))["y"]
    assert np.array_equal(y, np.tensordot([1000, 100, 10, 1], np.indices(y.shape), 1))


def test_atomics():
    assert run(SOURCE, "atomics", 2, 40, y=np.uint32([1, 0, 5, 9]))["y"].tolist() == [161, 80 % 7, 39, 4]


def test_integers():
    a, b = 2**64 - 3, 2**62 + 9
    y = run(SOURCE, "integers", 1, 1, x=np.uint64([a, b]), y=blank(6, "u8"))["y"]
    assert y.tolist() == [a * b >> 64, 63, 31, b, b, 1]


def test_arithmetic_is_ieee_and_never_contracted():
    x = np.random.default_rng(0).normal(size=(256, 3)).astype(np.float32) * np.float32(4)
    x[:64] *= np.float32([1e-20, 1e-20, 1e-40])
    x[64:128, 2] = -x[64:128, 0] * x[64:128, 1]
    x[128:136, 0] = np.arange(8) - 3.5
    y = run(SOURCE, "arithmetic", 4, 64, x=x, y=blank((256, 8)))["y"]
    a, b, c = x.T
    expected = [a * b + c, a / b, np.sqrt(abs(a)), np.floor(a), np.ceil(a), np.trunc(a), np.rint(a)]
    assert_same_floats(y[:, :7], np.stack(expected, axis=1))
    # These are the products' rounding errors, which are floats exactly.
    errors = [Fraction(p) * Fraction(q) + Fraction(r) for p, q, r in x[64:128].tolist()]
    assert y[64:128, 7].tolist() == errors and any(errors)


@pytest.mark.parametrize("dtype", [DType.f16, DType.bf16], ids=str)
def test_sixteen_bit_conversions(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
    wide = run(SOURCE, f"widen_{dtype}", 1, 1, every.size, x=every, y=blank(every.size))["y"]
    with np.errstate(all="ignore"):
        assert_same_floats(wide, every.astype(np.float32))
        ties = ((wide[:-1].astype(np.float64) + wide[1:]) / 2).astype(np.float32)
        anything = np.random.default_rng(0).integers(0, 2**32, 2**18, np.uint32).view(np.float32)
        edges = np.float32([65519.996, 65520, 3.3961773e38, 3.3961775e38, 1e-45])
        x = np.concatenate(
            [wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), anything, edges]
        )
        y = run(SOURCE, f"round_{dtype}", 1, 1, x.size, x=x, y=blank(x.size, dtype.numpy))["y"]
        assert_same_floats(y, x.astype(dtype.numpy))
