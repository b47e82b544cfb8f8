"""The kernel of a sort: a merge sort in which every loop has a known extent, and nothing branches.

1. The rows are copied end to end, each padded to whole runs with keys that sort last.
2. Each element counts those of its run that come before it, and moves to that place.
3. Each pass merges pairs of runs. For each chunk of its result, a binary search finds how much of either run
   comes earlier, and then the chunk is merged serially. So the chunks are independent: one is a lane of a
   vector, or a thread, and one long row has as many as several short ones.
"""

from __future__ import annotations

import math

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, flatten, minimum, product, total
from cinn_xdsl.dialects import hlir, reducers
from cinn_xdsl.passes.ordering.values import Value, holds, value_of, where
from cinn_xdsl.passes.ordering.writer import KernelWriter, without

# Up to this length, comparing all pairs in vectors is cheaper than merging. It is also that of a chunk.
_LOG_RUN = 5
_RUN = 2**_LOG_RUN
# No memory holds a row of 2^40 elements with its scratch.
_MOST_PASSES = 40 - _LOG_RUN


def write_sort(w: KernelWriter, op: hlir.SortingOp) -> None:
    sort = _Sort(w, op)
    sort.copy_rows()
    sort.sort_runs()
    # An expression has no logarithm, so it counts the lengths of run that the row exceeds.
    passes = total(minimum(op.length // ((_RUN << level) + 1), 1) for level in range(_MOST_PASSES))
    if passes != 0:
        with w.loop("level", passes) as level:
            sort.take_back()
            sort.merge(level)
    sort.copy_result()


class _Sort:
    """`old` and `new` have the keys, and for an argsort their positions, before and after a pass."""

    def __init__(self, w: KernelWriter, op: hlir.SortingOp) -> None:
        self.w, self.op, self.axis = w, op, op.axis.data
        self.rows, self.run = without(op.type.shape, self.axis), minimum(op.length, _RUN)
        self.runs_in_row = op.length.ceil_div(_RUN)
        self.runs, self.padded = product(self.rows) * self.runs_in_row, self.runs_in_row * self.run
        # Vectors gather nothing narrower than 32 bits.
        dtype = hlir.type_of(op.input).dtype.accumulator
        self.dtype = dtype if dtype.bytes >= 4 else DType.i32
        dtypes = {"keys": self.dtype}
        if isinstance(op, hlir.ArgSortOp):
            dtypes["positions"] = DType.i32 if (self.padded.const or 2**31) < 2**31 else DType.i64
        self.old = [w.buffer(name, dtype, [self.runs * self.run]) for name, dtype in dtypes.items()]
        self.new = [w.buffer(f"new_{name}", dtype, [self.runs, self.run]) for name, dtype in dtypes.items()]

    def precedes(self, a: Value, b: Value) -> Value:
        """Whether the key `a` comes strictly before `b`."""
        low, high = (b, a) if self.op.descending else (a, b)
        return ~(low >= high) & a.apply("equal", a) if self.dtype.kind == "f" else low < high

    def copy_rows(self) -> None:
        w, last = self.w, reducers.identity("max" if self.op.descending else "min", self.dtype)[0]
        with w.phase([*self.rows, self.padded]) as (*row, j):
            inside = [] if self.padded == self.op.length else [self.op.length - 1 - j]
            key = w.load(w.inputs[0], [*row[: self.axis], j, *row[self.axis :]], inside).cast(self.dtype)
            if inside:
                key = where(holds(*inside), key, math.nan if self.dtype.kind == "f" else last)
            for buffer, value in zip(self.old, (key, value_of(j))):
                w.store(value, buffer, [flatten([*row, j], [*self.rows, self.padded])])

    def sort_runs(self) -> None:
        w, keys = self.w, self.old[0]
        ranks = w.buffer("ranks", DType.u8, [self.runs, self.run])
        with w.phase([self.runs, self.run], _RUN // 4, vectors=2) as (run, i):
            own, rank = w.load(keys, [run * self.run + i]), w.variable("rank", value_of(0, DType.i32))
            with w.loop("j", self.run) as j:
                other = w.load(keys, [run * self.run + j])
                is_earlier = value_of(j, DType.i32) < value_of(i, DType.i32)
                goes_first = where(is_earlier, ~self.precedes(own, other), self.precedes(other, own))
                w.store(w.load(rank) + goes_first.cast(DType.i32), rank)
            w.store(w.load(rank), ranks, [run, i])
        with w.phase([self.runs], self.run, vectors=0) as (run,), w.loop("j", self.run) as j:
            for old, new in zip(self.old, self.new):
                place = w.position(w.load(ranks, [run, j]).cast(DType.i64), self.run)
                w.store(w.load(old, [run * self.run + j]), new, [run, place])

    def take_back(self) -> None:
        w = self.w
        with w.phase([self.runs, self.run], vectors=2) as (run, j):
            for old, new in zip(self.old, self.new):
                w.store(w.load(new, [run, j]), old, [run * self.run + j])

    def merge(self, level: Expr) -> None:
        """A chunk takes from the run that goes from `a` up to `middle`, and that from `b` up to `end`."""
        w, keys = self.w, self.old[0]
        with w.phase([self.runs], 8 * _RUN) as (chunk,):
            width, offset = (
                value_of(_RUN).apply("left_shift", level),
                value_of(chunk % self.runs_in_row * _RUN),
            )
            done = w.now("done", offset & (width + width - 1))
            start = w.now("start", value_of(chunk * _RUN) - done)
            left = value_of(self.padded) - offset + done
            middle = w.now("middle", start + left.apply("minimum", width))
            end = w.now("end", start + left.apply("minimum", width + width))
            # The two positions always have this sum, so a search for one finds both.
            both = start + middle + done
            a = w.variable("a", start.apply("maximum", both - end))
            most = w.variable("most", middle.apply("minimum", start + done))
            with w.loop("halving", level + _LOG_RUN + 1):
                guess = w.now("guess", (w.load(a) + w.load(most)).apply("right_shift", 1))
                too_far = self.precedes(w.gather(keys, both - guess - 1), w.gather(keys, guess))
                too_far = w.now("too_far", too_far | (guess >= w.load(most)))
                w.store(where(too_far, guess, w.load(most)), most)
                w.store(where(too_far, w.load(a), guess + 1), a)
            with w.loop("j", self.run) as j:
                b = both + j - w.load(a)
                of_a, of_b = w.now("of_a", w.gather(keys, w.load(a))), w.now("of_b", w.gather(keys, b))
                takes_b = w.now("takes_b", (b < end) & ((w.load(a) >= middle) | self.precedes(of_b, of_a)))
                w.store(where(takes_b, of_b, of_a), self.new[0], [chunk, j])
                for old, new in zip(self.old[1:], self.new[1:]):
                    w.store(w.gather(old, where(takes_b, b, w.load(a))), new, [chunk, j])
                w.store(where(takes_b, w.load(a), w.load(a) + 1), a)

    def copy_result(self) -> None:
        w = self.w
        with w.phase(self.op.type.shape) as index:
            at = flatten(without(index, self.axis), self.rows) * self.padded + index[self.axis]
            w.store(w.load(self.new[-1], [at // self.run, at % self.run]), w.output, index)
