"""The description of a machine, which is all that the passes know about it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError

CPU_VARIABLE = "CINN_CPU"

_V2 = ("sse4.1", "sse4.2", "popcnt")
_V3 = (*_V2, "avx", "avx2", "fma", "f16c", "bmi", "bmi2")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512dq", "avx512vl")
# The features that our code may use. A processor's name only tunes it.
_FEATURES = (*_V4, "avx512vbmi", "neon", "lse")
_LINUX = "unknown-linux-gnu"

# What `$CINN_CPU` may name: an architecture, LLVM's name for the processor, and its features.
PROCESSORS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "x86-64": ("x86_64", "x86-64", ()),
    "x86-64-v2": ("x86_64", "x86-64-v2", _V2),
    "sandybridge": ("x86_64", "sandybridge", (*_V2, "avx")),
    "x86-64-v3": ("x86_64", "x86-64-v3", _V3),
    "x86-64-v4": ("x86_64", "x86-64-v4", _V4),
    "aarch64": ("aarch64", "generic", ("neon",)),
}

CACHE_LINE_BYTES = 64
# The narrowest store that streams.
MIN_STREAMED_BYTES = 16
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
    # A kernel that moves more than this has pushed its own output out of a last cache of 32 MB by the time
    # it ends. Below it, ordinary stores are up to twice as fast as streaming ones.
    streaming_bytes: int = 28 * 1024 * 1024
    # In a loop, the next iteration reads the output at once, so it pays to keep even a part of it there.
    repeated_streaming_bytes: int = 40 * 1024 * 1024
    # A row that starts within a cache line stores its ends as usual, which a shorter one does not repay.
    min_aligned_row_bytes: int = 384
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
        width = lanes * self.tile_registers // _TILE_ROWS
        # A last panel of three vectors costs four, and one of two makes a few tasks uneven.
        if width == 4 * lanes and columns < 4 * width and lanes < columns % width <= 3 * lanes:
            width //= 2
        return min(width, max(1 << (columns - 1).bit_length(), 2))

    @staticmethod
    def host() -> Target:
        """What code is compiled for, unless its module says otherwise: this machine, or `$CINN_CPU`."""
        name = os.environ.get(CPU_VARIABLE, "").strip()
        return Target.detected() if name in ("", "native") else Target.named(name)

    @staticmethod
    @cache
    def detected() -> Target:
        """The machine that this process runs on."""
        from llvmlite import binding

        found = detected_features()
        features = ",".join("-+"[found[name]] + name for name in _FEATURES if name in found)
        return _processor(binding.get_process_triple(), binding.get_host_cpu_name(), features)

    @staticmethod
    @cache
    def named(name: str) -> Target:
        """One of `PROCESSORS`, under this machine's system if it has that architecture, or else Linux."""
        if name not in PROCESSORS:
            raise CinnValueError(
                f"{CPU_VARIABLE} is {name!r}, which is no known processor",
                hint=f"use one of {', '.join(['native', *PROCESSORS])}",
            )
        (architecture, cpu, features), here = PROCESSORS[name], Target.detected()
        triple = here.triple if here.is_x86 == (architecture == "x86_64") else f"{architecture}-{_LINUX}"
        return _processor(triple, cpu, ",".join(f"+{feature}" for feature in features))


@cache
def detected_features() -> Mapping[str, bool]:
    """Each feature that LLVM can look for in this machine's CPU, and whether it is there."""
    from llvmlite import binding

    # Every AArch64 has NEON, though LLVM finds no feature at all where it cannot read /proc/cpuinfo.
    found = {"neon": True} if binding.get_process_triple().startswith(("aarch64", "arm64")) else {}
    with suppress(RuntimeError):
        found |= binding.get_host_cpu_features()
    return found


def _processor(triple: str, cpu: str, features: str) -> Target:
    target = Target(triple, cpu, features)
    return replace(target, vector_bytes=64 if target.has("avx512bw") else 32 if target.has("avx2") else 16)
