"""The devices behind the targets `cuda` and `cuda-sim`."""

from __future__ import annotations

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.runtime.cuda import driver
from cinn_xdsl.runtime.cuda.device import Device

GPU_TARGETS = ("cuda", "cuda-sim")


def description() -> Gpu:
    """What both targets compile for, so that the simulator checks the kernels that the card would run."""
    return driver.card().description if driver.is_available() else Gpu()


def default_device(target: str) -> Device:
    """Where a call runs if none of its arrays is on a device."""
    if target not in GPU_TARGETS:
        raise CinnValueError(f"target must be one of {', '.join(map(repr, GPU_TARGETS))}, not {target!r}")
    if target == "cuda":
        return driver.card()
    from cinn_xdsl.runtime.cuda.simulator import simulator

    return simulator()
