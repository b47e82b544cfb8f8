"""The description of a CUDA device, which is all that the passes know about it."""

from __future__ import annotations

from dataclasses import dataclass

WARP = 32
ACCESS_BYTES = 16
"""The most that one thread loads or stores at once. Every buffer starts at a multiple of it."""
MAX_THREADS = 1024
MAX_SHARED_BYTES = 48 * 1024
REGISTER_BYTES = 4
REGISTERS = 64 * 1024
"""Of a multiprocessor."""


def registers_of_a_thread(threads: int) -> int:
    """The most that it can have in a block of this size."""
    return min(REGISTERS // threads, 255)


@dataclass(frozen=True)
class Gpu:
    """A device, and the constants that schedules are tuned with. The defaults describe an H100."""

    arch: str = "sm_90"
    multiprocessors: int = 132
    # A grid with more blocks than CUDA allows along x wraps into y.
    max_grid_x: int = 2**31 - 1

    # Each thread of a block this size may use every register that it can name.
    threads: int = 256
    # A row that is longer than a warp can keep has up to this many threads.
    max_row_threads: int = 512
    # What one thread keeps of a row between its passes: half the registers of the largest block's threads.
    register_bytes: int = 256
    # For the temporaries of one block. Reductions across its threads need the rest of the 48 KB.
    shared_bytes: int = 32 * 1024
    # A multiprocessor needs about this many blocks to keep its share of the memory busy.
    blocks_per_multiprocessor: int = 4
    # One block moves this much in about the time that a semaphore or another launch would take.
    min_bytes_per_task: int = 64 * 1024
    # A tile that runs down the rows of an array needs a whole cache line of each.
    min_tile_columns: int = 32
    # What one block can read twice, and find in its share of the L2 cache.
    far_cache_bytes: int = 256 * 1024
    # Rounding error grows with the additions into one accumulator, so after this many it cascades.
    max_additions: int = 256

    @property
    def kept_bytes(self) -> int:
        """What the largest block can keep in its registers."""
        return self.max_row_threads * self.register_bytes

    @property
    def min_tiles(self) -> int:
        """With fewer spatial tiles than this, some multiprocessors have nothing to do."""
        return self.multiprocessors
