"""The kernels that custom_calls.mlir calls."""

import ctypes

import cinn_xdsl as cinn
from cinn_xdsl import lang


@cinn.register_kernel("shift")
def shift(x, *, by=1):
    return lang.compute("shifted", x.shape[0] - by, lambda i: x[i + by])


cinn.register_kernel("smooth", "cpu", "float32", attributes={"rate": "float32"})(ctypes.c_void_p(1))
