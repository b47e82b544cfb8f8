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
from cinn_xdsl.passes.ordering.scatters import write_check, write_scatter
from cinn_xdsl.passes.ordering.scheduling import write_script
from cinn_xdsl.passes.ordering.sorts import write_sort
from cinn_xdsl.passes.ordering.writer import KernelWriter


def kernel_and_script(
    op: hlir.OrderingOp, name: str, symbols: Iterable[str], target: Target | Gpu, is_checked: bool
) -> list[Operation]:
    """A scatter takes its input last, and leaves its indices to `index_check` if it `is_checked`."""
    inputs = op.operands[1:] if isinstance(op, hlir.ScatterOp) else op.operands
    writer = KernelWriter(op, name, symbols, inputs, op.results)
    if op.type.size == 0 and not isinstance(op, hlir.ScatterOp):
        return [writer.kernel]
    if isinstance(op, hlir.ScanOp):
        write_scan(writer, op, target)
    elif isinstance(op, hlir.SortingOp):
        write_sort(writer, op)
    elif isinstance(op, hlir.ScatterOp):
        write_scatter(writer, op, is_checked)
    return [writer.kernel, write_script(writer.kernel, writer.phases, target)]


def index_check(
    op: hlir.ScatterOp, name: str, symbols: Iterable[str], target: Target | Gpu
) -> list[Operation]:
    """A kernel with no outputs, which fails if the scatter would, and its script."""
    write_check(writer := KernelWriter(op, name, symbols, [op.indices], []), op)
    return [writer.kernel, write_script(writer.kernel, writer.phases, target)]
