"""What the reader knows of each value of a graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.strides import Layout
from cinn_xdsl.dialects import hlir

DTYPES = {getattr(torch, dtype.numpy_name): dtype for dtype in DType}


@dataclass(frozen=True)
class Object:
    """A value that only PyTorch can read."""

    name: str


@dataclass(frozen=True)
class Number:
    """A number that changes from call to call and is no expression. Kernels take it as a tensor of rank 0."""

    name: str
    object: Object


@dataclass(frozen=True, eq=False)
class Tensor:
    """Kernels see only its elements. PyTorch is given it with its own strides, and a view as a view."""

    name: str
    dtype: DType
    layout: Layout
    is_dense: bool
    example: Any
    viewed: Tensor | None = None
    """The tensor that owns its memory, if it is a view."""
    object: Object | None = None
    """PyTorch's own tensor, where the array that kernels see could not stand for it."""

    @property
    def root(self) -> Tensor:
        return self.viewed or self

    @property
    def type(self) -> hlir.TensorType:
        return hlir.TensorType.of(self.dtype, self.layout.sizes)

    @property
    def stored_type(self) -> hlir.TensorType:
        """With its axes in the order of memory."""
        return hlir.TensorType.of(self.dtype, (self.layout.sizes[axis] for axis in self.layout.order))
