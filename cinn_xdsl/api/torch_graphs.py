"""One graph of `torch.compile`, compiled: it takes PyTorch's tensors, and gives them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx

from cinn_xdsl.api.instances import instantiate
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Program
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.strides import Placement
from cinn_xdsl.base.trees import leaves, mapped
from cinn_xdsl.dialects.module import entry_function, names_of
from cinn_xdsl.frontends.aten.importing import module_of
from cinn_xdsl.frontends.aten.memory import span
from cinn_xdsl.frontends.aten.reading import read_graph, stored_name
from cinn_xdsl.frontends.aten.values import Number, Object, Tensor
from cinn_xdsl.runtime.foreign.pools import sharing_with_torch
from cinn_xdsl.runtime.foreign.tensors import (
    alias_of,
    array_in_order,
    array_of,
    placed,
    scalar_for_card,
    tensor_of,
)
from cinn_xdsl.runtime.hosting import HostedPlan, Symbols

_MOST_SHAPES = 128


class _Prepared(NamedTuple):
    """All that a call's shapes and numbers decide."""

    symbols: Symbols
    expected: list[tuple[int, tuple[int, ...], Placement]]
    """The position and strides of each tensor that is read."""
    feeds: list[tuple[int, tuple[int, ...] | None, Any]]
    """For each input: the position of its argument, and the shape of an array on that, or else a maker."""
    placements: dict[Tensor, Placement]


class TorchGraph:
    """`program` has its kernels, IR and `explain()`. Of its `ops`, `program.foreign` were not compiled."""

    def __init__(self, module: fx.GraphModule, kind: str, options: CompileOptions, has_target: bool) -> None:
        self.kind = kind
        """`"inference"`, `"forward"` or `"backward"`."""
        reading = read_graph(module)
        self.ops = reading.ops
        self._device, self._held, self._extents = reading.device, list(reading.held), reading.extents
        if self._device.type == "cuda":
            if has_target and options.target != "cuda":
                message = (
                    f"the tensors are on {self._device}, and the target {options.target} cannot read them"
                )
                raise CinnValueError(message, hint="leave the option `target` out")
            options = replace(options, target="cuda")
        self._arguments, self._feeds, self._results = reading.arguments, reading.feeds, reading.results
        self._positions = {tensor: position for position, tensor in reading.arguments.items()}
        imported = module_of(reading, options.selection.of_framework())
        self._inputs, self._outputs = names_of(entry_function(imported))
        self._output_at = {name: at for at, name in enumerate(self._outputs)}
        self.program = Program(instantiate(imported, options.after_import()))
        # As keys, 0.0 and -0.0 would be one.
        self._prepared = lru_cache(0 if self._extents.has_floats else _MOST_SHAPES)(self._prepare)
        self._tensors = [leaf for leaf in leaves(self._results) if isinstance(leaf, Tensor)]
        self._is_flat = isinstance(self._results, list | tuple) and leaves(self._results) == [*self._results]

    def __repr__(self) -> str:
        return f"<{self.kind} graph of {self.ops} ops, {len(self.program.foreign)} of them foreign>"

    def _run(self, given: list[Any]) -> Any:
        """AOTAutograd hands the list over, and expects it to be emptied."""
        args = given + self._held
        given.clear()
        numbers = [
            args[at] if method is None else getattr(args[at], method)(axis)
            for at, method, axis in self._extents.sources
        ]
        prepared = self._prepared(*numbers)
        for position, strides, placement in prepared.expected:
            if args[position].stride() != strides:
                args[position] = placed(args[position], placement)
        inputs = [
            make(args[at]) if shape is None else array_of(args[at], shape)
            for at, shape, make in prepared.feeds
        ]
        outputs, symbols = self._execute(inputs, prepared.symbols)
        return self._assemble(args, numbers, outputs, symbols, prepared.placements)

    def _execute(self, inputs: list[Any], symbols: Symbols) -> tuple[Sequence[Any], Symbols]:
        executable = self.program._executable
        with self._surroundings():
            if isinstance(executable, HostedPlan):
                return executable.run(inputs, symbols := dict(symbols)), symbols
            results = executable(*inputs)
        return results if type(results) is tuple else (results,), symbols

    def _surroundings(self) -> AbstractContextManager[None]:
        if self._device.type == "cpu":
            return sharing_with_torch()
        from cinn_xdsl.runtime.foreign.cards import as_torch_would

        return as_torch_would(self._device)

    def _prepare(self, *numbers: Any) -> _Prepared:
        symbols = {name: formula(numbers) for name, formula in self._extents.given.items()}
        tensors = (*self._arguments.values(), *self._tensors, *(tensor.root for tensor in self._tensors))
        placements = {t: t.layout.at(symbols) for t in tensors if t.layout.symbols <= symbols.keys()}
        feeds = [self._feed(name, numbers, symbols, placements) for name in self._inputs]
        read = {self._feeds[name].position for name in self._inputs if self._feeds[name].formula is None}
        read.update(
            self._positions[tensor.root] for tensor in self._tensors if tensor.root in self._positions
        )
        expected = [
            (at, placements[t].strides, placements[t]) for at, t in self._arguments.items() if at in read
        ]
        return _Prepared(symbols, expected, feeds, placements)

    def _feed(
        self, name: str, numbers: Sequence[Any], symbols: Symbols, placements: dict[Tensor, Placement]
    ) -> tuple[int, tuple[int, ...] | None, Callable[[Any], Any] | None]:
        kind, position, formula = self._feeds[name]
        if formula is not None:
            value = formula(numbers)
            if kind == "extent":
                value = np.empty((value, 0), bool)
            elif kind == "number":
                value = np.array(value, self.program.inputs[name].dtype)
            return position, None, lambda argument: value
        if kind == "object":
            return position, None, lambda argument: argument
        placement = placements[tensor := self._arguments[position]]
        if tensor.example.device != self._device:
            return position, None, scalar_for_card
        if kind == "span":
            return position, (span(tensor.layout).evaluate(symbols),), None
        if placement.is_dense:
            return position, placement.stored, None
        return position, None, lambda argument: array_in_order(argument, placement.order)

    def _assemble(
        self,
        args: Sequence[Any],
        numbers: Sequence[Any],
        outputs: Sequence[Any],
        symbols: Symbols,
        placements: dict[Tensor, Placement],
    ) -> Any:
        roots: dict[Tensor, torch.Tensor] = {}

        def whole(root: Tensor) -> Any:
            if root in self._positions:
                return args[self._positions[root]]
            if root.object is not None:
                return outputs[self._output_at[root.object.name]]
            array = outputs[self._output_at[stored_name(root)]]
            return tensor_of(array, placements.get(root) or root.layout.at(symbols), self._device)

        def result(leaf: Any) -> Any:
            if type(leaf) is Tensor:
                if (tensor := roots.get(root := leaf.viewed or leaf)) is None:
                    tensor = roots[root] = whole(root)
                if leaf is root:
                    return tensor
                return alias_of(tensor, placements.get(leaf) or leaf.layout.at(symbols))
            if isinstance(leaf, Object):
                at = self._output_at.get(leaf.name)
                return args[self._feeds[leaf.name].position] if at is None else outputs[at]
            if isinstance(leaf, Number):
                formula = self._feeds[leaf.name].formula
                return None if formula is None else formula(numbers)
            return leaf.evaluate(symbols) if isinstance(leaf, Expr) else leaf

        return [*map(result, self._results)] if self._is_flat else mapped(result, self._results)
