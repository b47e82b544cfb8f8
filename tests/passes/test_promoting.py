"""The builder of passes gives NumPy's dtypes, shapes and values."""

import itertools

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import cinn_xdsl as cinn
from cinn_xdsl.dialects import hlir
from cinn_xdsl.passes import Builder, DType

CASES = [
    (lambda b, x, y: b.apply(hlir.AddOp, x, y), np.add),
    (lambda b, x, y: b.apply(hlir.DivOp, x, y), np.divide),
    (lambda b, x, y: b.apply(hlir.LessOp, x, y), np.less),
    (lambda b, x, y: b.apply(hlir.MulOp, 0.5, x), lambda x, y: 0.5 * x),
    (lambda b, x, y: b.apply(hlir.MulOp, x, 3), lambda x, y: x * 3),
    (lambda b, x, y: b.apply(hlir.MulOp, x, np.float32(3)), lambda x, y: x * np.float32(3)),
    (lambda b, x, y: b.apply(hlir.MaxOp, x, np.arange(3)), lambda x, y: np.maximum(x, np.arange(3))),
    (lambda b, x, y: b.apply(hlir.SqrtOp, x), lambda x, y: np.sqrt(x)),
    (lambda b, x, y: b.apply(hlir.LdexpOp, x, 2), lambda x, y: np.ldexp(x, 2)),
    (lambda b, x, y: b.select(y, x, y), lambda x, y: np.where(y, x, y)),
    (lambda b, x, y: b.select(y, 1, 2.5), lambda x, y: np.where(y, 1, 2.5)),
    (lambda b, x, y: b.reduce(hlir.SumOp, x, -1, keepdims=True), lambda x, y: x.sum(-1, keepdims=True)),
    (lambda b, x, y: b.reduce(hlir.AnyOp, x), lambda x, y: x.any()),
    (lambda b, x, y: b.mean(x, 0), lambda x, y: x.mean(0)),
    (lambda b, x, y: b.variance(y), lambda x, y: y.var()),
    (lambda b, x, y: b.concat([b.ravel(x), y]), lambda x, y: np.concatenate([x.ravel(), y])),
]


def evaluate(formula, *arrays):
    block = Block(arg_types=[hlir.TensorType.of(DType.of(array.dtype), array.shape) for array in arrays])
    block.add_op(end := ReturnOp(formula(Builder(block.add_op), *block.args)))
    module = ModuleOp([FuncOp("main", (block.arg_types, end.operand_types), Region(block))])
    return cinn.compile(module, target="reference")(*arrays)


@pytest.mark.parametrize(("first", "second"), list(itertools.product(["?", "u1", "i4", "f4"], ["i1", "f2"])))
def test_as_numpy(first, second):
    x, y = np.array([[1], [4]]).astype(first), np.array([3, 1, 2]).astype(second)
    for formula, function in CASES:
        np.testing.assert_allclose(evaluate(formula, x, y), function(x, y), rtol=1e-3, strict=True)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda b, x: b.apply(hlir.SumOp, x), "apply takes a class of elementwise op"),
        (lambda b, x: b.apply(hlir.AddOp, x), "hlir.add takes 2 operands, but got 1"),
        (lambda b, x: b.apply(hlir.AddOp, x, hlir.NegOp(x)), "an operand is a value, a number or an array"),
        (lambda b, x: b.apply(hlir.CastOp, x), "hlir.cast needs the dtype of its result"),
        (lambda b, x: b.apply(hlir.LessOp, x, np.uint64(1)), "hlir.less cannot take i64 and u64"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(cinn.CinnError, match=message):
        evaluate(formula, np.arange(3))
