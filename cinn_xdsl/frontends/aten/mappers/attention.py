"""Scaled dot-product attention for a CPU. Tensors are [batch, head, position, feature]."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.formulas import like, summed, wide
from cinn_xdsl.frontends.aten.mappers.operands import maps
from cinn_xdsl.frontends.aten.mappers.softmax import exponentials
from cinn_xdsl.frontends.aten.nodes import SHAPES
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported

# Our kernels store all the scores, and PyTorch's only a block. Beyond this many, the memory matters more.
_MOST_SCORES = 2**26


class _Attention:
    """What the two directions share. A head of keys and values may serve a run of heads of queries."""

    def __init__(self, b: ModelBuilder, node: MappedNode) -> None:
        self._b, self._given, shapes = b, node.attributes, node.attributes[SHAPES]
        if math.prod(shapes["query"][:3]) * shapes["key"][2] > _MOST_SCORES:
            raise Unsupported("its scores would take too much memory")
        self.q, self.k, self.v = (wide(b, node.attributes[name]) for name in ("query", "key", "value"))
        (batch, self._heads, _, features), (keys_batch, self._shared, *_) = map(
            shape_of, (self.q.value, self.k.value)
        )
        if batch != keys_batch or shape_of(self.v.value)[:2] != (batch, self._shared):
            raise Unsupported("its queries, keys and values differ in their batches or heads")
        if (scale := node.attributes["scale"]) is None and features.const:
            scale = 1 / math.sqrt(features.const)
        self.scale = (
            1 / like(b, features, self.q).apply(hlir.SqrtOp) if scale is None else like(b, scale, self.q)
        )

    def scores(self) -> Term:
        b = self._b
        scores = self.product(self.q, self.transposed(self.k)) * self.scale
        if (mask := self._given["attn_mask"]) is not None:
            scores += like(b, mask, scores)
        if self._given["is_causal"]:
            queries, keys = shape_of(scores.value)[2:]
            scores = scores.where(b.positions(keys) <= b.positions(queries, 1), -math.inf)
        return scores

    def transposed(self, x: Term) -> Term:
        return Term(self._b, self._b.moveaxis(x.value, 3, 2))

    def product(self, x: Term, shared: Term) -> Term:
        result = self._b.matmul(self._stacked(x).value, shared.value)
        return Term(self._b, self._b.reshape(result, [*shape_of(x.value)[:3], shape_of(result)[3]]))

    def gathered(self, x: Term, y: Term) -> Term:
        """The transpose of `x` times `y`, summed over the heads that share one."""
        return Term(self._b, self._b.matmul(self.transposed(self._stacked(x)).value, self._stacked(y).value))

    def _stacked(self, x: Term) -> Term:
        """The rows of each run of heads as one matrix."""
        if self._heads == self._shared:
            return x
        batch, _, rows, columns = shape_of(x.value)
        shape = [batch, self._shared, self._heads // self._shared * rows, columns]
        return Term(self._b, self._b.reshape(x.value, shape))


@maps("_scaled_dot_product_flash_attention_for_cpu")
def _attention(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    """PyTorch runs it, and its gradient, if the first call has more than 2^26 scores."""
    attention = _Attention(b, node)
    exps, total, top = exponentials(b, attention.scores(), 3)
    logsumexp = top + total.apply(hlir.LogOp)
    return [(attention.product(exps, attention.v) / total).value, b.squeeze(logsumexp.value, 3)]


@maps("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    attention = _Attention(b, node)
    gradient, out = (wide(b, node.attributes[name]) for name in ("grad_out", "out"))
    scores = attention.scores()
    weights = (scores - like(b, b.expand_dims(node.attributes["logsumexp"], 3), scores)).apply(hlir.ExpOp)
    of_weights = attention.product(gradient, attention.transposed(attention.v))
    of_scores = weights * (of_weights - summed(b, gradient * out, 3))
    return [
        (attention.product(of_scores, attention.k) * attention.scale).value,
        (attention.gathered(of_scores, attention.q) * attention.scale).value,
        attention.gathered(weights, gradient).value,
    ]
