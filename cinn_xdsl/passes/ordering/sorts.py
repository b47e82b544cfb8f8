"""The kernel of a sort: a merge sort in which every loop has a known extent, and nothing branches.

1. The rows are copied end to end, each padded to whole runs with keys that sort last.
2. Each element counts those of its run that come before it, and moves to that place.
3. Each pass merges pairs of runs. For each chunk of its result, a binary search finds how much of either run
   comes earlier, and then the chunk is merged serially. So the chunks are independent: one is a lane of a
   vector, or a thread, and one long row has as many as several short ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, flatten, minimum, product, total, unflatten
from cinn_xdsl.dialects import hlir, loop, reducers
from cinn_xdsl.passes.ordering.values import Value, holds, value_of, where
from cinn_xdsl.passes.ordering.writer import KernelWriter, inserted, without

# Up to this length, comparing all pairs in vectors is cheaper than merging. It is also that of a chunk.
_LOG_RUN = 5
_RUN = 2**_LOG_RUN
# No memory holds a row of 2^40 elements with its scratch.
_MOST_PASSES = 40 - _LOG_RUN


def write_sort(w: KernelWriter, op: hlir.SortingOp) -> None:
    sort = _Sort(w, op)
    sort.sort_runs(sort.padded_rows())
    # An expression has no logarithm, so it counts the lengths of run that the row exceeds.
    passes = total(minimum(op.length // ((_RUN << level) + 1), 1) for level in range(_MOST_PASSES))
    if passes != 0:
        with w.loop("level", passes) as level:
            sort.merge(sort.flat_copies(), level)
    sort.copy_result()


class _Sort:
    """`sorted` has the keys, and for an argsort their positions, after each step."""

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
        self.sorted = [w.buffer(name, dtype, [self.runs, self.run]) for name, dtype in dtypes.items()]

    def precedes(self, a: Value, b: Value) -> Value:
        """Whether the key `a` comes strictly before `b`."""
        low, high = (b, a) if self.op.descending else (a, b)
        return ~(low >= high) & a.apply("equal", a) if self.dtype.kind == "f" else low < high

    def padded_rows(self) -> SSAValue:
        w, last = self.w, reducers.identity("max" if self.op.descending else "min", self.dtype)[0]
        rows = w.buffer("rows", self.dtype, [*self.rows, self.padded])
        with w.phase("pad", [*self.rows, self.padded]) as (*row, j):
            inside = [] if self.padded == self.op.length else [self.op.length - 1 - j]
            key = w.load(w.inputs[0], inserted(row, self.axis, j), inside).cast(self.dtype)
            if inside:
                key = where(holds(*inside), key, math.nan if self.dtype.kind == "f" else last)
            w.store(key, rows, [*row, j])
        return rows

    def sort_runs(self, rows: SSAValue) -> None:
        w, ranks = self.w, self.w.buffer("ranks", DType.u8, [self.runs, self.run])

        def position(run: Expr, j: Expr) -> Expr:
            return run % self.runs_in_row * self.run + j

        def key(run: Expr, j: Expr) -> Value:
            return w.load(rows, [*unflatten(run // self.runs_in_row, self.rows), position(run, j)])

        with w.phase("rank", [self.runs, self.run], _RUN // 4, vectors=2) as (run, i):
            own, rank = w.now("own", key(run, i)), w.variable("rank", value_of(0, DType.i32))
            with w.loop("j", self.run) as j:
                other, is_earlier = key(run, j), value_of(j, DType.i32) < value_of(i, DType.i32)
                goes_first = where(is_earlier, ~self.precedes(own, other), self.precedes(other, own))
                w.store(w.load(rank) + goes_first.cast(DType.i32), rank)
            w.store(w.load(rank), ranks, [run, i])
        with w.phase("place", [self.runs], self.run, vectors=0) as (run,), w.loop("j", self.run) as j:
            for value, buffer in zip((key(run, j), value_of(position(run, j))), self.sorted):
                w.store(value, buffer, [run, w.position(w.load(ranks, [run, j]).cast(DType.i64), self.run)])

    def flat_copies(self) -> list[SSAValue]:
        w, size = self.w, self.runs * self.run
        copies = [
            w.buffer(f"old_{each.name_hint}", loop.buffer_of(each).dtype, [size]) for each in self.sorted
        ]
        with w.phase("copy", [size]) as (at,):
            for buffer, copy in zip(self.sorted, copies):
                w.store(w.load(buffer, [at // self.run, at % self.run]), copy, [at])
        return copies

    def merge(self, old: Sequence[SSAValue], level: Expr) -> None:
        """A chunk takes from the run that goes from `a` up to `middle`, and that from `b` up to `end`."""
        w, keys = self.w, old[0]
        with w.phase("merge", [self.runs], 8 * _RUN) as (chunk,):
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
            # Each step loads only the key that follows the one that it took.
            of_a = w.variable("of_a", w.gather(keys, w.load(a)))
            of_b = w.variable("of_b", w.gather(keys, both - w.load(a)))
            with w.loop("j", self.run) as j:
                b, heads = both + j - w.load(a), (w.load(of_b), w.load(of_a))
                takes_b = w.now("takes_b", (b < end) & ((w.load(a) >= middle) | self.precedes(*heads)))
                taken = w.now("taken", where(takes_b, b, w.load(a)))
                for value, buffer in zip((where(takes_b, *heads), w.gather(old[-1], taken)), self.sorted):
                    w.store(value, buffer, [chunk, j])
                following = w.now("following", w.gather(keys, taken + 1))
                w.store(where(takes_b, w.load(of_a), following), of_a)
                w.store(where(takes_b, following, w.load(of_b)), of_b)
                w.store(where(takes_b, w.load(a), taken + 1), a)

    def copy_result(self) -> None:
        w = self.w
        with w.phase("result", self.op.type.shape) as index:
            at = flatten(without(index, self.axis), self.rows) * self.padded + index[self.axis]
            w.store(w.load(self.sorted[-1], [at // self.run, at % self.run]), w.output, index)
