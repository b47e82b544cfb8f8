"""PyTorch's tensors as the arrays that kernels take, and back, on the same memory."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.strides import Placement, inverse

# Unlike `as_strided`, it makes nothing that autograd takes for a view, which could not be written to.
_reinterpret = torch._C._dynamo.guards._reinterpret_tensor  # type: ignore[attr-defined, unused-ignore]

_NUMPY = {getattr(torch, dtype.numpy_name): dtype.numpy for dtype in DType}
_BFLOAT16 = DType.bf16.numpy


class _Memory(ctypes.c_char * (1 << 56)):  # type: ignore[misc]
    """From a tensor's first element on. `Tensor.numpy` would forbid resizing the tensor for good."""

    tensor: torch.Tensor


def array_of(tensor: torch.Tensor, shape: tuple[int, ...]) -> Any:
    """A dense array of this shape on the tensor's memory, which it keeps alive."""
    dtype, address = _NUMPY[tensor.dtype], tensor.data_ptr()
    if tensor.is_cuda:
        return _cards().view_of(tensor, shape, dtype)
    if not address:
        return np.zeros(shape, dtype)
    memory = _Memory.from_address(address)
    memory.tensor = tensor
    return np.ndarray(shape, dtype, memory)


def array_in_order(tensor: torch.Tensor, order: Sequence[int], copy: bool = False) -> Any:
    """Its elements with the axes in `order`. They are copied unless they lie so."""
    stored = tensor.detach().permute(tuple(order))
    if copy or not stored.is_contiguous() or stored.is_neg():
        stored = stored.clone(memory_format=torch.contiguous_format)
    return array_of(stored, tuple(stored.shape))


def scalar_for_card(tensor: torch.Tensor) -> Any:
    """The value of a scalar that a GPU's graph has on the host. A tensor made of it is on the card."""
    return array_in_order(tensor, ()).copy()


def tensor_of(array: Any, at: Placement, device: torch.device) -> torch.Tensor:
    """The tensor whose elements, in the order of memory, are those of `array`."""
    stored = _stored_tensor(array, device)
    if at.is_dense:
        result: torch.Tensor = _reinterpret(stored, at.sizes, at.strides, 0)
        return result
    return placed(stored.view(at.stored).permute(inverse(at.order)), at)


def alias_of(tensor: torch.Tensor, at: Placement) -> torch.Tensor:
    """It is no view to autograd, which still sees a write to either, and refuses a stale gradient."""
    return tensor.as_strided(at.sizes, at.strides, tensor.storage_offset() + at.offset).detach()


def placed(tensor: torch.Tensor, at: Placement) -> torch.Tensor:
    """The tensor, or else a copy of it that has these strides."""
    if all(size == 1 or a == b for size, a, b in zip(at.sizes, tensor.stride(), at.strides)) or 0 in at.sizes:
        return tensor
    copy = torch.empty_strided(at.sizes, at.strides, dtype=tensor.dtype, device=tensor.device)
    once = tuple(slice(None if stride else 1) for stride in at.strides)
    copy[once] = tensor.detach()[once]
    return copy


def _stored_tensor(array: Any, device: torch.device) -> torch.Tensor:
    if type(array) is not np.ndarray:
        owner = getattr(getattr(array, "_view", array), "owner", None)
        return owner if isinstance(owner, torch.Tensor) else from_dlpack(array)
    if type(memory := array.base) is _Memory:
        # Even in a GPU's graph: attention keeps its seed on the host, though its example is on the card.
        return memory.tensor
    if not array.flags.writeable:
        array = array.copy()
    if array.dtype == _BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).to(device)
    return torch.from_numpy(array) if device.type == "cpu" else torch.from_numpy(array).to(device)


@cache
def _cards() -> Any:
    """A CPU's program imports nothing of CUDA's."""
    return import_module("cinn_xdsl.runtime.foreign.cards")
