"""Takes a module of LLVM IR through the optimiser and the code generator."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding

from cinn_xdsl.base import forks
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime.llvm_calls import call, call_with_text, function, owned, pass_builder

# Kernels arrive vectorised and unrolled. They need SROA, CSE, LICM and instcombine, and LLVM's level 1
# function pipeline is the cheapest that llvmlite offers with LICM in it.
_PIPELINE_LEVEL = 1


class Generator:
    """It serves one thread at a time, which need not be the one that made it. Any number may work at once."""

    def __init__(self, target: Target, opt_level: int) -> None:
        if opt_level not in range(4):
            raise CinnValueError(f"opt_level must be 0, 1, 2 or 3, not {opt_level!r}")
        initialise()
        try:
            architecture = binding.Target.from_triple(target.triple)
        except RuntimeError:
            raise CinnValueError(f"LLVM cannot make code for {target.triple}") from None
        # The small code model reaches a constant in one instruction. It is safe because JITLink keeps the
        # sections of an object together.
        self._machine = architecture.create_target_machine(
            cpu=target.cpu, features=target.features, opt=opt_level, reloc="pic", codemodel="small"
        )
        self._triple, self._layout = self._machine.triple, str(self._machine.target_data)
        self._options = binding.create_pipeline_tuning_options(speed_level=_PIPELINE_LEVEL)
        self._options.loop_unrolling = False
        self._simplifies = opt_level > 0

    def optimised(self, llvm_ir: str) -> str:
        with self._module(llvm_ir) as module:
            return call_with_text("PrintModuleToString", module)[1]

    def assembly(self, llvm_ir: str) -> str:
        return self._emitted(llvm_ir, as_object=False).decode()

    def object_file(self, llvm_ir: str) -> bytes:
        return self._emitted(llvm_ir, as_object=True)

    def _emitted(self, llvm_ir: str, as_object: bool) -> bytes:
        with self._module(llvm_ir) as module:
            buffer, error = call_with_text("TargetMachineEmitToMemory", self._machine, module, as_object)
            if not buffer:
                raise CinnError(f"LLVM cannot generate the code: {error}")
            with owned(buffer, "DisposeMemoryBuffer"):
                return ctypes.string_at(call("GetBufferStart", buffer), call("GetBufferSize", buffer))

    @contextmanager
    def _module(self, llvm_ir: str) -> Iterator[Any]:
        """After its passes. A fork waits for the body, so that no child inherits LLVM half-way through."""
        # A context never frees its types and constants, so each module has its own.
        with forks.undisturbed(), owned(call("ContextCreate"), "ContextDispose") as context:
            module, error = call_with_text("ParseAssembly", context, llvm_ir.encode())
            with owned(module, "DisposeModule"):
                is_broken, error = call_with_text("VerifyModule", module) if module else (True, error)
                if is_broken:
                    raise CinnError(f"invalid LLVM IR: {error}")
                call("SetTarget", module, self._triple.encode())
                call("SetDataLayout", module, self._layout.encode())
                self._inline(module)
                for each in _definitions(module) if self._simplifies else ():
                    self._simplify(each)
                yield module

    def _inline(self, module: Any) -> None:
        with (
            pass_builder(self._machine, self._options) as builder,
            owned(call("CreateNewModulePassManager"), "DisposeNewModulePassManger") as manager,
        ):
            call("module_AddAlwaysInlinerPass", manager)
            call("module_AddGlobalDCEPass", manager)
            call("RunNewModulePassManager", manager, module, builder)

    def _simplify(self, definition: Any) -> None:
        pipeline = function("buildFunctionSimplificationPipeline")
        # Older releases also take a level for size.
        levels = (_PIPELINE_LEVEL, 0)[: len(pipeline.argtypes) - 1]
        with (
            pass_builder(self._machine, self._options) as builder,
            owned(pipeline(builder, *levels), "DisposeNewFunctionPassManger") as manager,
        ):
            # The pipeline leaves every store of an unrolled fold into an accumulator in memory.
            call("function_AddDSEPass", manager)
            call("RunNewFunctionPassManager", manager, definition, builder)


def _definitions(module: Any) -> list[Any]:
    found = []
    with owned(call("ModuleFunctionsIter", module), "DisposeFunctionsIter") as functions:
        while each := call("FunctionsIterNext", functions):
            if not call("IsDeclaration", each):
                found.append(each)
    return found


@cache
def initialise() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
