"""Kernels that copy a buffer, where a loop, an update or a result needs one of its own."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from cinn_xdsl.analysis.launches import describe
from cinn_xdsl.analysis.origins import COPY
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop, sched
from cinn_xdsl.dialects.contents import whole_extents
from cinn_xdsl.dialects.hlir.loops import variables_within
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.passes.lowering.grid import lower_kernel
from cinn_xdsl.passes.lowering.launches import spread
from cinn_xdsl.schedule.editing import Editor, nested, over_elements, variables_of


class Copies:
    def __init__(self, target: Target | Gpu, labels: Names, host: FuncOp) -> None:
        """`labels` has the names of the other kernels."""
        self._target, self._labels, self._host = target, labels, host
        self._kernels: dict[loop.BufferType, loop.KernelOp] = {}

    def into_new(self, scope: str, source: SSAValue) -> tuple[loop.AllocOp, loop.LaunchOp]:
        alloc = loop.AllocOp(scope, loop.buffer_of(source))
        return alloc, self.into(alloc.result, source)

    def into(self, destination: SSAValue, source: SSAValue) -> loop.LaunchOp:
        type = loop.buffer_of(destination)
        if type not in self._kernels:
            self._kernels[type] = self._kernel(type)
        return loop.LaunchOp(self._kernels[type].label, [source, destination])

    def launched_by(self, host: FuncOp) -> list[loop.KernelOp]:
        names = {op.callee for op in host.walk() if isinstance(op, loop.LaunchOp)}
        return [kernel for kernel in self._kernels.values() if kernel.label in names]

    def _kernel(self, type: loop.BufferType) -> loop.KernelOp:
        kernel = sched.KernelOp(self._labels.fresh(COPY), Block(arg_types=[type, type]), 1)
        source, destination = kernel.args
        source.name_hint, destination.name_hint = "source", "out"
        editor = Editor(kernel)
        editor.variables = Names([*whole_extents(self._host.args), *variables_within(self._host)])
        nest = over_elements(editor, type.shape)
        load = sched.LoadOp(source, variables_of(nest))
        store = sched.StoreOp(load.result, destination, variables_of(nest))
        kernel.body.block.add_op(nested(nest, editor.block("copy", [load, store], self._host)))
        inherit_location(kernel.walk(), self._host)
        describe(kernel)
        spread(kernel, nest, self._target)
        return lower_kernel(kernel, self._target)
