"""The formats of `cinn-opt -t` that print C: the source, and its header."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target as Format

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.partitions import first_for_host, is_partitioned
from cinn_xdsl.passes.loop_check_bounds import check_bounds
from cinn_xdsl.passes.pipelines import compile_for

if TYPE_CHECKING:
    from cinn_xdsl.backends.c.module import Translation

# Portable C is scheduled for the least of machines, so its text does not depend on the one that wrote it.
_ANY_MACHINE = Target(cpu="x86-64", features="", vector_bytes=16)


@dataclass(frozen=True)
class _CFormat(Format):
    simd: bool = False
    """Whether it uses the vector extensions of GCC and Clang, and OpenMP."""
    prefix: str | None = None
    """What starts each name that the linker sees. The default is the function's name."""

    def translate(self, module: ModuleOp) -> Translation:
        from cinn_xdsl.backends.c.module import translate

        if op := first_for_host(module) or (module if is_partitioned(module) else None):
            raise CinnValueError(
                "a file of C cannot run foreign ops or the host's other steps, which need Python",
                place=place_of(op),
                hint="to run such a module with its subgraphs in C, use cinn-run --target c",
            )
        compile_for(Target.host() if self.simd else _ANY_MACHINE, module)
        check_bounds(module)
        return translate(module, self.simd, self.prefix)


@dataclass(frozen=True)
class CSource(_CFormat):
    """One file of C that needs no Python: portable, or with SIMD vectors and OpenMP."""

    name = "c"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(self.translate(module).source)


@dataclass(frozen=True)
class CHeader(_CFormat):
    """The header of that file, which is the same for both flavours."""

    name = "h"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(self.translate(module).header)


FORMATS: dict[str, Callable[[], type[Format]]] = {"c": lambda: CSource, "h": lambda: CHeader}
