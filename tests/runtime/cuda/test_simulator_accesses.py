"""Accesses and meetings that are wrong whatever the other threads do."""

import re

import numpy as np
import pytest
from runtime.cuda.simulated import PRELUDE, blank, every_seed, failure, line_with, run

from cinn_xdsl.runtime.cuda.simulator import toolchain

SOURCE = (
    PRELUDE
    + """
template <int N> __device__ __forceinline__ Packed<float, N> load(const float* p) {
  return *reinterpret_cast<const Packed<float, N>*>(p);
}
__device__ const unsigned long long table[] = {3, 5, 7};
__device__ __noinline__ unsigned long long look_up(const unsigned long long* p, int i) { return p[i]; }
__device__ Packed<float, 4> ones() { return {1, 1, 1, 1}; }
__device__ float first(Packed<float, 4> v) { return v.at[0]; }

KERNEL copy(const float* __restrict__ x, float* y, long long from, long long to) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i + to] = x[i + from];
}
KERNEL overwrite(float* x) { x[threadIdx.x] = 1; }
KERNEL by_four(const float* x, float* y, long long from) {
  *y = load<4>(x + from).at[0];
}
KERNEL by_two(const float* x, float* y, long long from) { *y = load<2>(x + from).at[1]; }
KERNEL store_four(float* y, long long to) { *reinterpret_cast<Packed<float, 4>*>(y + to) = {1, 2, 3, 4}; }
KERNEL store_call(float* y, long long to) { *reinterpret_cast<Packed<float, 4>*>(y + to) = ones(); }
KERNEL load_call(const float* x, float* y, long long from) {
  *y = first(*reinterpret_cast<const Packed<float, 4>*>(x + from));
}
KERNEL wild(float* y, long long address) { *y = *reinterpret_cast<float*>(address); }

KERNEL shared_index(float* y, long long i) {
  __shared__ float row[8];
  row[threadIdx.x] = 1;
  __syncthreads();
  y[threadIdx.x] = row[i];
}
KERNEL shared_vector(float* y, long long from) {
  __shared__ __align__(16) float before[8];
  __shared__ __align__(16) float tile[8];
  __shared__ __align__(16) float after[8];
  before[threadIdx.x] = tile[threadIdx.x] = after[threadIdx.x] = 1;
  __syncthreads();
  y[threadIdx.x] = load<4>(tile + from).at[0];
}
KERNEL shared_left_over(int* y) {
  __shared__ int flag;
  if (blockIdx.x != 4) flag = 1;
  y[blockIdx.x] = flag;
}
KERNEL local_index(float* y, long long i) {
  float e[32];
  for (int k = 0; k < 32; ++k) e[k] = k;
  *y = e[i];
}
KERNEL member_index(float* y, long long i) { Packed<float, 4> v{}; *y = v.at[i]; }
KERNEL local_vector(float* y, long long from) {
  __align__(16) float kept[8];
  for (int k = 0; k < 8; ++k) kept[k] = k;
  *y = load<4>(&kept[from]).at[3];
}
KERNEL local_unset(float* y) { float sum; for (int k = 0; k < 4; ++k) sum += k; *y = sum; }
KERNEL constant(unsigned long long* y, long long i) { *y = table[i] * look_up(table, i); }
KERNEL divide(int* y, long long by) {
  *y = 7 / int(by);
}
KERNEL deep(char* y, long long i) { char big[4 << 20]; big[i] = 1; *y = big[2 * i]; }

KERNEL early_shuffle(int* y, long long live, long long mask) {
  if (threadIdx.x >= live) return;
  y[threadIdx.x] = __shfl_xor_sync(mask, threadIdx.x, 1);
}
KERNEL split_shuffle(int* y) {
  if (threadIdx.x % 2) y[threadIdx.x] = __shfl_sync(~0u, 1, 0);
  else y[threadIdx.x] = __shfl_sync(~0u, 2, 1);
}
KERNEL deadlock(int* y) {
  if (threadIdx.x != 40) y[threadIdx.x] = __shfl_down_sync(~0u, 1, 1);
  __syncthreads();  // The one that thread 40 reaches.
}
KERNEL early_barrier(long long live) {
  if (threadIdx.y * blockDim.x + threadIdx.x >= live) return;
  __syncthreads();
}
KERNEL split_barrier() {
  if (threadIdx.x < 32) __syncthreads();
  else __syncthreads();
}
"""
)

X = np.arange(64, dtype=np.float32)


@every_seed
def test_out_of_bounds(seed):
    assert np.array_equal(run(SOURCE, "copy", 2, 32, 0, 0, seed=seed, x=X, y=blank(64))["y"], X)
    for shifts, message in [
        ((1, 0), "block 1, thread 31: out of bounds: reads x[64], but x has 64 elements"),
        ((0, -1), "block 0, thread 0: out of bounds: writes y[-1], but y has 64 elements"),
    ]:
        error = failure(SOURCE, "copy", 2, 32, *shifts, seed=seed, x=X, y=blank(64))
        assert error.message == f"kernel `copy`, {message} (seed {seed})"
        assert error.place.line == line_with(SOURCE, "y[i + to]")


@pytest.mark.parametrize("index", [2**31 - 1, -(2**31), 2**32 - 1])
def test_any_32_bit_index_is_blamed_on_its_own_buffer(index):
    assert f"reads x[{index}]" in failure(SOURCE, "copy", 1, 1, index, 0, x=X, y=blank(64)).message


def test_vector_that_straddles_the_end():
    assert "reads x[4:8], but x has 6" in failure(SOURCE, "by_four", 1, 1, 4, x=X[:6], y=blank(1)).message
    assert "writes y[4:8], but y has 6" in failure(SOURCE, "store_four", 1, 1, 4, y=blank(6)).message


def test_vectors_that_calls_pass_and_return_are_checked():
    assert run(SOURCE, "store_call", 1, 1, 0, y=blank(4))["y"].tolist() == [1] * 4
    assert "out of bounds: writes y[4" in failure(SOURCE, "store_call", 1, 1, 4, y=blank(4)).message
    assert "out of bounds: reads x[64" in failure(SOURCE, "load_call", 1, 1, 64, x=X, y=blank(1)).message


@pytest.mark.parametrize("address", [0, 8, 2**40, -4, X.ctypes.data], ids=range(5))
def test_wild_pointer(address):
    error = failure(SOURCE, "wild", 1, 1, address, y=blank(1))
    assert f"reads 4 bytes at {address % 2**64:#x}, which is in no buffer" in error.message


def test_write_to_an_input():
    assert "thread 0: writes x[0], which is read-only" in failure(SOURCE, "overwrite", 1, 4, x=X).message


@every_seed
@pytest.mark.parametrize(
    ("kernel", "lanes", "start"), [("by_four", 4, 2), ("by_four", 4, 5), ("by_two", 2, 3)]
)
def test_misaligned_vector_load(kernel, lanes, start, seed):
    run(SOURCE, kernel, 1, 1, lanes, seed=seed, x=X, y=blank(1))
    error = failure(SOURCE, kernel, 1, 1, start, seed=seed, x=X, y=blank(1))
    assert f"block 0, thread 0: misaligned: accesses x[{start}:{start + lanes}] at" in error.message
    assert f"not a multiple of {4 * lanes}" in error.message
    assert error.place.line == line_with(SOURCE, f"load<{lanes}>(x + from)")


def test_misaligned_store_and_shared_load():
    assert "misaligned: accesses y[1:5]" in failure(SOURCE, "store_four", 1, 1, 1, y=blank(8)).message
    assert "misaligned: accesses shared tile[2:6]" in failure(SOURCE, "shared_vector", 1, 8, 2, y=X).message


@pytest.mark.parametrize(
    ("kernel", "threads", "good", "bad", "message"),
    [
        ("shared_index", 8, 7, 8, "indexes row[8], but row is a float [8]"),
        ("shared_vector", 8, 4, 8, "reads shared tile[8:12], but shared tile has 8 elements"),
        ("shared_vector", 8, 0, -4, "reads shared tile[-4:0]"),
        ("local_index", 1, 31, 32, "indexes e[32], but e is a float [32]"),
        ("local_index", 1, 0, -1, "indexes e[-1]"),
        ("member_index", 1, 3, 4, "indexes v.at[4]"),
        ("local_vector", 1, 4, 12, "indexes kept[12]"),
        ("constant", 1, 2, 3, "indexes table[3]"),
    ],
)
def test_arrays_have_bounds(kernel, threads, good, bad, message):
    run(SOURCE, kernel, 1, threads, good, y=X)
    error = failure(SOURCE, kernel, 1, threads, bad, y=X)
    assert "out of bounds" in error.message and message in error.message


@every_seed
def test_read_of_what_was_never_written(seed):
    error = failure(SOURCE, "copy", 1, 1, 9, 0, seed=seed, x=blank(64), y=blank(1))
    assert "thread 0: reads x[9], which was never written" in error.message
    error = failure(SOURCE, "shared_left_over", 9, 1, seed=seed, y=blank(9, np.int32))
    assert "block 4, thread 0: reads shared flag, which was never written" in error.message


def test_constants_just_below_the_shared_variables():
    # A table that is not `const` lies at the end of the data, and at this size it fills most of a slot.
    source = """
    __device__ int table[12000] = {1};
    KERNEL total(int* y) {
      __shared__ int sum;
      sum = 0;
      for (int i = 0; i < 12000; ++i) sum += table[i];
      *y = sum;
    }"""
    assert run(source, "total", 1, 1, y=blank(1, np.int32))["y"] == 1


def test_what_nothing_wrote_is_poison():
    assert np.isnan(run(SOURCE, "copy", 1, 1, 0, 0, x=X, y=blank(8))["y"][1:]).all()
    if toolchain.compiler().major >= 12:
        assert run(SOURCE, "local_unset", 1, 1, y=blank(1))["y"] < -1e38


def test_traps_spare_the_process():
    error = failure(SOURCE, "divide", 1, 1, 0, y=blank(1, np.int32))
    assert "divides an integer by zero" in error.message and error.place.line == line_with(SOURCE, "7 / int")
    for _ in range(2):
        assert "too much local memory" in failure(SOURCE, "deep", 1, 1, 0, y=blank(1, np.int8)).hint
    assert run(SOURCE, "divide", 1, 1, 2, y=blank(1, np.int32))["y"] == 3


@every_seed
def test_shuffle_after_an_early_return(seed):
    y = blank(32, np.int32)
    good = run(SOURCE, "early_shuffle", 1, 32, 20, 2**20 - 1, seed=seed, y=y)["y"]
    assert np.array_equal(good[:20], np.arange(20) ^ 1)
    error = failure(SOURCE, "early_shuffle", 1, 32, 20, -1, seed=seed, y=y)
    assert (
        "`early_shuffle`, block 0, thread 0: waits at a shuffle, but thread 20 has returned" in error.message
    )
    assert error.place.line == line_with(SOURCE, "__shfl_xor_sync(mask")


@every_seed
def test_other_shuffles_that_cannot_meet(seed):
    def message(*arguments):
        return failure(SOURCE, *arguments, seed=seed, y=blank(64, np.int32)).message

    assert "but thread 40 does not exist" in message("early_shuffle", 1, 40, 40, -1)
    assert "thread 2: shuffles with a mask that leaves out" in message("early_shuffle", 1, 3, 3, 3)
    assert "but thread 1 waits at another shuffle on line" in message("split_shuffle", 1, 32)
    barrier = line_with(SOURCE, "thread 40 reaches")
    assert f"but thread 40 waits at the barrier on line {barrier}" in message("deadlock", 1, 64)


@every_seed
def test_barrier_that_some_threads_miss(seed):
    for live in (0, 64):
        run(SOURCE, "early_barrier", 2, (16, 4), live, seed=seed)
    error = failure(SOURCE, "early_barrier", 2, (16, 4), 50, seed=seed)
    assert "thread (0, 0): waits at a barrier, but thread (2, 3) has returned" in error.message
    error = failure(SOURCE, "split_barrier", 1, 64, seed=seed)
    assert re.search(r"waits at a barrier, but thread 32 waits at another on line \d+", error.message)
