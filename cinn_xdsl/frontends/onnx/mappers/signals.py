"""Fourier transforms, as products with the matrix of the roots of unity, and mel filters."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import describe, normal_axis
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import extent_in, int_in, maps, scalar
from cinn_xdsl.frontends.onnx.tensors import dtype_named

# A longer transform is split into two rounds of shorter ones, if its length has a factor.
_LONGEST_DIRECT = 64

Complex = tuple[Term, Term | None]
"""The real part, and the imaginary part unless it is zero."""


def _roots(b: ModelBuilder, rows: Expr, columns: Expr, length: Expr, sign: int) -> tuple[Term, Term]:
    """`exp(sign * 2 pi i * row * column / length)`."""
    turns = (b.positions(rows, 1) * b.positions(columns) % length).cast(DType.f64) / length
    angle = turns * (sign * 2 * math.pi)
    return angle.apply(hlir.CosOp), angle.apply(hlir.SinOp)


def _times(x: Complex, y: tuple[Term, Term], times: Callable[[Term, Term], Term]) -> tuple[Term, Term]:
    real, imaginary = times(x[0], y[0]), times(x[0], y[1])
    return (real, imaginary) if x[1] is None else (real - times(x[1], y[1]), imaginary + times(x[1], y[0]))


def _viewed(x: Complex, view: Callable[[SSAValue], SSAValue]) -> Complex:
    real, imaginary = x
    return Term(real.builder, view(real.value)), imaginary and Term(real.builder, view(imaginary.value))


def _transform(b: ModelBuilder, x: Complex, sign: int) -> Complex:
    """Along the last axis, unscaled, by Cooley and Tukey's method."""
    *batch, length = shape_of(x[0].value)
    size = length.const or 0
    factor = next((f for f in range(math.isqrt(size), 1, -1) if size % f == 0), None)
    if size <= _LONGEST_DIRECT or factor is None:
        roots = _roots(b, length, length, length, sign)
        return _times(x, roots, lambda p, q: Term(b, b.matmul(p.value, q.value)))
    rest = length // factor
    x = _transform(b, _viewed(x, lambda v: b.moveaxis(b.reshape(v, [*batch, factor, rest]), -1, -2)), sign)
    x = _times(x, _roots(b, rest, Expr.of(factor), length, sign), operator.mul)
    x = _transform(b, _viewed(x, lambda v: b.moveaxis(v, -1, -2)), sign)
    return _viewed(x, lambda v: b.reshape(b.moveaxis(v, -1, -2), [*batch, length]))


def _parts(b: ModelBuilder, x: SSAValue) -> Complex:
    """In f64, since the error of a transform is relative to its largest element."""
    if len(shape := shape_of(x)) < 2 or shape[-1] not in (1, 2):
        raise CinnValueError(f"the last axis of a signal must have 1 or 2 elements, unlike {describe(shape)}")
    real, *others = (
        Term(b, b.squeeze(part, -1)) for part in b.split(b.cast(x, DType.f64), b.number(shape[-1]), -1)
    )
    return real, others[0] if others else None


def _joined(b: ModelBuilder, x: Complex, dtype: DType) -> SSAValue:
    return b.stack([part.cast(dtype).value for part in x if part is not None], -1)


def _spectrum(b: ModelBuilder, x: Complex, is_onesided: bool) -> Complex:
    half = shape_of(x[0].value)[-1] // 2 + 1
    whole = _transform(b, x, -1)
    return _viewed(whole, lambda v: b.crop(v, len(shape_of(v)) - 1, 0, half)) if is_onesided else whole


@maps("DFT")
def _dft(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """A length that is prime or symbolic takes quadratic time. An inverse must be one-sided, with a real
    result: ONNX's tests of the complex one expect NumPy's rounding errors, which we do not reproduce."""
    x, is_inverse, is_onesided = (
        node.inputs[0],
        node.attributes.get("inverse"),
        node.attributes.get("onesided"),
    )
    if is_inverse and not is_onesided:
        raise Unsupported("an inverse must be one-sided")
    stated = node.attributes.get("axis", 1 if node.version < 20 else -2)
    last = len(shape_of(x)) - 2
    axis = normal_axis(stated if node.input(2) is None else int_in(b, node.inputs[2], "axis"), last + 2)
    if axis > last:
        raise CinnValueError("the last axis holds the parts of a number, and cannot be transformed")
    length = shape_of(x)[axis] * 2 - 2 if is_inverse else shape_of(x)[axis]
    length = length if node.input(1) is None else extent_in(b, node.inputs[1], "dft_length")
    b.require([length - 1], f"cannot transform a signal of length {length}")
    signal = _viewed(_parts(b, b.moveaxis(x, axis, last)), lambda v: b.crop(v, last, 0, length))
    if not is_inverse:
        result = _spectrum(b, signal, bool(is_onesided))
    else:
        share = Term(b, b.constant(1, DType.f64)) / length
        # The real part of the result is the same if each frequency also stands for its mirror image.
        twice = b.positions(length) * 2
        share = (share * 2).where((twice > 0) & (twice < length), share).where(twice <= length, 0)
        result = _transform(b, _viewed(signal, lambda v: (share * v).value), 1)[0], None
    return b.moveaxis(_joined(b, result, dtype_of(x)), last, axis)


@maps("STFT")
def _stft(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, step, window, stated = map(node.input, range(4))
    signal = _parts(b, x)
    length = shape_of(signal[0].value)[-1] if window is None else product(shape_of(window))
    length = length if stated is None else extent_in(b, stated, "frame_length")
    frames = _viewed(signal, lambda v: b.windows(v, [length], [int_in(b, step, "frame_step")]))
    if window is not None:
        weights = Term(b, b.conform(window, [length], "the window must be as long as a frame")).cast(
            DType.f64
        )
        frames = _viewed(frames, lambda v: (weights * v).value)
    return _joined(b, _spectrum(b, frames, bool(node.attributes.get("onesided", 1))), dtype_of(x))


@maps("MelWeightMatrix")
def _mel_weight_matrix(b: ModelBuilder, node: MappedNode) -> SSAValue:
    bands, length = extent_in(b, node.inputs[0], "num_mel_bins"), extent_in(b, node.inputs[1], "dft_length")
    b.require([bands, length], "the numbers of bins must not be negative")
    names = "sample_rate", "lower_edge_hertz", "upper_edge_hertz"
    rate, *edges = (Term(b, scalar(b, v, name)).cast(DType.f64) for v, name in zip(node.inputs[2:], names))
    # The mel scale is this times a constant, which cancels.
    low, high = ((edge / 700).apply(hlir.Log1pOp) for edge in edges)
    mels = (
        (b.positions(bands) + step).cast(DType.f64) * ((high - low) / (bands + 2)) + low for step in range(3)
    )
    left, top, right = (
        (mel.apply(hlir.Expm1Op) * 700 * (length + 1) / rate).apply(hlir.FloorOp) for mel in mels
    )
    at = b.positions(length // 2 + 1, 1).cast(DType.f64)
    slopes = ((at - left) / (top - left)).where(at < top, (right - at) / (right - top))
    weights = slopes.at_least(0).where(at.differs(top), 1)
    return weights.cast(dtype_named(node.attributes.get("output_datatype", 1))).value
