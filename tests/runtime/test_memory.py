import pickle
import sys

import numpy as np
import pytest
from runtime.hosts import M, N, checked, copy, idle, parameter, run_script

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError
from cinn_xdsl.runtime import memory

MB = 1 << 20
SIZES = [0, 1, 64, 1000, 65535, 65536, 300_001, 2 * MB, 5 * MB + 3]


@pytest.fixture(autouse=True)
def empty_pool():
    limit = memory.set_pool_limit(0)
    memory.set_pool_limit(32 * MB)
    yield
    memory.set_pool_limit(limit)


def page(array):
    """A reused block starts elsewhere in the same page."""
    return array.ctypes.data // 4096


@pytest.mark.parametrize("size", SIZES)
def test_a_result_is_an_ordinary_aligned_array(size):
    x = np.arange(size).astype(np.uint8)
    y = copy(DType.u8, "n")(x)
    assert type(y) is np.ndarray and y.base is None
    assert y.flags.owndata and y.flags.writeable and y.flags.c_contiguous
    assert y.ctypes.data % 64 == 0
    y.setflags(write=False)
    y.setflags(write=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(y)), x)


@pytest.mark.parametrize(("before", "after"), [(10, 100_000), (100_000, 10), (10, 20), (MB, 3 * MB), (9, 0)])
def test_a_result_can_be_resized_in_place(before, after):
    x = np.arange(before).astype(np.uint8)
    y = copy(DType.u8, "n")(x)
    y.resize(after, refcheck=False)
    x.resize(after, refcheck=False)
    np.testing.assert_array_equal(y, x)


def test_a_block_is_reused_only_after_its_views_are_freed():
    first = memory.empty([MB], DType.u8)
    where, view = page(first), first[10:20]
    del first
    assert memory.pooled_bytes() == 0
    other = memory.empty([MB], DType.u8)
    assert page(other) != where
    del view
    assert memory.pooled_bytes() >= MB
    assert page(memory.empty([MB + 100], DType.u8)) == where


def test_live_arrays_never_overlap():
    rng = np.random.default_rng(0)
    live = {}
    for step in range(400):
        key = int(rng.integers(12))
        if key in live:
            array, value = live.pop(key)
            assert (array == value).all()
        array = memory.empty([int(2 ** rng.uniform(0, 19))], DType.u8)
        array[:] = step % 251
        live[key] = array, step % 251


def test_the_pool_is_bounded_and_drops_its_oldest_blocks():
    arrays = [memory.empty([5 * MB], DType.u8) for _ in range(12)]
    newest = page(arrays[-1])
    while arrays:
        del arrays[0]
    assert 25 * MB <= memory.pooled_bytes() <= 32 * MB
    assert page(memory.empty([5 * MB], DType.u8)) == newest


def test_the_pool_keeps_a_bounded_number_of_blocks():
    arrays = [memory.empty([65536], DType.u8) for _ in range(200)]
    del arrays
    assert memory.pooled_bytes() == 64 * (65536 + 8192)


def test_a_block_over_the_limit_leaves_the_others_alone():
    memory.empty([MB], DType.u8)
    kept = memory.pooled_bytes()
    memory.empty([64 * MB], DType.u8)
    assert memory.pooled_bytes() == kept > 0


def test_large_outputs_start_at_different_places_in_a_page():
    executable = idle([], [parameter(f"y{i}", DType.f32, MB) for i in range(6)])
    for _ in range(3):
        assert len({y.ctypes.data % 4096 for y in executable()}) == 6


def test_scratch_is_aligned_and_goes_back_to_the_pool_after_success_and_failure():
    x = np.zeros(MB // 8)
    assert checked()(x, 0)[1] % 64 == 0
    pooled = memory.pooled_bytes()
    assert MB <= pooled < 2 * MB
    with pytest.raises(CinnIndexError):
        checked()(x, -1)
    assert memory.pooled_bytes() == pooled


@pytest.mark.parametrize("entry", ["direct", "boxed"])
@pytest.mark.parametrize(
    ("shape", "scratch"),
    [((N, M), N), ((N * M * M,), N), ((N, M, M), N), ((1,), N * M), ((2**70,), N), ((1,), N * M * M)],
)
def test_a_call_that_is_too_large_raises_memory_error(entry, shape, scratch):
    outputs = [parameter("small", DType.u8, MB), parameter("y", DType.f32, *shape)]
    inputs = [parameter("x", DType.u8, "n", "m", 0)]
    executable = idle(inputs, outputs, symbols=("n", "m"), scratch_bytes=scratch)
    with pytest.raises(MemoryError):
        getattr(executable, entry)(np.empty((2**24, 2**34, 0), np.uint8))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_many_calls():
    script = """
    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    x, entry = np.zeros(50), checked().entry({1: int}, {0})
    def work():
        for _ in range(30_000):
            entry(x, 3), entry(x, 3.0)
            try:
                entry(x, 99)
            except IndexError:
                pass
    work()
    before = resident()
    work()
    print(resident() - before)
    """
    assert int(run_script(script)) < 300_000
