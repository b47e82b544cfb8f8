"""Model files, as the commands take them."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.api.models import import_model, read_model
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.stretching import Shapes
from cinn_xdsl.dialects.module import entry_function, names_of
from cinn_xdsl.tools.arrays import load_array
from cinn_xdsl.tools.common import pairs_of
from cinn_xdsl.tools.inputs import make_inputs


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    help = "pin the shape of an input; an extent may be a symbol; repeatable"
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=1,128", help=help)
    parser.add_argument("--fallback", action="store_true", help="run in ONNX Runtime what cannot be compiled")
    names: dict[str, Any] = {"action": "extend", "type": _names, "metavar": "OP,OP"}
    parser.add_argument("--allow", **names, help="compile only these ops, such as MatMul or hlir.exp")
    parser.add_argument("--deny", **names, help="keep these ops from being compiled")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def partition_options(args: argparse.Namespace) -> CompileOptions:
    return CompileOptions.of(fallback=args.fallback, allow=args.allow, deny=args.deny)


def pinned_shapes(words: Sequence[str]) -> dict[str, list[int | str]]:
    shapes: dict[str, list[int | str]] = {}
    for name, text in pairs_of(words, "--shape", "NAME=1,128").items():
        extents = [extent.strip() for extent in text.strip("[]()").split(",") if extent.strip()]
        if not all(e.isascii() and (e.isdigit() or e.isidentifier()) for e in extents):
            raise CinnValueError(f"a shape has whole numbers or symbols with commas between, not {text!r}")
        shapes[name] = [int(extent) if extent.isdigit() else extent for extent in extents]
    return shapes


def model_module(file: str, shapes: Shapes, options: CompileOptions) -> ModuleOp:
    # Importing it would slow the start of a command on textual IR.
    from cinn_xdsl.frontends.importer import Undetermined

    try:
        return import_model(read_model(file), shapes, options)[0]
    except Undetermined as error:
        error.hint = "pin that input with --shape NAME=1,128"
        if error.needs.values:
            error.hint = "it has no IR until it is called: run it with cinn-run --input, or from Python"
        raise


def model_with_inputs(
    file: str,
    shapes: Shapes,
    files: Mapping[str, str],
    extents: Mapping[str, int],
    seed: int,
    options: CompileOptions,
) -> tuple[ModuleOp, dict[str, NDArray[Any]]]:
    """The inputs of `cinn-run`, and the module, which may be specialised on them."""
    from cinn_xdsl.api.models.specialising import Variants
    from cinn_xdsl.api.partitioned import parameters_of
    from cinn_xdsl.frontends.importer import Undetermined
    from cinn_xdsl.frontends.importer.errors import Needs

    graph = read_model(file)
    open_ranks = (input for input in graph.fed if input.shape is None and input.name in files)
    shapes = {**{i.name: load_array(files[i.name], i.dtype).shape for i in open_ranks}, **shapes}
    try:
        module, stretching = import_model(graph, shapes, options)
    except Undetermined as error:
        variants = Variants(graph, shapes, options, error.needs)
        # Random numbers make no sense as a shape.
        wanted = (i.name for i in graph.fed if i.name in error.needs.values and i.dtype is not DType.bool)
        if missing := [*error.needs.shapes, *(name for name in wanted if name not in files)]:
            error.hint = f"give it with --input {missing[0]}=x.npy"
            raise
        inputs = make_inputs(None, variants.parameters, files, extents, seed, is_model=True)
        module, stretching = variants.imported(variants.checked(list(inputs.values())))
    else:
        function = entry_function(module)
        parameters = parameters_of(function.args, names_of(function)[0])
        inputs = make_inputs(module, parameters, files, extents, seed, is_model=True)
    while pins := stretching.pins({name: array.shape for name, array in inputs.items()}):
        variants = Variants(graph, stretching.pinned(pins), options, Needs())
        module, stretching = variants.imported(variants.checked(list(inputs.values())))
    return module, inputs
