"""GGUF's formats that quantise blocks of 32 elements."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import maps
from cinn_xdsl.frontends.onnx.tensors import dtype_named

_BLOCK = 32


@dataclass(frozen=True)
class _Format:
    """A block is a header, which starts with its scale, and then a code for each element."""

    header_bytes: int
    levels: tuple[int, ...]
    """What each code stands for, before it is scaled."""
    has_offset: bool = False

    @property
    def bits(self) -> int:
        return len(self.levels).bit_length() - 1


_SIGNED_BYTES = (*range(128), *range(-128, 0))
_FORMATS = {
    "gguf:q4_0": _Format(2, (*range(-8, 8),)),
    "gguf:q4_1": _Format(4, (*range(16),), has_offset=True),
    "gguf:q5_0": _Format(2, (*range(-16, 16),)),
    "gguf:q5_1": _Format(4, (*range(32),), has_offset=True),
    "gguf:q8_0": _Format(2, _SIGNED_BYTES),
    "gguf:q8_1": _Format(4, _SIGNED_BYTES),
    "gguf:iq4_nl": _Format(2, (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)),
    "gguf:mxfp4": _Format(1, (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)),
}


def _ldexp(b: ModelBuilder, whole: Term, exponent: Term) -> Term:
    return Term(b, b.apply(hlir.LdexpOp, whole.cast(DType.f32).value, exponent.value))


def _half(b: ModelBuilder, low: Term, high: Term) -> Term:
    """The f16 of these two bytes, as an f32."""
    exponent, fraction = high // 4 % 32, high % 4 * 256 + low
    finite = _ldexp(b, fraction.where(exponent.equals(0), fraction + 1024), exponent.at_least(1) - 25)
    special = Term(b, b.constant(math.inf, DType.f32)).where(fraction.equals(0), math.nan)
    size = finite.where(exponent < 31, special)
    return size.where(high < 128, -size)


@maps("DequantizePacked")
def _dequantize_packed(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """The formats whose blocks have 32 elements."""
    if (format := _FORMATS.get(node.attributes["format"])) is None:
        raise Unsupported(f"the format {node.attributes['format']!r} is not among {', '.join(_FORMATS)}")
    if not (shape := node.attributes["shape"]) or min(shape) < 0 or shape[-1] % _BLOCK:
        raise CinnValueError(f"the rows of the shape {shape} are not whole blocks of {_BLOCK} elements")
    count, size = math.prod(shape) // _BLOCK, format.header_bytes + format.bits * _BLOCK // 8
    x = b.conform(node.inputs[0], [Expr.of(count * size)], f"the shape {shape} takes {count * size} bytes")
    blocks = b.reshape(b.cast(x, DType.i64), [count, size])

    def field(start: int, length: int = 1) -> Term:
        return Term(b, b.slice(blocks, 1, start, start + length))

    if format.bits == 8:
        codes = field(format.header_bytes, _BLOCK)
    else:
        nibbles = field(size - _BLOCK // 2, _BLOCK // 2)
        codes = Term(b, b.concat([(nibbles % 16).value, (nibbles // 16).value], 1))
    if format.bits == 5:
        flags = Term(b, b.repeat(field(format.header_bytes, _BLOCK // 8).value, 8, 1))
        codes += flags // b.constant(2 ** (np.arange(_BLOCK) % 8), DType.i64) % 2 * 16
    y = Term(b, b.take(b.constant(np.array(format.levels), DType.f32), codes.value, 0))
    # A scale of one byte is a power of two.
    y = _ldexp(b, y, field(0) - 128) if format.header_bytes == 1 else y * _half(b, field(0), field(1))
    y = y + _half(b, field(2), field(3)) if format.has_offset else y
    return b.reshape(y.cast(dtype_named(node.attributes.get("output_dtype", 1))).value, shape)
