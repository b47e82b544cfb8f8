"""The automatic schedule for a GPU.

It brings every kernel to one form. The outer loops are blocks. Within a block, a loop of each nest runs down
the rows, along `threadIdx.y`, and the innermost loops run along a row, along `threadIdx.x` and in vectors.
"""

from __future__ import annotations

from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.gpu import blocks, coalescing, registers, shapes, threads, unrolling
from cinn_xdsl.schedule.gpu.buckets import choose_buckets
from cinn_xdsl.schedule.gpu.layout import Layout
from cinn_xdsl.schedule.tactics import nests
from cinn_xdsl.schedule.tactics.writing import Strategy

STRATEGY = Strategy[Layout](
    tactics=(
        registers.inline_large_temporaries,
        nests.order_by_stores,
        nests.merge_loops,
        coalescing.sink_columns,
        coalescing.transpose_tiles,
        coalescing.flatten_nests,
        registers.take_two_passes,
        registers.keep_rows,
        shapes.choose_shape,
        threads.group_samples,
        threads.vectorize,
        blocks.divide_into_blocks,
        threads.spread_along_rows,
        threads.spread_down_rows,
        threads.cascade_sums,
        threads.accumulate_in_threads,
        unrolling.unroll,
    ),
    essential=threads.cascade_sums,
)


def write_scripts(kernel: sched.KernelOp, gpu: Gpu, grid_reduce: bool) -> list[sched.ScriptOp]:
    buckets = choose_buckets(kernel, gpu)
    return STRATEGY.write_scripts(kernel, buckets, lambda bucket: Layout(bucket.typical, gpu, grid_reduce))
