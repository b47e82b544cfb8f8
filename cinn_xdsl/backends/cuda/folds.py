"""Functions that combine a state across threads: by shuffles in a warp, then through shared memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cinn_xdsl.backends.cuda.elements import Elements
from cinn_xdsl.backends.cuda.text import Lines
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.gpu import WARP

WORD = "unsigned long long"
"""Warps exchange their states in an array of these, which every fold of a kernel reuses."""


@dataclass(frozen=True)
class Group:
    """`count` threads whose numbers are `stride` apart, in a block of `threads`."""

    count: int
    stride: int
    threads: int

    @property
    def in_a_warp(self) -> int:
        """How many of them a warp can fold alone."""
        whole_warps = self.threads % WARP == 0 or self.threads < WARP
        return math.gcd(self.count, WARP // self.stride) if whole_warps and WARP % self.stride == 0 else 1

    @property
    def slots(self) -> int:
        """The states that a block exchanges."""
        return 0 if self.in_a_warp == self.count else self.threads // self.in_a_warp


class Folds:
    def __init__(self, elements: Elements) -> None:
        self._elements = elements
        self.definitions: dict[str, str] = {}

    def function(self, reducer: str, dtypes: Sequence[DType], group: Group) -> str:
        """It takes the state by reference, and then the words to exchange it in, if the group has slots."""
        apart = f"_step{group.stride}" if group.stride > 1 else ""
        name = f"{reducer}_across_{group.count}_of_{group.threads}{apart}_{'_'.join(map(str, dtypes))}"
        if name not in self.definitions:
            types = [self._elements.register_type(dtype) for dtype in dtypes]
            parameters = [f"{type}& state{n}" for n, type in enumerate(types)] + [f"{WORD}* words"] * bool(
                group.slots
            )
            body = _body(self._elements.combiner(reducer, dtypes), types, group)
            self.definitions[name] = (
                f"__device__ __forceinline__ void {name}({', '.join(parameters)}) {{\n{body}}}\n"
            )
        return name


def _body(combine: str, types: Sequence[str], group: Group) -> str:
    """One thread's result goes to all, since combining in another order might give other bits."""
    lines, stride, width, state = (
        Lines(),
        group.stride,
        group.in_a_warp,
        [f"state{n}" for n in range(len(types))],
    )
    mask = f"0x{2 ** min(group.threads, WARP) - 1:X}u"

    def shuffled(function: str, n: int, argument: str) -> str:
        if types[n] in ("bool", "signed char", "short"):
            return f"({types[n]}){function}({mask}, (int){state[n]}, {argument})"
        return f"{function}({mask}, {state[n]}, {argument})"

    leader = "0" if width == WARP else f"thread & {WARP - 1 - stride * (width - 1)}"
    if group.slots or width < WARP:
        lines.add("const int thread = threadIdx.y * blockDim.x + threadIdx.x;")
    if width > 1:
        with lines.nested(
            "#pragma unroll", f"for (int step = {stride * width // 2}; step >= {stride}; step /= 2)"
        ):
            for n, type in enumerate(types):
                lines.add(f"const {type} other{n} = {shuffled('__shfl_xor_sync', n, 'step')};")
            lines.add(f"{combine}({', '.join([*state, *(f'other{n}' for n in range(len(types)))])});")
    if not group.slots:
        for n in range(len(types)):
            lines.add(f"{state[n]} = {shuffled('__shfl_sync', n, leader)};")
        return lines.text()

    parts = group.count // width
    column = f" * {stride} + thread % {stride}" if stride > 1 else ""
    for n, type in enumerate(types):
        lines.add(f"{type}* parts{n} = reinterpret_cast<{type}*>(words + {n * group.slots});")
    with lines.nested(f"if (thread % {stride * width} < {stride})"):
        for n in range(len(types)):
            lines.add(f"parts{n}[thread / {stride * width}{column}] = {state[n]};")
    lines.add("__syncthreads();")
    lines.add(f"const int first = thread / {stride * group.count} * {parts}{column};")
    for n in range(len(types)):
        lines.add(f"{state[n]} = parts{n}[first];")
    with lines.nested(f"for (int part = 1; part < {parts}; ++part)"):
        at = f"first + part * {stride}" if stride > 1 else "first + part"
        lines.add(f"{combine}({', '.join([*state, *(f'parts{n}[{at}]' for n in range(len(types)))])});")
    lines.add("__syncthreads();")
    return lines.text()
