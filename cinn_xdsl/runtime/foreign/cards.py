"""Runs kernels as PyTorch runs its own on a card: on its current stream, and in memory from its allocator."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.runtime.cuda import driver, streams
from cinn_xdsl.runtime.cuda.context import Context, Origin, View, context_of, lender
from cinn_xdsl.runtime.cuda.device import Stream

_TORCH = {dtype.numpy: getattr(torch, dtype.numpy_name) for dtype in DType}


def view_of(tensor: torch.Tensor, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
    number = tensor.get_device()
    context, stream = context_of(driver.card(number)), streams.torch_stream(torch, number)
    return View(context, tensor.data_ptr(), shape, dtype, stream, tensor, Origin.LIBRARY)


@contextmanager
def as_torch_would(device: torch.device) -> Iterator[None]:
    stream = streams.torch_stream(torch, device.index)
    token = lender.set(partial(_lend, device, context_of(driver.card(device.index))))
    try:
        with streams.use_stream(stream):
            yield
    finally:
        lender.reset(token)


def _lend(
    device: torch.device,
    card: Context,
    context: Context,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    stream: Stream,
) -> View | None:
    # A foreign op may call another program, anywhere.
    if context is not card or stream != streams.torch_stream(torch, device.index):
        return None
    tensor = torch.empty(shape, dtype=_TORCH[dtype], device=device)
    return View(context, tensor.data_ptr(), shape, dtype, stream, tensor, Origin.LIBRARY)
