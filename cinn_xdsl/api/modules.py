"""The modules that users give to `cinn.compile`: reading, checking and compiling one."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.api.instances import instantiate
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Program
from cinn_xdsl.api.progress import showing_progress
from cinn_xdsl.api.spec import Spec
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError, Place
from cinn_xdsl.base.files import OpenFile
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, names_of, stage_of
from cinn_xdsl.dialects.reading import read_module
from cinn_xdsl.dialects.retyping import substitute_symbols
from cinn_xdsl.dialects.sizes import adopted_copy
from cinn_xdsl.runtime.storage.container import MAGIC

Shapes = Mapping[str, Sequence[int | str]]

_WHAT_TO_GIVE = {
    "function": "for a Python function, use cinn.jit",
    "Jitted": "give it the module that `trace` makes",
    "bytes": "for a serialised model, give it onnx.load_from_string(data)",
    "Tensor": "give it the module that `lang.lower` makes",
    "Schedule": "give it the schedule's `module`",
}


def compile_module(source: object, shapes: Shapes | None, options: CompileOptions) -> Program:
    # The tuner has a bar of its own.
    with showing_progress(not options.tune):
        module = checked_module(source)
        if shapes is not None:
            pin_shapes(module, shapes)
        return Program(instantiate(module, options))


def checked_module(source: object) -> ModuleOp:
    """A module of our own, which has been verified."""
    if isinstance(source, ModuleOp):
        module = adopted_copy(source)
    elif isinstance(source, str) and "\n" in source:
        raise CinnValueError("the source looks like text, but must be a path", hint="save it to a file first")
    elif isinstance(source, str | os.PathLike):
        _refuse_saved_program(os.fspath(source))
        module = read_module(source)
    else:
        raise CinnTypeError(
            f"the source must be a path, an xDSL ModuleOp or a ModelProto, not {type(source).__name__}",
            hint=_WHAT_TO_GIVE.get(type(source).__name__),
        )
    verify_program(module)
    return module


def _refuse_saved_program(path: str) -> None:
    with suppress(OSError):
        if os.path.isfile(path) and (file := OpenFile(path)).read(0, min(file.size, len(MAGIC))) == MAGIC:
            message = "this is a saved program, and needs no compiling"
            raise CinnValueError(message, place=Place(path, text=""), hint="open it with cinn.load")


def pin_shapes(module: ModuleOp, shapes: Shapes) -> None:
    function = entry_function(module)
    tensors = {name: a for name, a in zip(names_of(function)[0], function.args) if not hlir.is_opaque(a)}
    if stage_of(module) != "hlir" or not all(isinstance(a.type, hlir.TensorType) for a in tensors.values()):
        raise CinnValueError("shapes can only be pinned at the hlir stage", place=place_of(function))
    declared = {name: hlir.type_of(argument) for name, argument in tensors.items()}
    if unknown := [name for name in shapes if name not in declared]:
        raise CinnValueError(f"shapes names {unknown[0]!r}, but the inputs are {', '.join(declared)}")
    pinned = {name: Spec(shape, declared[name].dtype).shape for name, shape in shapes.items()}
    values: dict[str, int | str] = {}
    for name, shape in pinned.items():
        for extent, value in zip(declared[name].shape, shape):
            if extent.symbol is not None:
                values.setdefault(extent.symbol, value)
    for name, shape in pinned.items():
        implied = tuple(extent.substitute(values) for extent in declared[name].shape)
        if implied != hlir.TensorType.of(declared[name].dtype, shape).shape:
            known = ", ".join(f"{symbol} = {value}" for symbol, value in values.items())
            raise CinnValueError(
                f"the input `{name}` is {declared[name].brief}, and cannot have the shape {shape}",
                hint=f"the shapes give {known}" if known else None,
            )
    substitute_symbols(function, values)
    verify_program(module)
