"""The host function's call of a kernel that a user wrote in C or CUDA."""

from __future__ import annotations

from xdsl.irdl import AttrSizedOperandSegments, irdl_op_definition, var_operand_def

from cinn_xdsl.dialects.directives import Untyped, untyped
from cinn_xdsl.dialects.loop.types import BufferType
from cinn_xdsl.dialects.native_calls import CUDA_FORMAT, NativeCall

_BUFFERS = f"`(` {untyped('inputs')} `)` `->` `(` {untyped('outputs')} `)`"


@irdl_op_definition
class NativeCallOp(NativeCall):
    """Runs a native kernel to its end. It reads the `inputs`, and writes all of the `outputs`.

    A C function that gives a status other than 0 ends the host function, and the call raises.
    """

    name = "loop.native_call"
    inputs = var_operand_def(BufferType)
    outputs = var_operand_def(BufferType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (Untyped,)
    assembly_format = f"$title $function {_BUFFERS} {CUDA_FORMAT} attr-dict"
