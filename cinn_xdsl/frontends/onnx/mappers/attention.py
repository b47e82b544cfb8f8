"""Scaled dot-product attention."""

from __future__ import annotations

import math
from functools import reduce
from operator import and_

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import describe
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder
from cinn_xdsl.frontends.onnx.mappers.operands import chosen, maps, widened
from cinn_xdsl.frontends.onnx.tensors import dtype_named


def _by_head(b: ModelBuilder, node: MappedNode, value: SSAValue, count: str) -> SSAValue:
    """As [batch, head, position, feature]."""
    shape = shape_of(value)
    if len(shape) == 4:
        return value
    if len(shape) != 3 or node.attributes.get(count, 0) < 1:
        raise CinnValueError(f"an input of shape {describe(shape)} needs 4 axes, or 3 and `{count}`")
    heads = node.attributes[count]
    b.require([-(shape[2] % heads)], f"cannot split {shape[2]} features among {heads} heads")
    return b.moveaxis(b.reshape(value, [*shape[:2], heads, shape[2] // heads]), 2, 1)


def _shared_matmul(b: ModelBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    """Each head of `y` serves a run of the heads of `x`, without being copied."""
    (batch, heads, *matrix), shared = shape_of(x), shape_of(y)[1]
    if heads == shared:
        return b.matmul(x, y)
    b.require([-(heads % shared)], f"{heads} heads of queries cannot share {shared} heads of keys")
    grouped = b.matmul(b.reshape(x, [batch, shared, heads // shared, *matrix]), b.expand_dims(y, 2))
    return b.reshape(grouped, [batch, heads, *shape_of(grouped)[3:]])


def _bias(b: ModelBuilder, node: MappedNode, scores: SSAValue, past: Expr) -> tuple[Term | None, bool]:
    """What is added to the scores, and whether it might hide every key from a query."""
    (*_, queries, keys), dtype = shape_of(scores), dtype_of(scores)
    mask, lengths, bias = node.input(3), node.input(6), None
    key, query, allowed = b.positions(keys), b.positions(queries, 1) + past, []
    if lengths is not None:
        length = Term(b, b.expand_dims(lengths, (1, 2, 3)))
        allowed.append(key < length)
        query += length - queries
    left, right = (node.attributes.get(f"{side}_window_size", -1) for side in ("left", "right"))
    if min(left, right) < -1:
        raise CinnValueError(f"the sizes of the window must be -1 or more, but are {left} and {right}")
    if left >= 0:
        allowed.append(query - key <= left)
    if (right := 0 if node.attributes.get("is_causal") else right) >= 0:
        allowed.append(key - query <= right)
    if mask is not None:
        is_flag = dtype_of(mask) is DType.bool
        mask, zeros = mask if is_flag else b.cast(mask, dtype), [ZERO] * len(shape_of(mask))
        if zeros and shape_of(mask)[-1] != keys:
            missing = keys - shape_of(mask)[-1]
            mask = b.pad(mask, zeros, [*zeros[1:], missing], fill=0 if is_flag else -math.inf)
        if is_flag:
            allowed.append(Term(b, mask))
        else:
            bias = Term(b, mask)
    if allowed:
        bias = (bias or Term(b, b.constant(0, dtype))).where(reduce(and_, allowed), -math.inf)
    return bias, mask is not None or lengths is not None or left >= 0


@maps("Attention")
def _attention(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    q = _by_head(b, node, node.inputs[0], "q_num_heads")
    k, v = (_by_head(b, node, each, "kv_num_heads") for each in node.inputs[1:3])
    dtype, past = dtype_of(q), ZERO
    if (node.input(4) is None) != (node.input(5) is None) or None not in (node.input(4), node.input(6)):
        raise CinnValueError("`past_key` and `past_value` go together, and not with `nonpad_kv_seqlen`")
    if node.input(4) is not None:
        k, v = b.concat([node.inputs[4], k], 2), b.concat([node.inputs[5], v], 2)
        past = shape_of(node.inputs[4])[2]
    scale = node.attributes.get("scale")
    scale = max(b.number(shape_of(q)[3]), 1) ** -0.5 if scale is None else scale
    raw = Term(b, _shared_matmul(b, widened(b, q), b.moveaxis(widened(b, k), 3, 2))) * scale
    cap = node.attributes.get("softcap", 0.0)
    capped = (raw / cap).apply(hlir.TanhOp) * cap if cap > 0 else raw
    bias, may_hide_all = _bias(b, node, raw.value, past)
    biased = capped if bias is None else capped + b.broadcast(bias.value, shape_of(raw.value))
    precision = dtype_named(code) if (code := node.attributes.get("softmax_precision")) else dtype
    weights = Term(b, b.emit(hlir.SoftmaxOp(biased.cast(precision.accumulator).value, [3]))).cast(
        dtype.accumulator
    )
    if bias is not None and may_hide_all:
        rows = b.expand_dims(bias.value, range(4 - len(shape_of(bias.value))))
        weights = weights.where(
            Term(b, b.reduce(hlir.ReduceMaxOp, rows, 3, keepdims=True)).differs(-math.inf), 0
        )
    y = _shared_matmul(b, weights.value, b.cast(v, dtype.accumulator))
    if len(shape_of(node.inputs[0])) == 3:
        batch, heads, queries, features = shape_of(y)
        y = b.reshape(b.moveaxis(y, 1, 2), [batch, queries, heads * features])
    shown = chosen(node, "qk_matmul_output_mode", dict(enumerate([raw, capped, biased, weights])), 0)
    return [b.cast(y, dtype), k, v, shown.cast(dtype).value][: node.output_count]
