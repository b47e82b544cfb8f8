"""The kernels of scans, sorts and scatters.

Each is a series of phases. A phase is a nest of loops whose iterations are independent, around serial work.
So one small schedule, of the public primitives, serves them all.
"""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation

from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir
from cinn_xdsl.passes.ordering.scans import write_scan
from cinn_xdsl.passes.ordering.scatters import write_scatter
from cinn_xdsl.passes.ordering.scheduling import write_script
from cinn_xdsl.passes.ordering.sorts import write_sort
from cinn_xdsl.passes.ordering.writer import KernelWriter


def kernel_and_script(
    op: hlir.OrderingOp, name: str, symbols: Iterable[str], target: Target | Gpu
) -> list[Operation]:
    writer = KernelWriter(op, name, symbols)
    if op.type.size == 0 and not isinstance(op, hlir.ScatterOp):
        return [writer.kernel]
    if isinstance(op, hlir.ScanOp):
        write_scan(writer, op, target)
    elif isinstance(op, hlir.SortingOp):
        write_sort(writer, op)
    elif isinstance(op, hlir.ScatterOp):
        write_scatter(writer, op)
    return [writer.kernel, write_script(writer.kernel, writer.phases, target)]
