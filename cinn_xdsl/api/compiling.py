"""`cinn.compile`: a program from a file or a module, which is checked first."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.api.models import format_of, read_model
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Program
from cinn_xdsl.api.progress import showing_progress
from cinn_xdsl.api.spec import Spec
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, names_of, stage_of
from cinn_xdsl.dialects.reading import read_module
from cinn_xdsl.dialects.retyping import substitute_symbols
from cinn_xdsl.dialects.sizes import adopted_copy

if TYPE_CHECKING:
    from onnx import ModelProto

Shapes = Mapping[str, Sequence[int | str]]

_WHAT_TO_GIVE = {
    "function": "for a Python function, use cinn.jit",
    "Jitted": "give it the module that `trace` makes",
    "bytes": "for a serialised model, give it onnx.load_from_string(data)",
    "Tensor": "give it the module that `lang.lower` makes",
    "Schedule": "give it the schedule's `module`",
}


def compile(
    source: str | os.PathLike[str] | ModuleOp | ModelProto, shapes: Shapes | None = None, **options: Any
) -> Program:
    """Compile an ONNX or Paddle model, or else textual IR or a module, from whatever stage it is in.

    `shapes` maps the names of inputs to their shapes, and so fixes the symbolic extents in them.
    """
    checked = CompileOptions.of(**options)
    if shapes is not None and not isinstance(shapes, Mapping):
        raise CinnTypeError(f"shapes must map the names of inputs to their shapes, but is {shapes!r}")
    # The tuner has a bar of its own.
    with showing_progress(not checked.tune):
        if format_of(source) is not None:
            # Importing it would slow the start of every other program.
            from cinn_xdsl.api.models_specialising import program_of

            pinned = {name: Spec(shape, bool).shape for name, shape in (shapes or {}).items()}
            return program_of(read_model(source), pinned, checked)
        module = checked_module(source)
        if shapes is not None:
            pin_shapes(module, shapes)
        return Program(module, checked)


def checked_module(source: object) -> ModuleOp:
    """A module of our own, which has been verified."""
    if isinstance(source, ModuleOp):
        module = adopted_copy(source)
    elif isinstance(source, str) and "\n" in source:
        raise CinnValueError("the source looks like text, but must be a path", hint="save it to a file first")
    elif isinstance(source, str | os.PathLike):
        module = read_module(source)
    else:
        raise CinnTypeError(
            f"the source must be a path, an xDSL ModuleOp or a ModelProto, not {type(source).__name__}",
            hint=_WHAT_TO_GIVE.get(type(source).__name__),
        )
    verify_program(module)
    return module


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
