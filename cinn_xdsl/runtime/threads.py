"""How many threads run a kernel. The pool itself is in `ir/threads.ll`."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from numbers import Integral
from pathlib import Path

from cinn_xdsl.base import cgroups
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.runtime import native, under_dask

# A count that was asked for is kept up to here. With more, waking the workers costs more than they do.
_MOST_THREADS_A_CPU = 4

_chosen: int | None = None
_default: int | None = None


def set_num_threads(n: int) -> None:
    """Run kernels on at most `n` threads, the caller's among them. Results do not depend on `n`."""
    global _chosen
    if isinstance(n, bool) or not isinstance(n, Integral):
        raise CinnTypeError(f"the number of threads must be an integer, not {n!r}")
    if not 1 <= n <= native.MAX_THREADS:
        raise CinnValueError(f"the number of threads must be from 1 to {native.MAX_THREADS}, not {n}")
    _chosen = int(n)
    _resize(is_asked_for=True)


def get_num_threads() -> int:
    """What `set_num_threads` chose, or else the default."""
    return _chosen or _default or _find_default()


def for_compiling() -> int:
    """As many as run kernels, but no more than there are CPUs."""
    return min(get_num_threads(), os.cpu_count() or 1)


def configure_pool() -> None:
    """Give the pool its default size, unless one was chosen."""
    global _default
    if _chosen is None:
        _default = _find_default()
        _resize(is_asked_for=_from_environment() is not None)


def reconsider_default() -> None:
    """The process may have become a worker of Dask since it compiled, or have ceased to be one."""
    if _default is not None and "dask" in sys.modules:
        configure_pool()


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs in the affinity mask, or fewer under a cgroup quota. `root` holds `proc` and `sys`."""
    # The main thread's, since one that is pinned must not shrink the pool for the others.
    cpus = len(os.sched_getaffinity(os.getpid())) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cpus, *(math.ceil(quota) for quota in _cgroup_quotas(root))])


def _resize(*, is_asked_for: bool) -> None:
    size, crowding = native.variable("cinn_threads"), native.variable("cinn_threads_a_cpu")
    # Another thread may have chosen while the runtime was compiled.
    size.value = get_num_threads()
    crowding.value = _MOST_THREADS_A_CPU if is_asked_for or _chosen else 1


def _find_default() -> int:
    if count := _from_environment():
        return count
    return 1 if under_dask.is_worker(reconsider_default) else min(usable_cpus(), native.MAX_THREADS)


def _from_environment() -> int | None:
    text = os.environ.get("CINN_NUM_THREADS", "").strip()
    if not text:
        return None
    if not text.isdecimal() or not 1 <= int(text) <= native.MAX_THREADS:
        raise CinnValueError(
            f"CINN_NUM_THREADS must be an integer from 1 to {native.MAX_THREADS}, not {text!r}",
            hint="unset it to use every CPU",
        )
    return int(text)


def _cgroup_quotas(root: Path) -> Iterator[float]:
    """The CPUs allowed by this process's cgroup and by each one above it."""
    for numbers in cgroups.settings("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"], root):
        if len(numbers) == 2 and all(numbers):
            yield numbers[0] / numbers[1]
