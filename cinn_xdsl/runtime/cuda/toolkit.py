"""Finds the parts of the `cuda` extra, which nothing imports until it is needed."""

from __future__ import annotations

from functools import cache
from importlib import import_module, util
from pathlib import Path
from typing import Any

from cinn_xdsl.base.errors import CinnError


def missing(part: str) -> CinnError:
    return CinnError(
        f"compiling for CUDA needs {part}, which is not installed",
        hint="in a checkout of cinn-xdsl, run: pip install '.[cuda]'",
    )


def bindings(name: str) -> Any:
    """A module of `cuda.bindings`."""
    try:
        return import_module(f"cuda.bindings.{name}")
    except ImportError:
        raise missing("cuda-python") from None


@cache
def include_folder() -> Path:
    """Where `cuda_fp16.h` and `cuda_bf16.h` are. NVRTC's own wheel has neither."""
    wheels = util.find_spec("nvidia")
    for root in (wheels and wheels.submodule_search_locations) or ():
        if ((folder := Path(root, "cu13", "include")) / "cuda_fp16.h").is_file():
            return folder
    raise missing("the headers of nvidia-cuda-runtime")
