"""Chooses the tiles of a contraction, by a model of the time that a multiprocessor takes over its blocks."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from cinn_xdsl.base.gpu import ACCESS_BYTES, REGISTERS, WARP, Gpu

_THREADS_ALONG_A_SIDE = 1, 2, 4, 8, 16, 32
_RESULTS_ALONG_A_SIDE = 1, 2, 4, 8
_STEPS = 32, 16, 8, 4, 2, 1

# These are fitted to an H100's times for 20 shapes, with up to 170 tilings of each.
# What a multiprocessor does in a clock: multiply-adds, words from each memory, and words of results.
_PRODUCTS_A_CLOCK, _SHARED_WORDS_A_CLOCK, _GLOBAL_WORDS_A_CLOCK = 128, 96, 32
_WRITTEN_WORDS_A_CLOCK, _FOLDED_WORDS_A_CLOCK = 8, 16
# The clocks that it waits: when blocks start, at each of their steps, and for the loads of a fold.
_START_CLOCKS, _STEP_CLOCKS, _LOAD_CLOCKS = 2000, 300, 400
# With this many blocks for each multiprocessor, it no longer matters that some have one more.
_MAX_SPLIT_BLOCKS = 12
_SECTOR_WORDS = 8
# A thread needs about this many beside its sums, and loads at most this many words of a step's tiles.
_OTHER_REGISTERS, _MAX_STAGED_WORDS = 56, 32
# The epilogue is repeated for each result of a thread.
_MAX_EPILOGUE_INSTRUCTIONS = 4096


class Side(NamedTuple):
    """The rows or the columns of a block's tile."""

    threads: int
    each: int
    """The results of one thread."""

    @property
    def size(self) -> int:
        return self.threads * self.each


class Tiling(NamedTuple):
    rows: Side
    columns: Side
    step: int
    """How much of the depth is in shared memory at once."""
    chunks: int
    """The blocks that share the depth of one tile."""

    @property
    def threads(self) -> int:
        return self.rows.threads * self.columns.threads


@dataclass(frozen=True)
class Sizes:
    """Of a contraction, with typical values for the symbols."""

    batch: int
    rows: int
    columns: int
    depth: int
    operand_bytes: int
    sum_bytes: int
    run: int | None
    """The products that one accumulator may take, if they round."""
    is_depth_known: bool
    may_split: bool
    epilogue: int
    """In instructions."""

    def cascades(self, chunks: int) -> int:
        """How many more sets of accumulators keep the sums accurate."""
        if self.run is None:
            return 0
        needed = sum(not self.is_depth_known or self.depth > chunks * self.run**n for n in (1, 2))
        return min(needed, 1) if chunks > 1 else needed


@lru_cache(maxsize=256)
def choose_tiling(sizes: Sizes, gpu: Gpu) -> Tiling | None:
    return min(_candidates(sizes, gpu), key=lambda tiling: _clocks(tiling, sizes, gpu), default=None)


def _candidates(sizes: Sizes, gpu: Gpu) -> Iterator[Tiling]:
    for rows, columns in itertools.product(_sides(sizes.rows), _sides(sizes.columns)):
        threads, results = rows.threads * columns.threads, rows.each * columns.each
        too_long = results > 1 and results * sizes.epilogue > _MAX_EPILOGUE_INSTRUCTIONS
        if not WARP <= threads <= gpu.threads or too_long:
            continue
        kept, tiles = results * max(sizes.sum_bytes, 4), _tiles(rows, columns, sizes)
        for step in itertools.islice(_steps(rows, columns, sizes, gpu), 2):
            room = _MAX_SPLIT_BLOCKS * gpu.multiprocessors // tiles
            most = min(room, sizes.depth // step // 4) if sizes.may_split else 1
            for chunks in (1 << n for n in range(max(most, 1).bit_length())):
                if kept * max(1 + sizes.cascades(chunks), 2) <= 2 * gpu.register_bytes:
                    yield Tiling(rows, columns, step, chunks)


def _sides(extent: int) -> list[Side]:
    sides = itertools.starmap(Side, itertools.product(_THREADS_ALONG_A_SIDE, _RESULTS_ALONG_A_SIDE))
    return [side for side in sides if side.size < 2 * extent]


def _steps(rows: Side, columns: Side, sizes: Sizes, gpu: Gpu) -> Iterator[int]:
    """Those that fit, longest first."""
    elements, threads = rows.size + columns.size, rows.threads * columns.threads
    for step in _STEPS:
        # Lowering may pad each row of the two tiles by a vector.
        shared = step * (elements * sizes.operand_bytes + 2 * ACCESS_BYTES)
        staged = step * elements * max(sizes.operand_bytes // 4, 1)
        is_useful = step < 2 * sizes.depth and step <= (sizes.run or step)
        if is_useful and shared <= gpu.shared_bytes and staged <= _MAX_STAGED_WORDS * threads:
            yield step


def _tiles(rows: Side, columns: Side, sizes: Sizes) -> int:
    return sizes.batch * _ceil(sizes.rows, rows.size) * _ceil(sizes.columns, columns.size)


def _clocks(tiling: Tiling, sizes: Sizes, gpu: Gpu) -> float:
    """A multiprocessor works through all its blocks, and waits once for each wave of them."""
    (rows, columns, step, chunks), threads = tiling, tiling.threads
    words, sum_words = sizes.operand_bytes / 4, max(sizes.sum_bytes / 4, 1)
    area, edges, fragments = rows.size * columns.size, rows.size + columns.size, rows.each + columns.each
    # A row of a tile may be all that is used of a sector.
    fetched = edges * max(step * words, _SECTOR_WORDS)
    work = (
        step * area * sum_words / _PRODUCTS_A_CLOCK
        + step * threads * fragments * max(words, 1) / _SHARED_WORDS_A_CLOCK
        + fetched / _GLOBAL_WORDS_A_CLOCK
    )
    kept = rows.each * columns.each * (1 + sizes.cascades(chunks))
    registers = kept * sum_words + step * edges * max(words, 1) / threads + _OTHER_REGISTERS
    blocks = _ceil(_tiles(rows, columns, sizes) * chunks, gpu.multiprocessors)
    waves = _ceil(blocks, max(int(REGISTERS / threads / registers), 1))
    written = rows.size * max(columns.size * sum_words, _SECTOR_WORDS)
    # The last block of a tile reads what each chunk has left, a few loads at a time.
    loads = _ceil(rows.each * columns.each, 4) * _ceil(chunks, 4)
    fold = 0 if chunks == 1 else (2 + loads) * _LOAD_CLOCKS + chunks * written / _FOLDED_WORDS_A_CLOCK
    ends = waves * _START_CLOCKS + blocks * written / _WRITTEN_WORDS_A_CLOCK + fold
    return _ceil(sizes.depth, step * chunks) * (blocks * work + waves * _STEP_CLOCKS) + ends


def _ceil(count: int, unit: int) -> int:
    return -(-count // unit)
