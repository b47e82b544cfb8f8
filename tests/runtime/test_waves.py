"""How the blocks of a wave's launches are dealt out."""

import ctypes
from itertools import pairwise

import numpy as np
import pytest

from cinn_xdsl.runtime import native

Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
Pool = ctypes.CFUNCTYPE(None, Task, ctypes.c_void_p, ctypes.c_int64)
RunWave = ctypes.CFUNCTYPE(None, Pool, *[ctypes.c_void_p] * 3, ctypes.c_int64, ctypes.c_void_p)


def pieces_of(counts, cuts):
    """What each range of a pool runs: for each launch, its blocks. `cuts` gives the ranges' bounds."""
    pieces = []

    @Pool
    def pool(task, context, blocks):
        for begin, end in pairwise(cuts(blocks)):
            pieces.append({})
            task(context, begin, end)

    tasks = [Task(lambda _, a, b, n=n: pieces[-1].update({n: range(a, b)})) for n in range(len(counts))]
    addresses = [ctypes.cast(task, ctypes.c_void_p).value for task in tasks]
    words = np.array([*addresses, *counts], np.int64)
    table = np.array([[n, len(counts) + n, 0, 0] for n in range(len(counts))], np.int32)
    start = table.ctypes.data
    RunWave(native.address("cinn_run_wave"))(pool, words.ctypes.data, start, start + table.nbytes, 1, None)
    return pieces


@pytest.mark.parametrize("seed", range(40))
def test_every_block_runs_once(seed):
    rng = np.random.default_rng(seed)
    counts = rng.choice([0, 1, 1, 2, 7, 64, 1001, 2**30, 2**40], rng.integers(1, 7)).tolist()
    pieces = pieces_of(counts, lambda blocks: sorted({0, blocks, *rng.integers(0, blocks, 9).tolist()}))
    for launch, count in enumerate(counts):
        ranges = [piece[launch] for piece in pieces if launch in piece]
        assert [0, *(each.stop for each in ranges)] == [*(each.start for each in ranges), count]


def test_a_few_large_blocks_are_spread_among_many_small_ones():
    pieces = pieces_of([16, 0, 1008], lambda blocks: range(0, blocks + 1, blocks // 8))
    assert [(len(piece[0]), len(piece[2])) for piece in pieces] == [(2, 126)] * 8


def test_launches_of_like_sizes_lie_end_to_end():
    pieces = pieces_of([8, 0, 10, 6], lambda blocks: [0, 12, blocks])
    assert pieces == [{0: range(8), 2: range(4)}, {2: range(4, 10), 3: range(6)}]


@pytest.mark.parametrize("counts", [[1, 1, 0, 1, 1], [1, 1, 1, 997]])
def test_launches_of_one_block_go_to_different_threads(counts):
    pieces = pieces_of(counts, lambda blocks: range(0, blocks + 1, blocks // 4))
    assert all(sum(counts[launch] == 1 for launch in piece) <= 1 for piece in pieces)
