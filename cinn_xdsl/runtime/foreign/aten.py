"""Runs an `hlir.foreign` of PyTorch's. Its call is JSON with single quotes, which docs/ir.md describes."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import torch

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.strides import Layout, Placement
from cinn_xdsl.base.trees import leaves
from cinn_xdsl.runtime.foreign import ForeignCall
from cinn_xdsl.runtime.foreign.tensors import alias_of, array_in_order, scalar_for_card, tensor_of
from cinn_xdsl.runtime.hosting import Action, Symbols

_Maker: TypeAlias = Callable[[list[Any], Symbols], Any]

_MOST_PLACEMENTS = 64


def prepare(call: ForeignCall) -> Action:
    try:
        return _action(call, json.loads(call.call.replace("'", '"')))
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        message = f"PyTorch cannot make this call of {call.name} ({type(error).__name__}: {error})"
        raise CinnValueError(message, place=call.place) from None


def _action(call: ForeignCall, spelling: dict[str, Any]) -> Action:
    reader = _Reader(call, device := torch.device(spelling["device"]))
    if "callee" in spelling:
        callee = reader.maker(spelling["callee"])
    else:
        callee = _constant(reduce(getattr, call.name.split("."), torch.ops))
    args = [reader.maker(argument) for argument in spelling["args"]]
    kwargs = {name: reader.maker(argument) for name, argument in spelling["kwargs"].items()}
    forms = [
        next(iter(form.items())) if isinstance(form, dict) else (form, ()) for form in spelling["results"]
    ]

    def run(operands: list[Any], symbols: Symbols) -> Sequence[Any]:
        named = {name: make(operands, symbols) for name, make in kwargs.items()}
        try:
            result = callee(operands, symbols)(*[make(operands, symbols) for make in args], **named)
            return outputs_of(result)
        except Exception as error:
            error.add_note(f"in {call.name}, which PyTorch ran for {call.place}")
            raise

    def outputs_of(result: Any) -> list[Any]:
        outputs = []
        for value, (form, order) in zip([result] if forms == [("object", ())] else leaves(result), forms):
            if form == "both" and value.device != device:
                outputs.append(scalar_for_card(value))
            elif form in ("array", "copy", "both"):
                outputs.append(array_in_order(value, order, copy=form != "array"))
            if form in ("object", "both"):
                outputs.append(value)
        return outputs

    return run


class _Reader:
    def __init__(self, call: ForeignCall, device: torch.device) -> None:
        self._call, self._device = call, device

    def maker(self, spelling: Any) -> _Maker:
        """What makes an argument at each call."""
        match spelling:
            case list():
                items = [self.maker(item) for item in spelling]
                return lambda operands, symbols: [make(operands, symbols) for make in items]
            case {"tuple": parts} | {"dict": parts}:
                kind, make = tuple if "tuple" in spelling else dict, self.maker(parts)
                return lambda operands, symbols: kind(make(operands, symbols))
            case {"object": int(position)}:
                self._call.operands[position]
                return lambda operands, symbols: operands[position]
            case {"array": int(position)}:
                self._call.operands[position]
                place, device = self._placer(spelling), self._device
                return lambda operands, symbols: tensor_of(operands[position], place(symbols), device)
            case {"view": viewed}:
                place, root = self._placer(spelling), self.maker(viewed)
                return lambda operands, symbols: alias_of(root(operands, symbols), place(symbols))
            case {"extent": _}:
                extent = self._extent(spelling)
                return lambda operands, symbols: extent.evaluate(symbols)
            case {"torch": str(name)}:
                return _constant(getattr(torch, name))
            case {"device": str(name)}:
                return _constant(torch.device(name))
            case {"text": str(digits)}:
                return _constant(bytes.fromhex(digits).decode())
            case dict():
                raise ValueError(f"{spelling} is no argument")
        return _constant(spelling)

    def _extent(self, spelling: Any) -> Expr:
        return (
            self._call.extents[spelling["extent"]] if isinstance(spelling, dict) else Expr.of(int(spelling))
        )

    def _placer(self, spelling: dict[str, Any]) -> Callable[[Symbols], Placement]:
        sizes, strides = (tuple(map(self._extent, spelling[part])) for part in ("sizes", "strides"))
        layout = Layout(sizes, strides, tuple(spelling["order"]), self._extent(spelling["offset"]))
        names = sorted(layout.symbols)
        cached = lru_cache(_MOST_PLACEMENTS)(lambda *values: layout.at(dict(zip(names, values))))
        return lambda symbols: cached(*[symbols[name] for name in names])


def _constant(value: Any) -> _Maker:
    return lambda operands, symbols: value
