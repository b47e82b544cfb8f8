"""Adapts a call of a function, with its keywords and structure, to the flat call of its traced module."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cinn_xdsl.api.calls import Binding, Inputs
from cinn_xdsl.api.jit.device_arguments import device_spec
from cinn_xdsl.api.spec import Spec
from cinn_xdsl.api.stored.conventions import Convention, storable
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.forks import cached_property
from cinn_xdsl.base.recipe import REGISTRY, REQUIREMENTS, Script
from cinn_xdsl.frontends.tracer import Argument, ArraySpec, Choices, Traced, trace
from cinn_xdsl.runtime import dlpack
from cinn_xdsl.runtime.arguments import as_array


@dataclass(frozen=True)
class Form:
    """The arguments that a call gives, in the order of the parameters, however the caller ordered them."""

    names: tuple[str, ...]
    keywords: tuple[str, ...]
    """The last of `names`, which cannot be passed by position."""
    static: frozenset[str]


class Function:
    """A user's function, and the forms of the calls that it has had."""

    def __init__(self, function: Callable[..., Any], static: Collection[str], is_for_gpu: bool) -> None:
        self._function, self._static, self._is_for_gpu = function, frozenset(static), is_for_gpu
        self.name = getattr(function, "__name__", type(function).__name__)
        try:
            self._signature = inspect.signature(function, follow_wrapped=False)
        except ValueError:
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        self._forms: dict[tuple[Any, ...], tuple[Form, list[int] | None]] = {}
        parameters = self._signature.parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        if not takes_any and (unknown := self._static - parameters.keys()):
            raise CinnValueError(
                f"static lists `{min(unknown)}`, which is not a parameter of {self.name}",
                hint=f"its parameters are {', '.join(parameters)}",
            )

    def arrange(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Form, Sequence[Any]]:
        """The form of a call, and its values in that form's order."""
        if (key := (len(args), *kwargs)) not in self._forms:
            self._forms[key] = self._form(len(args), kwargs)
        form, order = self._forms[key]
        values = (*args, *kwargs.values())
        return form, values if order is None else [values[position] for position in order]

    def imported(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Form, list[Any]]:
        """Like `arrange`, with other libraries' host arrays as NumPy's."""
        form, values = self.arrange(args, kwargs)
        return form, [self._imported(v, name, name in form.static) for v, name in zip(values, form.names)]

    def _imported(self, value: Any, name: str, is_static: bool) -> Any:
        kind: type = type(value)
        if not dlpack.is_foreign(kind):
            return value
        if not self._is_for_gpu or dlpack.device_of(value) is None:
            return as_array(value, name)
        from cinn_xdsl.runtime.cuda.borrowing import borrow, on_host

        # This is the place that can name the argument, if it cannot be read.
        view = borrow(value, name)
        return on_host(view) if is_static else value

    def _form(self, count: int, keywords: Iterable[str]) -> tuple[Form, list[int] | None]:
        try:
            bound = self._signature.bind(*range(count), **{k: at for at, k in enumerate(keywords, count)})
        except TypeError as error:
            raise CinnTypeError(f"{self.name}{self._signature}: {error}") from None
        names: list[str] = []
        static = set(self._static)
        for name, given in bound.arguments.items():
            if isinstance(given, int):
                names.append(name)
            else:
                several = [f"{name}{at}" for at in range(len(given))] if isinstance(given, tuple) else given
                names += several
                static.update(several if name in static else ())
        order = [*bound.args, *bound.kwargs.values()]
        form = Form(tuple(names), tuple(bound.kwargs), frozenset(static))
        return form, None if order == sorted(order) else order

    def trace(self, form: Form, values: Sequence[Any], choices: Choices | None = None) -> Traced:
        arguments = [
            Argument(name, value, keyword=at >= len(values) - len(form.keywords), static=name in form.static)
            for at, (name, value) in enumerate(zip(form.names, values))
        ]
        return trace(self._function, arguments, _array_spec, choices)


def _array_spec(value: object) -> ArraySpec | None:
    return ArraySpec(value.shape, DType.of(value.dtype)) if isinstance(value, Spec) else device_spec(value)


def is_array(value: object) -> bool:
    """Whether it is NumPy's, or on a device."""
    return isinstance(value, np.ndarray) or dlpack.device_of(value) is not None


class FunctionBinding(Binding):
    """`leading` counts the arguments that every call gets, such as `self`."""

    def __init__(
        self, function: Function, form: Form, values: Sequence[Any], traced: Traced, leading: int = 0
    ) -> None:
        numbers = [input.number and type(input.number.example) for input in traced.inputs]
        # A NumPy scalar is an input as an array, but guards read the scalar.
        self._fed = [(input.number or input).source for input in traced.inputs if not input.hidden]
        super().__init__(function.name, numbers, len(self._fed), traced.result, traced.scalar_outputs)
        self._function, self._form, self._leading = function, form, tuple(values[:leading])
        # What `hidden` reads from. It never needs the arrays, which should not outlive their call.
        self._values = [
            None if is_array(value) and name not in form.static else value
            for name, value in zip(form.names, values)
        ]
        self._recipe, self._sources = traced.recipe, [input.source for input in traced.inputs]

    def inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inputs:
        form, values = self._function.arrange((*self._leading, *args), kwargs)
        if form != self._form:
            raise CinnTypeError(
                f"this program takes the arguments ({', '.join(self._form.names)}), "
                f"but got ({', '.join(form.names)})",
                hint="give it the same arguments as `compile` had",
            )
        return self._checked(self._find(*values))

    def hidden(self, visible: Sequence[Any]) -> Inputs:
        return self._checked(self._find_hidden(*self._values, *self._as_traced(visible)))

    def convention(self) -> Convention:
        names, keywords = self._form.names[len(self._leading) :], self._form.keywords
        # What the function has captured may no longer fit, and a file would then refuse every call.
        self._checked(self._recipe.script((), {REGISTRY}).split(len(names))[0].finder()(*self._leading))
        # The executable checks its inputs, and the saved program has its kernels with it.
        trusted = {*self._sources, REGISTRY, REQUIREMENTS}
        call = self._frozen(self._recipe.script(self._sources, trusted), self._leading, {})
        # Finding an array again may give another object, which would be saved, and written to, apart.
        arrays = {source: value for source, value in call.constants.items() if isinstance(value, np.ndarray)}
        run = self._frozen(self._hidden_script(trusted), self._values, arrays)
        results = self._result, self._scalar_outputs
        ordered = tuple(name for name in keywords if name not in self._function._signature.parameters)
        return Convention(self._name, names, len(keywords), call, run, self._numbers, *results, ordered)

    def _frozen(self, script: Script, first: Sequence[Any], known: Mapping[str, Any]) -> Script:
        """With constants for the `first` arguments, and for all that needs no other."""
        fixed, rest = script.split(len(script.parameters) - len(first))
        found = dict(zip(fixed.sources, self._checked(fixed.finder()(*first))))
        return storable(self._name, rest, {**found, **known})

    def _hidden_script(self, trusted: Collection[str]) -> Script:
        return self._recipe.script(self._sources[self.visible :], trusted).given(self._fed)

    @property
    def _trusted(self) -> set[str]:
        """The executable checks the types of the arguments, and its errors say more."""
        return {*self._sources[: self.visible], REGISTRY}

    @cached_property
    def _find(self) -> Callable[..., Inputs | str]:
        return self._recipe.script(self._sources, self._trusted).finder()

    @cached_property
    def _find_hidden(self) -> Callable[..., Inputs | str]:
        return self._hidden_script(self._trusted).finder()
