"""The programs of models whose structure depends on what they are called with."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.api import reports
from cinn_xdsl.api.instances import instantiate
from cinn_xdsl.api.models.reading import import_model
from cinn_xdsl.api.models.recent import Recent
from cinn_xdsl.api.models.stretching import StretchingProgram
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Instance, Program, specs_of
from cinn_xdsl.api.progress import showing_progress
from cinn_xdsl.api.spec import Spec, spec_of
from cinn_xdsl.api.stored.conventions import Convention
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.launches import Launch
from cinn_xdsl.base.recipe import Recipe
from cinn_xdsl.base.stretching import Shapes, Stretching
from cinn_xdsl.base.structures import Structure
from cinn_xdsl.dialects.hlir.base import Array
from cinn_xdsl.frontends.importer import Graph, Undetermined
from cinn_xdsl.frontends.importer.building import SMALL_INPUT, bulk_data
from cinn_xdsl.frontends.importer.errors import Needs, listed, place_in
from cinn_xdsl.frontends.importer.importing import output_names
from cinn_xdsl.frontends.importer.obstacles import FALLBACK_HINT
from cinn_xdsl.frontends.importer.symbols import Symbols, input_shapes
from cinn_xdsl.runtime import arguments
from cinn_xdsl.runtime.signature import Parameter, Signature


def program_of(graph: Graph, shapes: Shapes, options: CompileOptions) -> Program:
    try:
        module, stretching = import_model(graph, shapes, options)
    except Undetermined as error:
        return SpecialisingProgram(Variants(graph, shapes, options, error.needs))
    return _program(graph, module, stretching, options)


def _program(graph: Graph, module: ModuleOp, stretching: Stretching, options: CompileOptions) -> Program:
    instance = instantiate(module, options.after_import())
    return (
        StretchingProgram(instance, stretching, lambda: graph, options)
        if stretching.pairs
        else Program(instance)
    )


class _Key(NamedTuple):
    values: frozenset[tuple[str, bytes]]
    shapes: frozenset[tuple[str, tuple[int, ...]]]
    extents: frozenset[tuple[str, int, int]]


class Variants:
    """A program for each of the latest values of what the model needs. Clones share it."""

    def __init__(self, graph: Graph, shapes: Shapes, options: CompileOptions, needs: Needs) -> None:
        self.graph, self.options, self.needs = graph, options, needs
        self.programs = Recent()
        self._pinned = shapes
        self._first_needs = needs
        self.shapes = input_shapes(graph, {**shapes, **dict.fromkeys(needs.shapes, ())})
        """Those of the inputs. One whose rank is open has no axes here."""

    def program_for(self, inputs: Sequence[Any]) -> Program:
        arrays = self.checked(inputs)
        return self.programs.get(lambda: self._key(arrays, self.needs), lambda: self._compiled(arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        return Variants, (self.graph, self._pinned, self.options, self._first_needs)

    def _compiled(self, arrays: Mapping[str, Any]) -> Program:
        with showing_progress(not self.options.tune):
            return _program(self.graph, *self.imported(arrays), self.options)

    def imported(self, arrays: Mapping[str, Any]) -> tuple[ModuleOp, Stretching]:
        """What is known of these inputs may show that the model needs more of them."""
        while True:
            try:
                shapes, values = self._decided(arrays)
                return import_model(self.graph, shapes, self.options, values)
            except Undetermined as error:
                if self.needs | error.needs == self.needs:
                    raise
                self.needs |= error.needs

    def _decided(self, arrays: Mapping[str, Any]) -> tuple[Shapes, dict[str, Array]]:
        """The shapes and the values with which to import the model for these inputs."""
        shapes = {name: list(shape) for name, shape in self._pinned.items()}
        for name, axis in self.needs.extents:
            shapes.setdefault(name, [None] * len(arrays[name].shape))[axis] = arrays[name].shape[axis]
        shapes |= {name: list(arrays[name].shape) for name in self.needs.shapes}
        return shapes, {name: self._values(name, arrays[name]).copy() for name in self.needs.values}

    def _key(self, arrays: Mapping[str, Any], needs: Needs) -> _Key:
        return _Key(
            frozenset((name, self._values(name, arrays[name]).tobytes()) for name in needs.values),
            frozenset((name, arrays[name].shape) for name in needs.shapes | needs.values),
            frozenset((name, axis, arrays[name].shape[axis]) for name, axis in needs.extents),
        )

    def _values(self, name: str, array: Any) -> Array:
        if np.prod(array.shape) > SMALL_INPUT:
            error = bulk_data(name, f"{DType.of(array.dtype)}{list(array.shape)}")
            error.place = place_in(self.graph.source)
            if self.graph.format == "onnx" and not self.options.fallback:
                error.hint = FALLBACK_HINT
            raise error
        if isinstance(array, np.ndarray):
            return arguments.dense(array)
        from cinn_xdsl.runtime.cuda.borrowing import on_host

        return on_host(array)

    @property
    def parameters(self) -> list[Parameter]:
        return [Parameter(i.name, i.dtype, self.shapes[i.name], i.is_opaque) for i in self.graph.fed]

    def checked(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """The inputs that are not opaque, as arrays which fit the model's types."""
        if len(inputs) != len(self.graph.fed):
            raise arguments.wrong_count(self.parameters, len(inputs))
        parameters = [parameter for parameter in self.parameters if not parameter.is_opaque]
        inputs = [value for input, value in zip(self.graph.fed, inputs) if not input.is_opaque]
        for position, (parameter, value) in enumerate(zip(parameters, inputs)):
            if parameter.name in self._first_needs.shapes:
                shape = tuple(map(Expr.of, getattr(value, "shape", ())))
                parameters[position] = Parameter(parameter.name, parameter.dtype, shape)
        arrays, _ = arguments.checked(Signature(tuple(parameters), ()), inputs, self._read)
        return {parameter.name: array for parameter, array in zip(parameters, arrays)}

    def _read(self, value: Any, name: str) -> Any:
        if not self.options.is_for_gpu:
            return arguments.as_array(value, name)
        # A CPU's program imports nothing of CUDA's.
        from cinn_xdsl.runtime.cuda.borrowing import read

        return read(value, name)


class SpecialisingProgram(Program):
    """It compiles at the call. What describes compiled code, such as `ir`, is that of the latest call."""

    def __init__(self, variants: Variants) -> None:
        self._variants = variants

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        inputs = self._ordered(args, named)
        return self._variants.program_for(inputs)(*inputs)

    def run(self, feed: Mapping[str, Any], out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        if not isinstance(feed, Mapping):
            raise CinnTypeError(f"feed must map names to arrays, but has type {type(feed).__name__}")
        return self._variants.program_for(self._ordered((), feed)).run(feed, out)

    def profile(self, /, *args: Any, **named: Any) -> reports.Table:
        inputs = self._ordered(args, named)
        return self._variants.program_for(inputs).profile(*inputs)

    @property
    def inputs(self) -> dict[str, Spec]:
        return specs_of(self._visible)

    @property
    def outputs(self) -> dict[str, Spec]:
        """As the model declares them, or else as they were in the latest call."""
        graph, symbols = self._variants.graph, Symbols()
        types = [graph.declared.get(name) for name in graph.outputs]
        specs = {
            name: spec_of(symbols.shape(name, type.shape), type.dtype)
            for name, type in zip(output_names(graph), types)
            if type is not None and type.shape is not None
        }
        return specs if len(specs) == len(types) else self._latest("the types of its outputs").outputs

    @property
    def kernels(self) -> list[Launch]:
        return self._latest("kernels").kernels

    @property
    def foreign(self) -> list[str]:
        options = self._variants.options
        return self._latest("a list of foreign ops").foreign if options.fallback or options.selection else []

    def ir(self, stage: str | None = None) -> str:
        return self._latest("IR").ir(stage)

    def source(self) -> str:
        return self._latest("source").source()

    def explain(self) -> reports.Table:
        return self._latest("kernels").explain()

    def clone(self) -> Program:
        return SpecialisingProgram(self._variants)

    __copy__ = clone

    def __reduce__(self) -> tuple[Any, ...]:
        return SpecialisingProgram, (self._variants,)

    def _stored(self) -> tuple[Instance, Convention | None]:
        """The code checks the shapes itself, and guards check the values that it was compiled for."""
        key, program = self._latest_with_key("code to save")
        values, shapes, inputs = dict(key.values), dict(key.shapes), program._signature.inputs
        recipe, equal = Recipe(len(inputs)), np.array_equal
        for source, input in zip(recipe.parameters, inputs):
            if input.name in values:
                array = np.frombuffer(values[input.name], input.dtype.numpy).reshape(shapes[input.name])
                failure = f"`{input.name}` is no longer {array.tolist()}, for which it was saved"
                recipe.guard(failure, "{}({}, {})", recipe.constant(equal), source, recipe.constant(array))
        scripts = recipe.script(recipe.parameters), recipe.script(())
        result = Structure.flat(len(program.outputs))
        name, numbers = os.path.basename(self._variants.graph.source), (None,) * len(inputs)
        return program._instance, Convention(name, tuple(program.inputs), 0, *scripts, numbers, result)

    def __repr__(self) -> str:
        target, needs = self._variants.options.target, self._variants.needs
        return f"<Program ({listed(self.inputs)}) for {target}, specialised on {needs}>"

    @property
    def _visible(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return tuple(self._variants.parameters)

    def _latest(self, what: str) -> Program:
        return self._latest_with_key(what)[1]

    def _latest_with_key(self, what: str) -> tuple[Any, Program]:
        if (latest := self._variants.programs.latest) is None:
            raise CinnValueError(
                f"the program lacks {what} until it is compiled at a call, for {self._variants.needs}",
                place=place_in(self._variants.graph.source),
                hint="call it first",
            )
        return latest
