"""Copies between arrays of any strides and alignment, on their device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.runtime.cuda.context import View
from cinn_xdsl.runtime.cuda.device import KernelCall, Pointer, Stream

_UNITS = {
    1: (DType.u8, "unsigned char"),
    2: (DType.u16, "unsigned short"),
    4: (DType.u32, "unsigned int"),
    8: (DType.u64, "unsigned long long"),
}


class _Axis(NamedTuple):
    extent: int
    to_stride: int
    from_stride: int


def row_major(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape)))


def copied(view: View, stream: Stream) -> View:
    """A dense and aligned copy."""
    result = view.context.empty(view.shape, view.dtype, stream)
    copy(result, view, stream)
    return result


def copy(destination: View, source: View, stream: Stream) -> None:
    """The two have the same shape and dtype, and do not overlap."""
    if 0 in source.shape:
        return
    context, itemsize = source.context, source.dtype.itemsize
    # An element that is not aligned to its own size moves in pieces.
    unit = math.gcd(itemsize, destination.address, source.address)
    to_strides, from_strides = (
        [stride // unit for stride in (*(view.strides or row_major(view.shape, itemsize)), unit)]
        for view in (destination, source)
    )
    axes = _merged([*map(_Axis, (*source.shape, itemsize // unit), to_strides, from_strides)])
    extents = [axis.extent for axis in axes]
    to_pointer, to_first = _span("destination", destination, unit, extents, [a.to_stride for a in axes])
    from_pointer, from_first = _span("source", source, unit, extents, [a.from_stride for a in axes])
    text, device, count = _source(unit, len(axes)), context.device, math.prod(extents)
    if text not in context.modules:
        context.modules[text] = device.load(text)
    gpu = device.description
    blocks = min(-(-count // gpu.threads), gpu.multiprocessors * gpu.blocks_per_multiprocessor * 2)
    integers = count, to_first, from_first, *(number for axis in axes for number in axis)
    pointers = to_pointer, from_pointer
    device.launch(
        KernelCall(context.modules[text], "cinn_copy", (blocks, 1), (gpu.threads, 1), pointers, integers),
        stream,
    )


def _merged(axes: Sequence[_Axis]) -> list[_Axis]:
    """The fewest axes that reach the same elements, innermost first, since each costs a division."""
    merged: list[_Axis] = []
    for axis in reversed([axis for axis in axes if axis.extent != 1] or axes[-1:]):
        if merged and all(
            outer == inner * merged[-1].extent for outer, inner in zip(axis[1:], merged[-1][1:])
        ):
            merged[-1] = merged[-1]._replace(extent=merged[-1].extent * axis.extent)
        else:
            merged.append(axis)
    return merged


def _span(
    name: str, view: View, unit: int, extents: Sequence[int], strides: Sequence[int]
) -> tuple[Pointer, int]:
    """The memory from a view's lowest element to its highest, and where in that its first element is."""
    reaches = [(extent - 1) * stride for extent, stride in zip(extents, strides)]
    first, size = -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + 1
    return Pointer(view.address - first * unit, name, _UNITS[unit][0], size, name == "destination"), first


@cache
def _source(unit: int, rank: int) -> str:
    element = _UNITS[unit][1]
    parameters = "".join(
        f",\n    long long extent{axis}, long long to_stride{axis}, long long from_stride{axis}"
        for axis in range(rank)
    )
    steps = "".join(
        f"""
    to += rest % extent{axis} * to_stride{axis};
    from += rest % extent{axis} * from_stride{axis};
    rest /= extent{axis};"""
        for axis in range(rank - 1)
    )
    return f"""\
extern "C" __global__ void cinn_copy(
    {element}* destination, const {element}* source,
    long long count, long long to_first, long long from_first{parameters}) {{
  const long long step = (long long)gridDim.x * blockDim.x;
  for (long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x; at < count; at += step) {{
    long long rest = at, to = to_first, from = from_first;{steps}
    destination[to + rest * to_stride{rank - 1}] = source[from + rest * from_stride{rank - 1}];
  }}
}}
"""
