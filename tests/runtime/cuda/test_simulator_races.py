"""Each planted race is caught in every order, and its correct twin raises no alarm."""

import re

import numpy as np
import pytest
from runtime.cuda.simulated import PRELUDE, blank, every_seed, failure, line_with, run

SOURCE = (
    PRELUDE
    + """
KERNEL reverse(const float* x, float* y, long long first_barrier, long long second_barrier) {
  __shared__ __align__(16) float tile[64];
  int t = threadIdx.x, start = blockIdx.x * 128;
  for (int round = 0; round < 2; ++round, start += 64) {
    tile[t] = x[start + t];
    if (first_barrier) __syncthreads();
    y[start + t] = tile[63 - t];
    if (second_barrier) __syncthreads();
  }
}

enum { RIGHT, NO_FENCE_BEFORE, NO_FENCE_AFTER, NO_SEMAPHORE, STORE_AFTER_FENCE, NO_BARRIER, ONE_FENCES_BEFORE,
       ONE_FENCES_AFTER, WRONG_COUNT };

__device__ __forceinline__ bool arrive(unsigned* counter, unsigned arrivals, int bug = RIGHT) {
  if (bug != NO_BARRIER) __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) last = atomicInc(counter, arrivals - 1) == arrivals - 1 - (bug == WRONG_COUNT);
  return __syncthreads_or(last);
}

KERNEL total(const float* x, float* partial, unsigned* counter, float* y, long long bug) {
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  if (bug != STORE_AFTER_FENCE) partial[i] = x[i];
  if (bug != NO_FENCE_BEFORE && (bug != ONE_FENCES_BEFORE || t == 0)) __threadfence();
  if (bug == STORE_AFTER_FENCE) partial[i] = x[i] + 0.0f;
  if (!(bug == NO_SEMAPHORE ? __syncthreads_or(blockIdx.x == 2) : arrive(counter, gridDim.x, bug))) return;
  if (bug != NO_FENCE_AFTER && (bug != ONE_FENCES_AFTER || t == 0)) __threadfence();
  float sum = 0;
  for (int b = 0; b < gridDim.x; ++b) sum += partial[b * blockDim.x + (t ^ 1)];
  y[t ^ 1] = sum;
}

// One thread fences for the whole block, between its barriers, and resets the counter with a plain store.
KERNEL total_by_one(const float* x, float* partial, unsigned* counter, float* y) {
  __shared__ bool is_last;
  int t = threadIdx.x;
  partial[blockIdx.x * blockDim.x + t] = x[blockIdx.x * blockDim.x + t];
  __syncthreads();
  if (t == 0) {
    __threadfence();
    is_last = atomicAdd(counter, 1u) == gridDim.x - 1;
    __threadfence();
    if (is_last) *counter = 0;
  }
  __syncthreads();
  if (!is_last) return;
  float sum = 0;
  for (int b = 0; b < gridDim.x; ++b) sum += partial[b * blockDim.x + t];
  y[t] = sum;
}

// The last of each row of blocks goes on to a second semaphore, and the last there reads every row.
KERNEL two_levels(int* partial, unsigned* counters, int* y, long long second_level) {
  if (threadIdx.x == 1) partial[blockIdx.y * gridDim.x + blockIdx.x] = 1;
  __threadfence();
  if (!arrive(counters + 1 + blockIdx.y, gridDim.x)) return;
  __threadfence();
  if (!(second_level ? arrive(counters, gridDim.y) : blockIdx.y == 0)) return;
  __threadfence();
  if (threadIdx.x == 2) {
    int count = 0;
    for (int b = 0; b < gridDim.x * gridDim.y; ++b) count += partial[b];
    *y = count;
  }
}

KERNEL guarded_read(const int* x, int* y, long long n) {
  __shared__ int owned;
  if (threadIdx.x == 0) owned = 5;
  int sum = 0;
  for (int i = 0; i < n; ++i) if (x[i] == threadIdx.x) sum += owned;
  y[threadIdx.x] = sum;
}

KERNEL same_place(int* y) { if (threadIdx.x == 3) y[5] = 1; }

KERNEL read_then_write(int* y, int* z) {
  z[blockIdx.x * blockDim.x + threadIdx.x] = y[0];
  __syncthreads();
  if (blockIdx.x == 1 && threadIdx.x == 0) y[0] = 1;
}

KERNEL through_global(int* y, int* z, long long barrier) {
  y[threadIdx.x] = threadIdx.x;
  if (barrier) __syncthreads(); else __shfl_sync(~0u, 0, 0);
  z[threadIdx.x] = y[threadIdx.x ^ 1];
}

KERNEL widths(unsigned char* y, long long overlap) {
  if (threadIdx.x == 0) *reinterpret_cast<Packed<unsigned char, 16>*>(y) = {};
  else y[16 + threadIdx.x - 1 - overlap] = 1;
}

KERNEL count(unsigned* y, long long plainly) {
  if (plainly && blockIdx.x == 1 && threadIdx.x == 0) *y = 0; else atomicAdd(y, 1u);
}

KERNEL arrivals(unsigned* counter, unsigned* y) {
  y[atomicAdd(counter, 1u)] = blockIdx.x * blockDim.x + threadIdx.x;
}

KERNEL who_is_last(unsigned* counter, unsigned* y) {
  if (arrive(counter, gridDim.x) && threadIdx.x == 0) *y = blockIdx.x;
}

KERNEL two_turns(unsigned* counter, unsigned* y) {
  for (int turn = 0; turn < 2; ++turn) y[atomicAdd(counter, 1u)] = blockIdx.x;
}
"""
)

BUGS = re.findall(r"\w+", re.search(r"enum \{(.*?)\}", SOURCE, re.DOTALL)[1])
X = np.arange(7 * 64, dtype=np.float32).reshape(7, 64)


def zeros(size, dtype=np.uint32):
    return np.zeros(size, dtype)


def reduction_buffers():
    return {"x": X, "partial": blank(X.size), "counter": zeros(1), "y": blank(64)}


@every_seed
def test_barriers_order_shared_memory(seed):
    x = np.arange(5 * 128, dtype=np.float32).reshape(-1, 64)
    y = run(SOURCE, "reverse", 5, 64, 1, 1, seed=seed, x=x, y=blank(x.shape))["y"]
    assert np.array_equal(y, x[:, ::-1])


@every_seed
@pytest.mark.parametrize("barriers", [(0, 1), (1, 0)], ids=["before the read", "before the next write"])
def test_missing_barrier(barriers, seed):
    error = failure(SOURCE, "reverse", 3, 64, *barriers, seed=seed, x=X, y=blank(X.size))
    found = re.fullmatch(
        r"kernel `reverse`, block (\d), thread (\d+): data race: (?:reads|writes) shared tile\[(\d+)\], "
        rf"which block \1, thread (\d+) (?:read|wrote) on line (\d+) \(seed {seed}\)",
        error.message,
    )
    thread, element, other, other_line = map(int, found.groups()[1:])
    assert thread + other == 63 and element in (thread, other)
    assert {error.place.line, other_line} == {
        line_with(SOURCE, "tile[t] ="),
        line_with(SOURCE, "tile[63 - t]"),
    }
    assert "__syncthreads()" in error.hint and error.place.text in str(error)


@every_seed
@pytest.mark.parametrize("kernel", [("total", 0), ("total_by_one",)], ids=lambda kernel: kernel[0])
def test_semaphore(kernel, seed):
    results = run(SOURCE, kernel[0], 7, 64, *kernel[1:], seed=seed, **reduction_buffers())
    assert np.array_equal(results["y"], X.sum(axis=0)) and results["counter"] == 0


@every_seed
@pytest.mark.parametrize(
    ("bug", "hint"),
    [
        ("NO_FENCE_BEFORE", "the other thread has no __threadfence() before"),
        ("ONE_FENCES_BEFORE", "the other thread has no __threadfence() before"),
        ("NO_BARRIER", "the other thread has no __threadfence() before its block's atomic, with a barrier"),
        ("NO_FENCE_AFTER", "this thread has no __threadfence() after"),
        ("ONE_FENCES_AFTER", "this thread has no __threadfence() after"),
        ("STORE_AFTER_FENCE", "comes after its thread's __threadfence()"),
        ("NO_SEMAPHORE", "no semaphore"),
        ("WRONG_COUNT", "no semaphore"),
    ],
)
def test_broken_semaphore(bug, hint, seed):
    error = failure(SOURCE, "total", 7, 64, BUGS.index(bug), seed=seed, **reduction_buffers())
    assert re.match(
        r"kernel `total`, block \d, thread \d+: data race: (reads|writes) partial\[\d+\], "
        r"which block \d, thread \d+ (read|wrote) on line \d+",
        error.message,
    )
    assert hint in error.hint


@every_seed
def test_order_carries_through_two_semaphores(seed):
    buffers = {"partial": blank(12, np.int32), "counters": zeros(4), "y": blank(1, np.int32)}
    assert run(SOURCE, "two_levels", (4, 3), 32, 1, seed=seed, **buffers)["y"] == 12
    error = failure(SOURCE, "two_levels", (4, 3), 32, 0, seed=seed, **buffers)
    assert re.search(r"block \(\d, \d\), thread \d: data race: \w+ partial", error.message)
    assert "no semaphore" in error.hint


@every_seed
def test_two_blocks_write_the_same_value(seed):
    error = failure(SOURCE, "same_place", 2, 32, seed=seed, y=zeros(8, np.int32))
    assert re.search(r"thread 3: data race: writes y\[5\], which block \d, thread 3 wrote", error.message)


@every_seed
def test_a_barrier_does_not_order_another_blocks_read(seed):
    error = failure(SOURCE, "read_then_write", 3, 32, seed=seed, y=zeros(1), z=blank(96))
    assert re.search(r"data race: \w+ y\[0\]", error.message)


@every_seed
def test_a_barrier_orders_global_memory_and_a_shuffle_does_not(seed):
    buffers = {"y": blank(32, np.int32), "z": blank(32, np.int32)}
    assert np.array_equal(
        run(SOURCE, "through_global", 1, 32, 1, seed=seed, **buffers)["z"], np.arange(32) ^ 1
    )
    assert "data race: reads y[" in failure(SOURCE, "through_global", 1, 32, 0, seed=seed, **buffers).message


@every_seed
def test_races_are_exact_to_the_byte(seed):
    run(SOURCE, "widths", 1, 8, 0, seed=seed, y=blank(32, np.uint8))
    error = failure(SOURCE, "widths", 1, 8, 1, seed=seed, y=blank(32, np.uint8))
    assert re.search(r"data race: writes y\[(15|0:16)\]", error.message)


@every_seed
def test_atomics_race_only_with_plain_accesses(seed):
    assert run(SOURCE, "count", 5, 40, 0, seed=seed, y=zeros(1))["y"] == 200
    error = failure(SOURCE, "count", 5, 40, 1, seed=seed, y=zeros(1))
    assert "data race" in error.message and "atomically update" in error.message


def test_a_read_that_its_guard_skips_is_no_race():
    y = run(SOURCE, "guarded_read", 1, 2, 3, x=zeros(3, np.int32), y=blank(2, np.int32))["y"]
    assert y.tolist() == [15, 0]


def test_seeds_give_different_orders():
    def order(grid, threads, seed):
        y = blank(grid * threads, np.uint32)
        return tuple(run(SOURCE, "arrivals", grid, threads, seed=seed, counter=zeros(1), y=y)["y"])

    for grid, threads in [(96, 1), (1, 96)]:
        assert order(grid, threads, 0) == tuple(range(96))
        assert order(grid, threads, 1) == tuple(reversed(range(96)))
        assert len({order(grid, threads, seed) for seed in range(8)}) == 8
        assert order(grid, threads, 5) == order(grid, threads, 5)


def test_any_block_may_arrive_last():
    buffers = {"counter": zeros(1), "y": blank(1, np.uint32)}
    lasts = [run(SOURCE, "who_is_last", 6, 64, seed=seed, **buffers)["y"].item() for seed in range(40)]
    assert lasts[:2] == [5, 0] and set(lasts) == set(range(6))


def test_blocks_interleave():
    y = run(SOURCE, "two_turns", 2, 1, counter=zeros(1), y=blank(4, np.uint32))["y"]
    assert y.tolist() == [0, 1, 0, 1]
