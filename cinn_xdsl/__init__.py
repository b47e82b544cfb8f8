"""A tensor compiler after Baidu's CINN, in Python on xDSL.

The names of `__all__` are public, and so are those of the modules that docs/api.md lists. Every other name
and module is private. Each name loads at its first use, so that importing the runtime does not import xDSL.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# A fork must already wait while another thread loads the first of the names.
from cinn_xdsl.base import forks as _forks, imports as _imports  # noqa: F401

if TYPE_CHECKING:
    from cinn_xdsl.api.compiling import compile
    from cinn_xdsl.api.counters import stats
    from cinn_xdsl.api.jit.jitted import jit
    from cinn_xdsl.api.kernels import register_kernel
    from cinn_xdsl.api.program import Program
    from cinn_xdsl.api.scheduling import Schedule
    from cinn_xdsl.api.spec import Spec
    from cinn_xdsl.api.stored.loading import load
    from cinn_xdsl.base.errors import CinnError, ScheduleError
    from cinn_xdsl.frontends.importer.registry import register_op_mapper
    from cinn_xdsl.frontends.tracer.loops import fori_loop, while_loop
    from cinn_xdsl.runtime.cuda.array import DeviceArray
    from cinn_xdsl.runtime.threads import set_num_threads

__all__ = [
    "CinnError",
    "DeviceArray",
    "Program",
    "Schedule",
    "ScheduleError",
    "Spec",
    "compile",
    "fori_loop",
    "jit",
    "load",
    "register_kernel",
    "register_op_mapper",
    "set_num_threads",
    "stats",
    "while_loop",
]

_HOMES = {
    "CinnError": "base.errors",
    "DeviceArray": "runtime.cuda.array",
    "Program": "api.program",
    "Schedule": "api.scheduling",
    "ScheduleError": "base.errors",
    "Spec": "api.spec",
    "compile": "api.compiling",
    "fori_loop": "frontends.tracer.loops",
    "jit": "api.jit.jitted",
    "load": "api.stored.loading",
    "register_kernel": "api.kernels",
    "register_op_mapper": "frontends.importer.registry",
    "set_num_threads": "runtime.threads",
    "stats": "api.counters",
    "while_loop": "frontends.tracer.loops",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__


_imports.share_the_lock()
