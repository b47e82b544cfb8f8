"""The numeric ops of `ai.onnx.ml` that prepare features, and its linear models."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import chosen, maps
from cinn_xdsl.frontends.onnx.mappers.pools import lp_norm


def listed(node: MappedNode, *names: str, default: Any = None) -> NDArray[Any]:
    """The first of these attributes that the node has, as a vector."""
    found = next((node.attributes[name] for name in names if name in node.attributes), default)
    if found is None:
        if any(name.endswith("strings") for name in node.attributes):
            raise Unsupported("tensors of strings are not supported")
        raise CinnValueError(f"it needs the attribute `{'` or `'.join(names)}`")
    return np.ravel(found)


def rows_of(b: ModelBuilder, x: SSAValue) -> SSAValue:
    """As a matrix of samples. A vector is one."""
    shape = shape_of(x)
    return b.reshape(x, [shape[0], product(shape[1:])] if len(shape) > 1 else [1, product(shape)])


def _table(b: ModelBuilder, values: NDArray[Any], dtype: DType) -> Term:
    return Term(b, b.constant(values, dtype))


def _softmax(scores: Term) -> Term:
    return Term(scores.builder, scores.builder.emit(hlir.SoftmaxOp(scores.value, [1])))


def transformed(node: MappedNode, scores: Term) -> Term:
    """With the node's `post_transform`, which is a name or its number."""
    transforms: dict[str, Callable[[Term], Term] | None] = {
        "NONE": lambda x: x,
        "SOFTMAX": _softmax,
        "LOGISTIC": lambda x: Term(x.builder, x.builder.emit(hlir.SigmoidOp(x.value))),
        "SOFTMAX_ZERO": None,
        "PROBIT": None,
    }
    transform = chosen(node, "post_transform", {**transforms, **dict(enumerate(transforms.values()))}, "NONE")
    if transform is None:
        raise Unsupported("the transforms SOFTMAX_ZERO and PROBIT are not supported")
    return transform(scores)


def best_labels(b: ModelBuilder, labels: NDArray[Any], scores: Term) -> SSAValue:
    return b.take(b.constant(labels, DType.i64), b.reduce(hlir.ArgMaxOp, scores.value, 1), 0)


@maps("ai.onnx.ml.ArrayFeatureExtractor")
def _extract(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, indices = node.inputs
    return b.take(rows_of(b, x) if len(shape_of(x)) == 1 else x, b.ravel(indices), -1)


@maps("ai.onnx.ml.Binarizer")
def _binarize(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    return (Term(b, x).cast(DType.f64) > float(node.attributes.get("threshold", 0.0))).cast(dtype_of(x)).value


@maps("ai.onnx.ml.Scaler")
def _scale(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    dtype = DType.f64 if dtype_of(x) is DType.f64 else DType.f32
    offset, scale = (_table(b, listed(node, name), dtype) for name in ("offset", "scale"))
    return ((Term(b, x).cast(dtype) - offset) * scale).cast(DType.f32).value


@maps("ai.onnx.ml.Normalizer")
def _normalize(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = Term(b, node.inputs[0]).cast(DType.f32)
    if p := chosen(node, "norm", {"MAX": 0, "L1": 1, "L2": 2}, "MAX"):
        norm = lp_norm(x, p, lambda powers: b.reduce(hlir.SumOp, powers, -1, keepdims=True))
    else:
        norm = Term(b, b.reduce(hlir.ReduceMaxOp, x.value, -1, keepdims=True))
    return (x / norm).where(norm.differs(0), x).value


@maps("ai.onnx.ml.Imputer")
def _impute(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, dtype = Term(b, node.inputs[0]), dtype_of(node.inputs[0])
    kind = "float" if dtype.kind == "f" else "int64"
    missing = node.attributes.get(f"replaced_value_{kind}", 0)
    is_missing = x.differs(x) if np.isnan(missing) else x.equals(missing)
    return _table(b, listed(node, f"imputed_value_{kind}s"), dtype).where(is_missing, x).value


@maps("ai.onnx.ml.FeatureVectorizer")
def _vectorize(b: ModelBuilder, node: MappedNode) -> SSAValue:
    if len(widths := listed(node, "inputdimensions")) != len(node.inputs):
        raise CinnValueError(f"it has {len(node.inputs)} inputs, but {len(widths)} `inputdimensions`")
    return b.concat(
        [b.crop(rows_of(b, b.cast(x, DType.f32)), 1, 0, int(n)) for x, n in zip(node.inputs, widths)], 1
    )


@maps("ai.onnx.ml.OneHotEncoder")
def _one_hot(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """Categories are integers, and `zeros` must be 1."""
    if not node.attributes.get("zeros", 1):
        raise Unsupported("an unknown category cannot be made an error")
    x = Term(b, b.expand_dims(node.inputs[0], -1)).cast(DType.i64)
    return x.equals(_table(b, listed(node, "cats_int64s"), DType.i64)).cast(DType.f32).value


@maps("ai.onnx.ml.LabelEncoder")
def _encode(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """Keys and values are numbers."""
    if node.version < 2:
        raise Unsupported("tensors of strings are not supported")
    keys, values = (
        listed(node, *(f"{part}_{kind}" for kind in ("tensor", "int64s", "floats")))
        for part in ("keys", "values")
    )
    if len(keys) != len(values) or not len(keys):
        raise CinnValueError(f"it has {len(keys)} keys and {len(values)} values")
    dtype = DType.f32 if "values_floats" in node.attributes else DType.of(values.dtype)
    name, default = ("default_float", -0.0) if dtype.kind == "f" else ("default_int64", -1)
    answers = np.concatenate([listed(node, "default_tensor", name, default=default)[:1], values])
    x = Term(b, b.expand_dims(node.inputs[0], -1))
    table = _table(b, keys, dtype_of(x.value))
    matches = x.equals(table) | (x.differs(x) & table.differs(table))
    last = b.reduce(hlir.ReduceMaxOp, (b.positions(len(keys)) + 1).where(matches, 0).value, -1)
    return b.take(b.constant(answers, dtype), last, 0)


def _linear_scores(b: ModelBuilder, node: MappedNode, count: int) -> Term:
    x = rows_of(b, b.cast(node.inputs[0], DType.f32))
    weights = b.reshape(b.constant(listed(node, "coefficients"), DType.f32), [count, -1])
    intercepts = b.broadcast(b.constant(listed(node, "intercepts", default=0), DType.f32), [count])
    return Term(b, b.matmul(x, b.transpose(weights))) + intercepts


@maps("ai.onnx.ml.LinearRegressor")
def _linear_regressor(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return transformed(node, _linear_scores(b, node, node.attributes.get("targets", 1))).value


@maps("ai.onnx.ml.LinearClassifier")
def _linear_classifier(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    """Labels are integers, and each has its own score."""
    labels = listed(node, "classlabels_ints")
    if len(listed(node, "intercepts")) != len(labels):
        raise Unsupported("the classes do not each have an intercept and coefficients")
    scores = _linear_scores(b, node, len(labels))
    return [best_labels(b, labels, scores), transformed(node, scores).value]
