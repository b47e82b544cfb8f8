"""Learns the type and the layout of each value from the fake tensor that PyTorch traced it with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from cinn_xdsl.base.strides import Layout, is_dense, memory_order
from cinn_xdsl.frontends.aten.extents import Extents
from cinn_xdsl.frontends.aten.values import DTYPES, Object, Tensor

# What `x[:, 1:] = y` becomes. Their results keep the strides of that view, but nothing reads its gaps.
_FUNCTIONAL_WRITES = {
    f"aten.{name}.default" for name in ("copy", "slice_scatter", "select_scatter", "diagonal_scatter")
}


def is_strided(example: Any) -> bool:
    return isinstance(example, torch.Tensor) and example.layout is torch.strided and not example.is_nested


class Examples:
    def __init__(self, extents: Extents, device: torch.device, pinned: set[torch.UntypedStorage]) -> None:
        """The tensors on the `pinned` storages must be PyTorch's own."""
        self._extents, self._device, self._pinned = extents, device, pinned
        self._objects_memory = set(pinned)

    def tensor(self, name: str, example: Any) -> Tensor | str:
        """Or else what it is, that kernels cannot take it."""
        if (kind := self._unreadable(example)) is None:
            parts = example.size(), example.stride()
            sizes, strides = (
                tuple(e for e in map(self._extents.size, part) if e is not None) for part in parts
            )
            if len(sizes) == len(strides) == example.dim():
                counts, steps = ([*map(self._extents.hint, part)] for part in parts)
                layout = Layout(sizes, strides, memory_order(counts, steps))
                return Tensor(
                    name, DTYPES[example.dtype], layout, is_dense(counts, steps, layout.order), example
                )
        if is_strided(example):
            self._objects_memory.add(example.untyped_storage())
        return kind or "of a shape that only PyTorch knows"

    def result(
        self, name: str, example: Any, operands: Sequence[Tensor], op: Any
    ) -> tuple[Tensor | Object, str | None]:
        """The result of an op, and why no kernel could make it, if so."""
        if isinstance(tensor := self.tensor(name, example), str):
            return Object(name), f"its result is {tensor}"
        storage = example.untyped_storage()
        root = next((each.root for each in operands if each.example.untyped_storage() is storage), None)
        if root is not None and root.dtype is tensor.dtype:
            offset = self._extents.size(example.storage_offset() - root.example.storage_offset())
            if offset is not None:
                return replace(tensor, layout=replace(tensor.layout, offset=offset), viewed=root), None
        is_here = example.device == self._device
        is_own = tensor.is_dense or (str(op) in _FUNCTIONAL_WRITES and not self._overlaps(tensor))
        if root is None and is_here and is_own and storage not in self._objects_memory:
            return tensor, None
        obstacle = "its result has no dense memory of its own" if is_here else "its result is on the host"
        if storage in self._pinned:
            obstacle = "its result shares memory with a tensor of another kind"
        return replace(tensor, object=Object(f"{name}.object")), obstacle

    def is_plain(self, tensor: Tensor) -> bool:
        """Whether an array of its elements can stand for it."""
        is_pinned = tensor.example.untyped_storage() in self._pinned
        return tensor.is_dense and tensor.example.device == self._device and not is_pinned

    def find_extents(self, example: Any) -> bool:
        """Give symbols to those of a result that depend on data. Whether it has any."""
        found = False
        for size in example.size() if self._unreadable(example) is None else ():
            if self._extents.size(size) is None:
                self._extents.find(size)
                found = True
        return found

    def _overlaps(self, tensor: Tensor) -> bool:
        reach = 1
        for axis in reversed(tensor.layout.order):
            size, stride = map(self._extents.hint, (tensor.example.size(axis), tensor.example.stride(axis)))
            if size > 1 and stride < reach:
                return True
            reach += (size - 1) * stride
        return False

    def _unreadable(self, example: Any) -> str | None:
        if not is_strided(example):
            return "a sparse or nested tensor" if isinstance(example, torch.Tensor) else "no tensor"
        if example.dtype not in DTYPES:
            return f"of {example.dtype}"
        if example.is_neg():
            return "a negated view"
        # A GPU's op may read a scalar on the host, which is how a float that changes arrives.
        is_scalar = example.dim() == 0 and example.device.type == "cpu"
        return None if is_scalar or example.device == self._device else f"on {example.device}"
