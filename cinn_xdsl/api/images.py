"""A program's code as data, and its way back into a process. A CPU program imports nothing of CUDA's."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.sharing import Shelf, Slot
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.launches import Launch
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime.executable import Executable
from cinn_xdsl.runtime.signature import Signature

if TYPE_CHECKING:
    from cinn_xdsl.runtime.cuda.executable import CudaExecutable
    from cinn_xdsl.runtime.cuda.nvrtc import Compiled
    from cinn_xdsl.runtime.cuda.plan import Plan

Native: TypeAlias = "Executable | CudaExecutable"

NO_SIGNATURE = Signature((), ())
"""With it, an executable holds none of a program's constants."""


@dataclass(frozen=True, eq=False)
class Image:
    target: str
    machine: Target | Gpu
    opt_level: int
    signature: Signature
    launches: tuple[Launch, ...]
    code: bytes | Plan
    """An object file or an archive of them, or a GPU's source and launches."""
    cubin: Compiled | None = None


_LOADED: Shelf[Executable] = Shelf()


def image_of(
    executable: Native, target: str, machine: Target | Gpu, opt_level: int, launches: tuple[Launch, ...]
) -> Image:
    described = target, machine, opt_level, executable.signature, launches
    if isinstance(executable, Executable):
        return Image(*described, executable.object_code)
    return Image(*described, replace(executable.plan, signature=NO_SIGNATURE), executable.compiled)


def executable_of(image: Image) -> tuple[Native, Slot[Executable] | None]:
    """It compiles nothing, unless the cubin is for another card. Keeping the slot shares the code."""
    code, machine = image.code, image.machine
    if isinstance(code, bytes):
        assert isinstance(machine, Target)
        slot = _LOADED.slot((code, machine, image.opt_level))
        bare, _ = slot.get(lambda: Executable.from_object_code(code, NO_SIGNATURE, machine, image.opt_level))
        return bare.with_signature(image.signature), slot
    from cinn_xdsl.runtime.cuda import executable, nvrtc

    assert isinstance(machine, Gpu)
    if image.cubin is not None:
        nvrtc.remember(code.source, code.fast_math, image.cubin)
    return executable.CudaExecutable(code, image.target, machine.arch).with_signature(image.signature), None


def machine_for(options: CompileOptions) -> Target | Gpu:
    if not options.is_for_gpu:
        return Target.host()
    from cinn_xdsl.runtime.cuda.targets import description

    return description()


def toolchain_of(options: CompileOptions) -> Hashable:
    """What turns the source into code, which no module records."""
    if options.target != "c":
        return options.target
    command, versions = os.environ.get("CC", "").strip() or "cc", []
    with suppress(OSError, ValueError):
        # The compiler may follow a wrapper, such as ccache.
        for path in filter(None, map(shutil.which, shlex.split(command))):
            versions.append((os.path.realpath(path), (status := os.stat(path)).st_size, status.st_mtime_ns))
    return options.target, command, *versions
