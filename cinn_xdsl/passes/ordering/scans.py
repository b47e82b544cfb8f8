"""The kernel of a scan."""

from __future__ import annotations

from collections.abc import Callable

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.expr import Expr, minimum, product
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir, reducers
from cinn_xdsl.passes.ordering.values import Value, value_of
from cinn_xdsl.passes.ordering.writer import KernelWriter, inserted, without

# A step down an outer axis should take several whole cache lines.
_COLUMN_VECTORS = 4
# What one thread of a GPU scans, where a row has many threads. Each level of totals is this much shorter.
_CHUNK, _LEVELS = 64, 2


def write_scan(w: KernelWriter, op: hlir.ScanOp, target: Target | Gpu) -> None:
    """Each row is scanned in NumPy's order, unless that would leave most of a GPU idle."""
    axis, dtype, reducer = op.axis.data, op.type.dtype.accumulator, op.reducer.data
    rows, length = without(op.type.shape, axis), op.type.shape[axis]
    vectors = 0 if product(op.type.shape[axis + 1 :]) == 1 else _COLUMN_VECTORS
    # The product of a chunk may overflow where no running product does.
    is_divided = (
        isinstance(target, Gpu)
        and estimate(product(rows)) < target.multiprocessors * target.threads
        and not (reducer == "mul" and dtype.kind == "f")
    )
    identity = value_of(reducers.identity(reducer, dtype)[0], dtype)
    # Only -0.0 leaves every float as it is when it is added.
    neutral = value_of(-0.0, dtype) if reducer == "add" and dtype.kind == "f" else identity

    def element(row: list[Expr], step: Expr) -> list[Expr]:
        return inserted(row, axis, length - 1 - step if op.reverse else step)

    def scan(
        count: Expr,
        read: Callable[[list[Expr], Expr], Value],
        write: Callable[[Value, list[Expr], Expr], None],
        exclusive: bool,
        levels: int,
    ) -> None:
        def run(row: list[Expr], start: Value, first: Expr, steps: Expr, writes: bool = True) -> Value:
            total = w.variable("total", start)
            with w.loop("j", steps) as j:
                if writes and exclusive:
                    write(w.load(total), row, first + j)
                w.store(w.load(total).combine(reducer, read(row, first + j).cast(dtype)), total)
                if writes and not exclusive:
                    write(w.load(total), row, first + j)
            return w.load(total)

        if not levels or (count.const or 2**63) <= 4 * _CHUNK:
            with w.phase("rows", rows, count, vectors) as row:
                run(row, identity if op.exclusive else neutral, Expr.of(0), count)
            return
        chunks = count.ceil_div(_CHUNK)
        totals, starts = (w.buffer(name, dtype, [chunks, *rows]) for name in ("totals", "starts"))
        with w.phase("totals", [chunks, *rows]) as (chunk, *row):
            steps = minimum(_CHUNK, count - chunk * _CHUNK)
            w.store(run(row, neutral, chunk * _CHUNK, steps, writes=False), totals, [chunk, *row])
        scan(
            chunks,
            lambda row, chunk: w.load(totals, [chunk, *row]),
            lambda value, row, chunk: w.store(value, starts, [chunk, *row]),
            True,
            levels - 1,
        )
        with w.phase("chunks", [chunks, *rows]) as (chunk, *row):
            run(row, w.load(starts, [chunk, *row]), chunk * _CHUNK, minimum(_CHUNK, count - chunk * _CHUNK))

    scan(
        length,
        lambda row, step: w.load(w.inputs[0], element(row, step)),
        lambda value, row, step: w.store(value, w.output, element(row, step)),
        bool(op.exclusive),
        _LEVELS if is_divided else 0,
    )
