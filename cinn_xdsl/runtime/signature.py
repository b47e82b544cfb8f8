"""What a compiled host function takes and gives: the contract between a back end and the runtime.

The host function is `i32 @cinn_host(ptr frame)`. The frame is a row of 64-bit words:

    ptr inputs..., ptr constants..., ptr outputs..., ptr scratch, ptr ticks, i64 symbols...

Arrays are dense and row-major. Inputs are aligned to their element unless the signature says otherwise, and
may overlap each other. Outputs and scratch are aligned to 64 bytes, hold anything on entry, and overlap
nothing, except that an output in `written` is that input, which then overlaps no other.
`ticks` is null, or one i64 more than there are launches, all 0. Then the launches run one at a time,
and `cinn_tick(ticks, k)` before the first and after each, counting from 1, adds up the nanoseconds of each in
`ticks[k]`.
The result is 0, or `k + 1` to report `failures[k]`.

Besides the C library and registered native kernels, it may call only these. Saved programs call them too, so
none may change, and neither may the tables of `ir/waves.ll`.

    void cinn_launch(ptr task, ptr context, i64 blocks)
        Calls `task(context, begin, end)` on ranges that cover the blocks once, and waits for them.
    void cinn_run_wave(ptr launch, ptr words, ptr entries, ptr end, i64 heavy, ptr ticks)
        Runs the launches of a table through `launch`, which is `cinn_launch`.
    void cinn_tick(ptr ticks, i64 launch)
    i64 cinn_now()
        Monotonic time, in nanoseconds.
    i32 cinn_interrupted(ptr clock, i64 work)
        Lets signals be handled. `clock` is two i64s of the call's own, which start as 0. `work` estimates the
        bytes and flops since the last such call. Unless this gives 0, the result must be `INTERRUPTED`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import Failure
from cinn_xdsl.base.expr import ZERO, Expr

HOST_FUNCTION = "cinn_host"
INTERRUPTED = -3
NOTICEABLE_WORK = 1 << 20
"""In bytes and flops: far longer than reading the clock, and far shorter than a person's patience."""


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: DType
    shape: tuple[Expr, ...]
    is_opaque: bool = False
    """Then it is any object, for or from a foreign op, and the dtype and shape mean nothing."""

    def __str__(self) -> str:
        return f"{self.name}: {'opaque' if self.is_opaque else f'{self.dtype}{list(self.shape)}'}"


@dataclass(frozen=True, eq=False)
class Signature:
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    symbols: tuple[str, ...] = ()
    """Each is the whole of some input's extent."""
    requirements: tuple[tuple[Expr, Failure], ...] = ()
    """Expressions that must not be negative. They are checked in order, before anything is allocated."""
    constants: Sequence[NDArray[Any]] = ()
    scratch_bytes: Expr = ZERO
    bytes_moved: Expr = ZERO
    """A measure of the call's length, which decides whether releasing the GIL pays."""
    failures: tuple[Failure, ...] = ()
    launches: int = 0
    takes_any_address: bool = False
    """Whether an input need not be aligned, as weights that are mapped from a file often are not."""
    written: Mapping[int, int] = field(default_factory=dict)
    """By position, the outputs that are inputs, which the host function writes."""

    @property
    def new_outputs(self) -> list[Parameter]:
        return [output for position, output in enumerate(self.outputs) if position not in self.written]
