"""The automatic schedule for a GPU.

It brings every kernel to one form. The outer loops are blocks. Within a block, a loop of each nest runs down
the rows, along `threadIdx.y`, and the innermost loops run along a row, along `threadIdx.x` and in vectors.
A contraction has a schedule of its own.
"""

from __future__ import annotations

import logging

from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.gpu import blocks, coalescing, contractions, registers, shapes, threads, unrolling
from cinn_xdsl.schedule.gpu.buckets import choose_buckets
from cinn_xdsl.schedule.gpu.layout import Layout
from cinn_xdsl.schedule.tactics import nests
from cinn_xdsl.schedule.tactics.writing import Bucket, Strategy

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
TILED = Strategy[Layout](tactics=(contractions.tile_contraction,), essential=contractions.tile_contraction)


def strategy_for(kernel: sched.KernelOp) -> Strategy[Layout]:
    return STRATEGY if contractions.matmul_of(kernel) is None else TILED


def write_scripts(kernel: sched.KernelOp, gpu: Gpu, grid_reduce: bool) -> list[sched.ScriptOp]:
    def layout(bucket: Bucket) -> Layout:
        return Layout(bucket.typical, gpu, grid_reduce)

    buckets = choose_buckets(kernel, gpu)
    if strategy_for(kernel) is TILED:
        try:
            return TILED.write_scripts(kernel, buckets, layout)
        except ScheduleError as refusal:
            logging.getLogger(__name__).info("@%s omits tile_contraction: %s", kernel.label, refusal)
    return STRATEGY.write_scripts(kernel, buckets, layout)
