"""A saved program's IR: for those who look inside it, and for a CPU that cannot run its code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.api.instances import instantiate
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Instance
from cinn_xdsl.base.collector import paused_collector
from cinn_xdsl.base.target import Target
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects.module import set_target, stage_of, target_of
from cinn_xdsl.dialects.partitions import subgraphs_of
from cinn_xdsl.dialects.reading import parse_module


def parsed(texts: Sequence[str], weights: Mapping[str, Weight], file: str) -> list[ModuleOp]:
    with paused_collector():
        modules = [parse_module(text, f"{file}[ir]", weights=weights) for text in texts]
        for module in modules:
            verify_program(module)
    return modules


def recompiled(modules: Sequence[ModuleOp], options: CompileOptions) -> Instance:
    for module in modules:
        for each in (module, *subgraphs_of(module).values()):
            _move_here(each)
    return instantiate(modules[0], options, modules[1:])


def _move_here(module: ModuleOp) -> None:
    if isinstance(old := target_of(module), Target):
        host = Target.host()
        # Later stages have the width of a vector in their layouts and loops. LLVM makes those fit.
        width = host.vector_bytes if stage_of(module) == "hlir" else old.vector_bytes
        here = replace(old, triple=host.triple, cpu=host.cpu, features=host.features, vector_bytes=width)
        if here != old:
            set_target(module, here)
