"""Runs foreign ops in their frameworks. Each framework's module has `prepare(ForeignCall) -> Action`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from numpy.typing import NDArray

from cinn_xdsl.base.errors import CinnError, CinnValueError, Place
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.frameworks import import_framework
from cinn_xdsl.runtime.hosting import Action, checking
from cinn_xdsl.runtime.signature import Parameter


class Framework(NamedTuple):
    title: str
    module: str
    package: str


FRAMEWORKS = {
    "torch": Framework("PyTorch", "cinn_xdsl.runtime.foreign.aten", "torch"),
    "onnx": Framework("ONNX Runtime", "cinn_xdsl.runtime.foreign.sessions", "onnxruntime"),
    "numpy": Framework("NumPy", "cinn_xdsl.runtime.foreign.numpy_calls", "numpy"),
}


@dataclass(frozen=True, eq=False)
class ForeignCall:
    """An `hlir.foreign` as plain data."""

    framework: str
    name: str
    call: str
    extents: tuple[Expr, ...]
    operands: tuple[Parameter, ...]
    results: tuple[Parameter, ...]
    constants: Mapping[int, NDArray[Any]]
    """The operands that never change, by position. The action is given them too."""
    place: Place | None


def action_of(call: ForeignCall) -> Action:
    if (framework := FRAMEWORKS.get(call.framework)) is None:
        raise CinnValueError(
            f"there is no framework `{call.framework}` to run {call.name}",
            place=call.place,
            hint=f"the frameworks are {', '.join(FRAMEWORKS)}",
        )
    try:
        import_framework(framework.package)
    except ImportError as error:
        message = f"{call.name} runs in {framework.title}, which cannot be imported: {error}"
        raise CinnError(message, place=call.place, hint=f"run pip install {framework.package}") from None
    return checking(import_module(framework.module).prepare(call), call.name, call.results, call.place)
