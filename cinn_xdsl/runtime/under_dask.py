"""What Dask is doing in this process. It only looks at modules that are loaded, and so never imports Dask."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

_is_open: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


def is_worker(on_close: Callable[[], object]) -> bool:
    """Whether the process runs Dask's tasks, of which each is counted as one thread.

    With `processes=False` it outlives its workers, so `on_close` is called as each of those ends.
    """
    worker_class = getattr(sys.modules.get("distributed.worker"), "Worker", None)
    try:
        workers = list(getattr(worker_class, "_instances", ()))
    except RuntimeError:
        # Another thread is adding one.
        return True
    for worker in workers:
        if worker not in _is_open and worker.status.name not in ("closed", "failed"):
            _is_open[worker] = True
            worker.loop.add_callback(_wait_for, worker, on_close)
    return any(map(_is_open.get, workers)) or _serves_process_scheduler()


def is_probing() -> bool:
    """Whether Dask is calling with empty or made-up arrays, only to learn the type of the result."""
    return "dask.array" in sys.modules and _is_called_from(["compute_meta", "apply_infer_dtype"])


async def _wait_for(worker: Any, on_close: Callable[[], object]) -> None:
    try:
        await worker.finished()
    finally:
        _is_open[worker] = False
        on_close()


def _serves_process_scheduler() -> bool:
    """`scheduler="processes"` has no workers but those of a plain pool."""
    is_child = "dask.multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process()
    return bool(is_child) and _is_called_from(["batch_execute_tasks"])


def _is_called_from(functions: Collection[str]) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name in functions and frame.f_globals.get("__name__", "").startswith("dask."):
            return True
        frame = frame.f_back
    return False
