"""The description of a machine, which is all that the passes know about it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

from cinn_xdsl.base.dtypes import DType

# The features that change the code we make. The others follow from the processor's name.
_FEATURES = (
    *("sse4.1", "sse4.2", "popcnt", "avx", "avx2", "fma", "f16c", "bmi", "bmi2"),
    *("avx512f", "avx512bw", "avx512dq", "avx512vl", "neon", "sve"),
)

CACHE_LINE_BYTES = 64
# Up to this stride, loading all the neighbouring elements and shuffling them beats a gather.
MAX_SHUFFLED_STRIDE = 4
# With this many rows to a register tile, each vector that is loaded feeds enough multiplications.
_TILE_ROWS = 6


@dataclass(frozen=True)
class Target:
    """A processor, and the constants that schedules are tuned with.

    The number of threads is not here: results must have the same bits for any number of them.
    """

    triple: str = "x86_64-unknown-linux-gnu"
    cpu: str = "x86-64-v3"
    features: str = "+avx,+avx2,+fma,+f16c"
    """In LLVM's spelling."""
    vector_bytes: int = 32

    # Below this, waking a worker costs more than it saves.
    min_bytes_per_task: int = 64 * 1024
    # Enough tasks to balance the load on a large machine; also the most chunks of one reduction.
    tasks: int = 64
    # With fewer spatial tiles than this, a reduction is split across tasks.
    min_tiles: int = 8
    # A tile that runs down the rows of an array needs a few whole cache lines of each.
    min_tile_columns: int = 64
    # What one task can read twice and find in the nearest cache, and in a farther one.
    near_cache_bytes: int = 32 * 1024
    far_cache_bytes: int = 1024 * 1024
    # A kernel that moves more than this has pushed its own output out of the cache by the time it ends.
    streaming_bytes: int = 16 * 1024 * 1024
    # In a loop, the next iteration reads the output at once, so it pays to keep even a part of it there.
    repeated_streaming_bytes: int = 40 * 1024 * 1024
    # How far ahead of a load to ask for its data.
    prefetch_bytes: int = 4096
    # The most that one buffer may take of a thread's stack.
    stack_bytes: int = 128 * 1024
    # Rounding error grows with the additions into one accumulator, so after this many it cascades.
    max_additions: int = 256

    def repeating(self) -> Target:
        """For a kernel that runs in a loop of the host function."""
        return replace(self, streaming_bytes=self.repeated_streaming_bytes)

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_fma(self) -> bool:
        return not self.is_x86 or self.has("fma")

    @property
    def tile_registers(self) -> int:
        """How many vector registers hold a matmul's sums. The last quarter is for its operands."""
        return 12 if self.is_x86 and not self.has("avx512f") else 24

    def panel_columns(self, columns: int, dtype: DType) -> int:
        """The width of a matmul's register tile, and so of a packed panel."""
        lanes = max(self.vector_bytes // dtype.accumulator.bytes, 2)
        return min(lanes * self.tile_registers // _TILE_ROWS, max(1 << (columns - 1).bit_length(), 2))

    @staticmethod
    @cache
    def host() -> Target:
        """The machine that this process runs on."""
        from llvmlite import binding

        found = binding.get_host_cpu_features()
        return Target(
            triple=binding.get_process_triple(),
            cpu=binding.get_host_cpu_name(),
            features=",".join("-+"[found[name]] + name for name in _FEATURES if name in found),
            vector_bytes=64 if found.get("avx512bw") else 32 if found.get("avx2") else 16,
        )
