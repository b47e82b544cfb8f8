"""What a CUDA program launches, and on which memory: the contract between the back end and the host code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.runtime.signature import Signature

Region = Literal["input", "constant", "output", "scratch", "semaphore", "status"]


@dataclass(frozen=True)
class Buffer:
    """A kernel's pointer. It is a multiple of 16, and the elements are dense and row-major.

    Inputs may overlap each other. Outputs and the scratch arena hold anything at first. The semaphores have
    an arena of their own, which is all zeros before a launch and again after it. The status is one `u32` that
    starts as 0, and ends as 0, or as `k + 1` to report `signature.failures[k]`.
    """

    name: str
    """That of the kernel's parameter."""
    region: Region
    dtype: DType
    size: Expr
    """In elements."""
    number: int = 0
    """Which input, constant or output it is."""
    offset: Expr = ZERO
    """In bytes, within its arena."""
    written: bool = False
    """Whether the kernel may write it."""
    identity: int | None = None
    """Tells apart the buffers that are swapped, for which `offset` is only the first."""


@dataclass(frozen=True)
class Launch:
    """`kernel<<<grid, threads>>>(buffers..., symbols...)`, where each symbol is a `long long`."""

    kernel: str
    conditions: tuple[Expr, ...]
    """It is the bucket that runs if none of these is negative."""
    grid: tuple[Expr, Expr]
    """Along x and y. With no blocks, there is nothing to launch."""
    threads: tuple[int, int]
    buffers: tuple[Buffer, ...]
    symbols: tuple[str | Expr, ...]
    """A user's own kernel may take expressions of them."""


@dataclass(frozen=True)
class Loop:
    """Runs its body for each value of `variable`, which is one more symbol of the launches in it."""

    variable: str
    start: Expr
    stop: Expr
    body: tuple[Item, ...]


@dataclass(frozen=True)
class While:
    """Runs its body until the flag is false, or a kernel has reported a failure."""

    flag: Buffer
    body: tuple[Item, ...]


@dataclass(frozen=True)
class Swap:
    """From here on, each of two scratch buffers has the offset that the other had."""

    first: Buffer
    second: Buffer


Item: TypeAlias = int | Loop | While | Swap
"""An integer is a position in the plan's `steps`."""


@dataclass(frozen=True, eq=False)
class Plan:
    source: str
    """The CUDA C, with an `extern "C"` function for each kernel."""
    signature: Signature
    steps: tuple[tuple[Launch, ...], ...]
    """Each is the first of its buckets whose conditions hold, if any do."""
    semaphore_bytes: Expr = ZERO
    fast_math: bool = False
    """Whether the compiler may contract products and sums."""
    order: tuple[Item, ...] | None = None
    """The positions of the steps, within their loops. Without it, each step runs once."""
    after: tuple[tuple[int, ...], ...] | None = None
    """For each item of `order`, the earlier items that it waits for. Without it, they run in turn."""
