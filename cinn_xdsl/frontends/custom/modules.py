"""Registered kernels that we compile: a module, or a function in the Compute DSL that makes one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.analysis.verification.stages import content_of
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import briefs
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.dialects.sizes import adopted_copy
from cinn_xdsl.frontends.custom.kernels import Call, Kernel

# Of the kinds of call whose modules one function's kernel keeps.
_MOST_MODULES = 64


@dataclass(eq=False)
class ModuleKernel(Kernel):
    source: ModuleOp | Callable[..., Any]
    _made: dict[str, ModuleOp] = field(default_factory=dict)

    def result_types(self, call: Call) -> list[hlir.TensorType]:
        module, sizes = self.module_for(call)
        types = map(hlir.type_of, list(entry_function(module).body.block.ops)[-1].operands)
        shapes = [(type, [extent.substitute(sizes) for extent in type.shape]) for type in types]
        for type, shape in shapes:
            if any((extent.const or 0) < 0 for extent in shape):
                raise CinnValueError(f"`{self.name}` gives {type.brief}, whose shape would be {shape} here")
        return [hlir.TensorType.of(type.dtype, shape) for type, shape in shapes]

    def module_for(self, call: Call) -> tuple[ModuleOp, dict[str, Expr]]:
        """The module, which must not be changed, and the values of its symbols in the caller's."""
        if not isinstance(module := self.source, ModuleOp):
            key = repr((briefs(call.operands), sorted(call.attributes.items())))
            if (made := self._made.get(key)) is None:
                made = _run(module, call)
                # A new dict, since other threads may be reading the old one.
                self._made = dict([*self._made.items(), (key, made)][-_MOST_MODULES:])
            module = made
        elif call.attributes:
            raise CinnTypeError(
                f"the kernel `{self.name}` is a module, and takes no attribute {min(call.attributes)}",
                hint="register a function that takes it as a keyword, and returns the module",
            )
        return module, self._sizes(list(map(hlir.type_of, entry_function(module).args)), call.operands)

    def _sizes(self, taken: Sequence[hlir.TensorType], given: Sequence[hlir.TensorType]) -> dict[str, Expr]:
        sizes: dict[str, Expr] = {}
        for wanted, operand in zip(taken, given):
            for extent, value in zip(wanted.shape, operand.shape):
                if extent.symbol is not None:
                    sizes.setdefault(extent.symbol, value)
        implied = [(type.dtype, tuple(extent.substitute(sizes) for extent in type.shape)) for type in taken]
        if implied != [(type.dtype, type.shape) for type in given]:
            raise CinnValueError(
                f"the kernel `{self.name}` takes {briefs(taken)}, but the operands are {briefs(given)}",
                hint=f"it is the one for {self.key}, registered at {self.place}",
            )
        return sizes


def module_in(given: object, name: str) -> ModuleOp | None:
    """A checked copy, if `given` is a module or has one, as a `Schedule` does."""
    if not isinstance(module := getattr(given, "module", given), ModuleOp):
        return None
    verify_program(module := adopted_copy(module))
    if content_of(entry_function(module)) == "loop":
        raise CinnValueError(
            f"the module of `{name}` is at the loop stage", hint="give it at the sched stage"
        )
    if any(isinstance(op, hlir.CustomCallOp | hlir.NativeCallOp) for op in module.walk()):
        raise CinnValueError(
            f"the module of `{name}` has a custom call of its own", hint="call that from the outer function"
        )
    return module


def _run(function: Callable[..., Any], call: Call) -> ModuleOp:
    # Importing the DSL would slow the start of every program.
    from cinn_xdsl.frontends.compute import lowering, nodes, tensors, values

    placeholders = [
        tensors.placeholder(name, [values.Value(nodes.Index(extent)) for extent in shape], type.dtype.numpy)
        for name, shape, type in zip(_names(function, call), _shapes(call), call.operands)
    ]
    given = call.apply(function, placeholders, "function")
    if (module := module_in(given, call.name)) is not None:
        return module
    outputs = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(output, tensors.Tensor) for output in outputs):
        raise CinnTypeError(
            f"the function of `{call.name}` returned {given!r}",
            hint="return tensors from lang.compute, a module from lang.lower, or a Schedule",
        )
    return lowering.lower(placeholders, outputs)


def _names(function: Callable[..., Any], call: Call) -> list[str]:
    """The function's own names for its operands, which its errors will use."""
    try:
        bound = inspect.signature(function).bind_partial(*call.operands).arguments
    except (TypeError, ValueError):
        bound = {"input": call.operands}
    names = Names(())
    return [
        names.fresh(name if name.isascii() else "input")
        for name, given in bound.items()
        for _ in (given if isinstance(given, tuple) else [given])
    ]


def _shapes(call: Call) -> list[list[Expr]]:
    """A module finds its symbols as whole extents, so one such as `n * 2` may need a symbol of its own."""
    extents = dict.fromkeys(extent for operand in call.operands for extent in operand.shape)
    whole = {extent.symbol for extent in extents}
    names = Names(symbol for extent in extents for symbol in extent.symbols)
    renamed = {e: e if e.symbols <= whole else Expr.of(names.fresh("size")) for e in extents}
    return [[renamed[extent] for extent in operand.shape] for operand in call.operands]
