"""Runs what is compiled for AVX-512 on an x86-64 that lacks it.

The schedules, the register tiles and the masked accesses are those of AVX-512. Only the last step differs:
LLVM or the C compiler splits each vector into registers that this CPU has.
"""

from unittest import mock

from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import engine
from cinn_xdsl.runtime.c import toolchain


def install():
    """For the rest of the process."""
    here, compilation = Target.detected(), engine.compilation
    flags = toolchain.machine_flags(here)
    mock.patch.object(engine, "require_runnable", lambda target: None).start()
    mock.patch.object(engine, "compilation", lambda text, _, level: compilation(text, here, level)).start()
    mock.patch.object(toolchain, "machine_flags", lambda target: flags).start()
