"""Runs kernels on PyTorch's threads.

After each of PyTorch's ops its OpenMP threads spin for milliseconds, on the cores that our workers
would need. So between such ops we use those threads, and ours stay asleep.
"""

from __future__ import annotations

import ctypes
import threading
from functools import cache

import torch

from cinn_xdsl.runtime import native

_FUNCTIONS = {
    "cinn_team_run": "GOMP_parallel",
    "cinn_team_index": "omp_get_thread_num",
    "cinn_team_size": "omp_get_max_threads",
}


class sharing_with_torch:
    """Within it, this thread's launches use PyTorch's threads. Of several threads, the last one's do."""

    __slots__ = ()

    def __enter__(self) -> None:
        # In a new thread, this also gives OpenMP the number that `torch.set_num_threads` chose.
        torch.get_num_threads()
        _guest().value = threading.get_ident()

    def __exit__(self, *exception: object) -> None:
        _guest().value = 0


@cache
def _guest() -> ctypes.c_int64:
    """The pool's variable. A PyTorch without OpenMP has no threads that spin, and then it is a dummy."""
    library = ctypes.CDLL(torch._C.__file__)
    if not all(hasattr(library, function) for function in _FUNCTIONS.values()):
        return ctypes.c_int64()
    for variable, function in _FUNCTIONS.items():
        native.variable(variable).value = ctypes.cast(library[function], ctypes.c_void_p).value or 0
    return native.variable("cinn_guest")
