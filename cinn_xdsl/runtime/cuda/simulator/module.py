"""CUDA C, compiled for the host with every access instrumented, and loaded."""

from __future__ import annotations

import _ctypes
import ctypes
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.base.gpu import MAX_SHARED_BYTES
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime.cuda.simulator import elf, native, toolchain
from cinn_xdsl.runtime.cuda.simulator.errors import SimulationError

FILE = "<cuda>"
"""What errors call the text."""

_FLAGS = (
    *("-std=c++17", "-O1", "-w", "-nostdinc", "-fno-rtti", "-fno-threadsafe-statics", "-fno-gnu-unique"),
    *("-fno-asynchronous-unwind-tables", "-fno-stack-protector", "-fstack-clash-protection"),
    # The GPU's arithmetic.
    *("-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fwrapv"),
    # With no standard libraries, the sanitizers' hooks are the checker's.
    *("-fsanitize=thread,alignment,bounds-strict", "-fno-sanitize-recover=all", "-nostdlib"),
    "--param=tsan-instrument-func-entry-exit=0",
    # Splitting a vector load would drop the lanes that go unused, which a GPU may still load.
    "-fno-tree-sra",
    # Hoisting a guarded load out of its loop would make an access that the text does not.
    "-fno-tree-loop-im",
)

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_BOUNDS = r"(?:__launch_bounds__\s*\(((?:[^()]|\([^()]*\))*)\)\s*)?"
_KERNEL = re.compile(rf"\b__global__\s+{_BOUNDS}void\s+{_BOUNDS}(\w+)\s*\(")
_SHARED = re.compile(r"\b__shared__\s+(?:__align__\(\d+\)\s+)?([^;=]*?)\s*\b(\w+)\s*[\[;]")
_TYPE_BYTES = {
    **dict.fromkeys(["bool", "char", "signed char", "unsigned char"], 1),
    **dict.fromkeys(["short", "unsigned short", "__half", "__nv_bfloat16"], 2),
    **dict.fromkeys(["int", "unsigned", "unsigned int", "float"], 4),
    **dict.fromkeys(["long long", "unsigned long long", "double"], 8),
}


@dataclass(frozen=True)
class SharedVariable:
    name: str
    size: int
    """In bytes."""
    element_bytes: int | None


class Module:
    def __init__(self, source: str) -> None:
        self.source = source
        self._code = _COMMENT.sub(" ", source)
        self._bounds = {name: before or after for before, after, name in _KERNEL.findall(self._code)}
        if not self._bounds:
            raise CinnError("the CUDA text has no kernel", hint='declare one as `extern "C" __global__ void`')
        path = self._build()
        found = sorted(elf.variables(path.read_bytes()), key=lambda variable: variable.address)
        shared = [variable for variable in found if variable.zeroed]
        self.shared = [self._describe(variable) for variable in shared]

        self._library: ctypes.CDLL | None = ctypes.CDLL(str(path))
        self._kernels = {name: native.Kernel.in_dll(self._library, f"cinn_{name}_") for name in self._bounds}
        name, kernel = next(iter(self._kernels.items()))
        self._base = ctypes.addressof(kernel) - next(v.address for v in found if v.symbol == f"cinn_{name}_")
        spans = [native.Span(self._base + variable.address, variable.size) for variable in shared]
        self.shared_spans = (native.Span * len(spans))(*spans)
        constants = [variable for variable in found if not variable.zeroed]
        self.constants = native.Span(self._base, constants[-1].address + constants[-1].size)

    def kernel(self, name: str) -> native.Kernel:
        if self._library is None:
            raise SimulationError(f"kernel `{name}` is launched after its module was unloaded")
        if name not in self._kernels:
            raise SimulationError(
                f"the module has no kernel `{name}`", hint=f"it has {', '.join(self._kernels)}"
            )
        return self._kernels[name]

    def unload(self) -> None:
        if self._library is None:
            raise SimulationError("a module is unloaded twice")
        library, self._library = self._library, None
        _ctypes.dlclose(library._handle)

    def line_of(self, party: native.Party) -> int:
        """The kernel's own line that a thread was at, rather than that of a helper. 0 is unknown."""
        if party.code:
            # Debugging information slows every compile, and adding it moves no code.
            with suppress(OSError, CinnError):
                # With DWARF 5, addr2line 2.40 names the wrong file.
                library = self._build("-gdwarf-4", "-g1")
                command = ["addr2line", "-i", "-e", str(library), hex(party.code - 1 - self._base)]
                frames = subprocess.run(command, capture_output=True, text=True).stdout
                if lines := re.findall(rf"{FILE}:([1-9]\d*)", frames):
                    return int(lines[-1])
        return int(party.line)

    def _build(self, *more_flags: str) -> Path:
        entries = [
            f'extern "C" __attribute__((visibility("default"))) const cinn_sim::Kernel cinn_{name}_'
            f" = cinn_sim::Entry<{name}>::describe({bounds});"
            for name, bounds in self._bounds.items()
        ]
        text = [
            '#include "builtins.h"',
            f'#line 1 "{FILE}"',
            self.source,
            '#line 1 "<entries>"',
            *entries,
            "",
        ]
        flags = [*_FLAGS, *more_flags, "-I", str(toolchain.SOURCES / "include"), str(native.checker_path())]
        if Target.detected().has("fma"):
            flags.append("-mfma")
        if toolchain.compiler().major >= 12:
            # Otherwise a local that nothing set is usually 0, which is the right start for a sum.
            flags.append("-ftrivial-auto-var-init=pattern")
        return toolchain.build("\n".join(text), flags, "the CUDA text")

    def _describe(self, variable: elf.Variable) -> SharedVariable:
        if variable.address % toolchain.SHARED_SLOT or not variable.symbol.startswith("_Z"):
            message = f"the simulator has no global variables, and `{variable.symbol}` is one"
            raise CinnError(message, hint="pass it as a buffer, or make it a constant")
        # A mangled name ends with the variable's length and name, and perhaps a number for namesakes.
        declared = [
            (name, _TYPE_BYTES.get(kind))
            for kind, name in set(_SHARED.findall(self._code))
            if re.search(rf"{len(name)}{name}(_\d|__\d+_)?$", variable.symbol)
        ]
        name = declared[0][0] if declared else variable.symbol
        if variable.size > MAX_SHARED_BYTES:
            message = f"shared `{name}` takes {variable.size} bytes, and a block has {MAX_SHARED_BYTES}"
            raise SimulationError(message)
        sizes = {size for _, size in declared}
        return SharedVariable(name, variable.size, sizes.pop() if len(sizes) == 1 else None)
