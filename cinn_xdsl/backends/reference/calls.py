"""What the reference evaluator runs for a custom call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from cinn_xdsl.backends.llvm.module import translate
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import symbols_of
from cinn_xdsl.dialects.hlir.base import Array, Symbols
from cinn_xdsl.dialects.locations import blaming
from cinn_xdsl.dialects.module import set_stage
from cinn_xdsl.frontends.custom import registry
from cinn_xdsl.frontends.custom.kernels import Call, Kernel, ReferenceKernel
from cinn_xdsl.frontends.custom.natives import CudaKernel
from cinn_xdsl.passes.custom_calls import put_kernel
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.runtime.executable import Executable

Meaning: TypeAlias = Callable[[Sequence[Array], Symbols], Sequence[Array]]

_PREFERRED = "reference", "cpu", None, "cuda"


def meaning_of(op: hlir.CustomCallOp) -> Meaning:
    """Its NumPy function if it has one. Otherwise a kernel that a CPU can run, without the user's scripts."""
    with blaming(op):
        call = Call.of(op)
        kernels = [kernel for kernel in registry.serving(call) if not isinstance(kernel, CudaKernel)]
        if not kernels:
            raise registry.no_match(call, "reference")
        kernel = min(kernels, key=lambda kernel: _PREFERRED.index(kernel.key.target))
        return (
            partial(_in_numpy, kernel, op) if isinstance(kernel, ReferenceKernel) else _compiled(kernel, op)
        )


def _in_numpy(
    kernel: ReferenceKernel, op: hlir.CustomCallOp, operands: Sequence[Array], symbols: Symbols
) -> list[Array]:
    with blaming(op):
        # An operand may be the caller's own array.
        read_only = [np.broadcast_to(operand, operand.shape) for operand in operands]
        given = Call.of(op).apply(kernel.function, read_only, "NumPy function")
        several = given if isinstance(given, tuple | list) else [] if given is None else [given]
        results = list(map(np.asarray, several))
        found = [f"{result.dtype}{list(result.shape)}" for result in results]
        types = map(hlir.type_of, op.outputs)
        expected = [
            f"{type.dtype.numpy}{[extent.evaluate(symbols) for extent in type.shape]}" for type in types
        ]
        if found != expected:
            raise CinnValueError(
                f"the NumPy function of `{kernel.name}` gave ({', '.join(found)}), "
                f"but this call has ({', '.join(expected)})"
            )
        return results


def _compiled(kernel: Kernel, op: hlir.CustomCallOp) -> Meaning:
    # The operands need not show a symbol as a whole extent, so an empty input carries each.
    names = sorted(symbols_of(op))
    body = Block(arg_types=[*op.operand_types, *(hlir.TensorType.of(DType.u8, [0, name]) for name in names)])
    call = op.clone()
    call.operands = body.args[: len(op.inputs)]
    body.add_ops([call, ReturnOp(*call.results)])
    module = ModuleOp([FuncOp("main", (body.arg_types, call.result_types), Region(body))])
    put_kernel(kernel, call, "reference", None)
    set_stage(module, "fused")
    run_pipeline(module)
    executable = Executable(*translate(module), Target.host())

    def run(operands: Sequence[Array], symbols: Symbols) -> Sequence[Array]:
        results: Any = executable(*operands, *(np.empty((0, symbols[name]), np.uint8) for name in names))
        return results if isinstance(results, tuple) else [results]

    return run
