"""The formats of `cinn-opt -t`. Each runs the rest of the pipeline first."""

from __future__ import annotations

from collections.abc import Callable
from typing import IO, Any

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import cpu_of, gpu_of, options_of, target_of
from cinn_xdsl.dialects.partitions import is_partitioned, subgraphs_of
from cinn_xdsl.passes.pipelines import compile_for
from cinn_xdsl.tools.c_formats import FORMATS as C_FORMATS


def _llvm_ir(module: ModuleOp) -> str:
    from cinn_xdsl.backends.llvm.module import translate

    return translate(module)[0]


def _assembly(module: ModuleOp) -> str:
    from cinn_xdsl.runtime.engine import assembly

    return assembly(_llvm_ir(module), cpu_of(module), options_of(module).opt_level)


def _cuda_source(module: ModuleOp) -> str:
    from cinn_xdsl.backends.cuda.module import translate

    return translate(module).source


def _ptx(module: ModuleOp) -> str:
    from cinn_xdsl.runtime.cuda.nvrtc import compile_source

    return compile_source(_cuda_source(module), gpu_of(module).arch, options_of(module).fast_math).ptx


def _code(
    machine: Callable[[], Target | Gpu], text_of: Callable[[ModuleOp], str], comment: str
) -> Callable[[ModuleOp, IO[str]], None]:
    """The host's steps have no code, so a partitioned module gives that of each subgraph, under its name."""

    def emit(module: ModuleOp, output: IO[str]) -> None:
        compile_for(machine(), module)
        if not is_partitioned(module):
            output.write(text_of(module))
        elif subgraphs := subgraphs_of(module):
            output.write(
                "\n".join(f"{comment} {name}\n{text_of(inner)}" for name, inner in subgraphs.items())
            )
        else:
            raise CinnValueError(
                "there is no code, since no op of the module is compiled", place=place_of(module)
            )

    return emit


def _emit_dot(module: ModuleOp, output: IO[str]) -> None:
    from cinn_xdsl.backends.dot import graph_of, stage_to_draw

    if not is_partitioned(module):
        compile_for(target_of(module), module, until=stage_to_draw(module))
    output.write(graph_of(module))
    for inner in subgraphs_of(module).values():
        _emit_dot(inner, output)


FORMATS: dict[str, Any] = {
    "llvm": _code(Target.host, _llvm_ir, ";"),
    "asm": _code(Target.host, _assembly, "#"),
    **C_FORMATS,
    "cuda": _code(Gpu, _cuda_source, "//"),
    "ptx": _code(Gpu, _ptx, "//"),
    "dot": _emit_dot,
}
