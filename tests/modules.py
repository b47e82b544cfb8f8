"""Small hlir modules for tests, from text or from the builder."""

import re
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.frontends.builder import Builder

ROOT = Path(__file__).parent.parent
SOFTMAX = ROOT / "examples" / "softmax.mlir"


def parse(text):
    """The module in `text`, where `<f32[n]>` is short for `!hlir.tensor<f32[n]>`."""
    return parse_module(re.sub(r"(?<!\w)(<\w+\[.*?\]>)", r"!hlir.tensor\1", text), "test.mlir")


def build(function, *arrays):
    """The module of `function(builder, *values)`, with inputs of the types of `arrays` or specs."""
    block = Block(arg_types=[hlir.TensorType.of(DType.of(array.dtype), array.shape) for array in arrays])
    results = function(Builder(block.add_op), *block.args)
    block.add_op(end := ReturnOp(*(results if isinstance(results, tuple) else [results])))
    return ModuleOp([FuncOp("main", (block.arg_types, end.operand_types), Region(block))])
