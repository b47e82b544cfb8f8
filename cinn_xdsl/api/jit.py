"""`cinn.jit`: compiles a function for each kind of call that it gets, and finds that code again quickly."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial, reduce, update_wrapper
from typing import Any, cast, overload

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.api.jit_binding import Form, Function, FunctionBinding, is_array
from cinn_xdsl.api.layouts import memory_order, with_inputs_in
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Program, miss
from cinn_xdsl.api.progress import showing_progress
from cinn_xdsl.api.spec import Spec
from cinn_xdsl.base.errors import CinnError, CinnTypeError
from cinn_xdsl.frontends.tracer import Inlined, Traced, hide_library_frames, is_tracing
from cinn_xdsl.passes.pipelines import paused_collector

# Of the versions for one set of shapes. Without a limit, a global that keeps changing would fill the memory.
_MOST_VERSIONS = 64

_SIMPLE = (np.ndarray, np.generic, int, float)


class _Version:
    """The function compiled for one kind of call."""

    def __init__(self, options: CompileOptions, binding: FunctionBinding, traced: Traced) -> None:
        self.program = program = Program(traced.module, options, binding)
        self._binding = binding
        self._for_orders = cache(lambda orders: Program(with_inputs_in(program._module, orders), options))
        recipe, sources = traced.recipe, [input.source for input in traced.inputs]
        self.find = recipe.finder(sources)
        """The inputs of a call, or why this version does not serve it."""
        numbers = {at: type(i.number.example) for at, i in enumerate(traced.inputs) if i.number is not None}
        python_scalars = {at: kind for at, kind in numbers.items() if not issubclass(kind, np.generic)}
        self.fast = program._executable.entry(python_scalars, traced.scalar_outputs)
        """Makes the whole call, or returns `NotImplemented`. Where it can be, it is the native entry."""
        if sources != recipe.parameters or recipe.has_guards(trusted=sources) or not traced.is_flat:
            finish = None if traced.is_flat else partial(_assembled, traced.assemble)
            self.fast = recipe.caller(sources, sources, self.fast, finish)

    def run(self, inputs: list[Any]) -> Any:
        """The slow way. Transposed inputs get a program of their own, and other awkward ones are copied."""
        if not any(orders := tuple(map(memory_order, inputs))):
            return self._binding.results(self.program._execute(inputs))
        stored = [value.transpose(order) if order else value for value, order in zip(inputs, orders)]
        results = self._for_orders(orders)._execute(stored)
        for result, input in self.program._write_backs.items():
            results[result] = inputs[input]
        return self._binding.results(results)


def _assembled(assemble: Callable[[Sequence[Any]], Any], outputs: Any) -> Any:
    return assemble(outputs if type(outputs) is tuple else (outputs,))


class Jitted(Inlined):
    """A function that compiles at its first call, and again for new shapes, dtypes or static values."""

    def __init__(self, function: Callable[..., Any], static: Iterable[str], options: CompileOptions) -> None:
        update_wrapper(self, function)
        self._static, self._options = tuple(static), options
        self._function = Function(function, self._static, options.is_for_gpu)
        self._versions: dict[tuple[Any, ...], list[_Version]] = {}
        self._last: Callable[..., Any] = miss
        self._compiling = threading.RLock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if kwargs or (result := self._last(*args)) is NotImplemented:
                return self._dispatch(args, kwargs)
            return result
        except CinnError as error:
            hide_library_frames(error)
            raise

    def trace(self, /, *args: Any, **kwargs: Any) -> ModuleOp:
        """The hlir module for these arguments. A `Spec` may take the place of an array."""
        with _short_traceback(), paused_collector():
            return self._function.trace(*self._function.imported(args, kwargs)).module

    def compile(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program for these arguments, which is called as the function is."""
        with _short_traceback():
            return self._compile(0, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        found: object = reduce(
            lambda at, part: getattr(at, part, None), name.split("."), sys.modules.get(self.__module__)
        )
        return name if found is self else (Jitted, (self.__wrapped__, self._static, self._options))

    def __repr__(self) -> str:
        return f"<jitted function {self._function.name}>"

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_tracing():
            return self.__wrapped__(*args, **kwargs)
        form, values = self._function.arrange(args, kwargs) if kwargs else (None, args)
        for version in self._versions.get(_key(form, values), ()):
            if (result := version.fast(*values)) is not NotImplemented:
                if not kwargs:
                    self._last = version.fast
                return result
        version, inputs = self._version(args, kwargs)
        if not kwargs:
            self._last = version.fast
        return version.run(inputs)

    def _version(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_Version, list[Any]]:
        """The version that serves a call, compiled now if there is none, and its inputs."""
        form, values = self._function.imported(args, kwargs)
        key = _key(form, values)
        if (found := self._serving(key, values)) is not None:
            return found
        with self._compiling:
            if (found := self._serving(key, values)) is not None:
                return found
            if any(isinstance(value, Spec) for value in values):
                raise CinnTypeError("a Spec has no elements to compute with", hint="give it to `compile`")
            # No object should outlive its call because a version remembers it.
            examples = [value if isinstance(value, _SIMPLE) else None for value in values]
            version = self._build(form, values, examples)
            if isinstance(inputs := version.find(*values), str):
                raise CinnError(
                    f"cannot call {self._function.name}: straight after tracing it, {inputs}",
                    hint="do not change what the function reads while it runs",
                )
            # A new list, since other threads may be reading the old one.
            self._versions[key] = [version, *self._versions.get(key, ())][:_MOST_VERSIONS]
            return version, inputs

    def _serving(self, key: tuple[Any, ...], values: Sequence[Any]) -> tuple[_Version, list[Any]] | None:
        for version in self._versions.get(key, ()):
            if not isinstance(inputs := version.find(*values), str):
                return version, inputs
        return None

    def _build(
        self, form: Form, values: Sequence[Any], examples: Sequence[Any], leading: int = 0
    ) -> _Version:
        with paused_collector():
            traced = self._function.trace(form, values)
        binding = FunctionBinding(self._function, form, examples, traced, leading)
        # The tuner has a bar of its own.
        with showing_progress(not self._options.tune):
            version = _Version(self._options, binding, traced)
        if not leading and not form.keywords:
            version.program._fast = version.fast
        return version

    def _compile(self, leading: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Program:
        # With arrays and numbers alone, the program is the one that a call uses.
        if not leading and all(isinstance(v, _SIMPLE) or is_array(v) for v in (*args, *kwargs.values())):
            return self._version(args, kwargs)[0].program
        form, values = self._function.imported(args, kwargs)
        return self._build(form, values, values, leading).program


@contextmanager
def _short_traceback() -> Iterator[None]:
    try:
        yield
    except CinnError as error:
        hide_library_frames(error)
        raise


def _key(form: Form | None, values: Sequence[Any]) -> tuple[Any, ...]:
    """Narrows down the versions that may serve a call. Their guards decide."""
    key: tuple[Any, ...] = form.keywords if form else ()
    for value in values:
        kind: type = type(value)
        if kind is np.ndarray:
            key += (value.shape,)
        elif _has_dlpack(kind) and hasattr(value, "shape"):
            key += (tuple(value.shape),)
        else:
            key += (kind,)
    return key


@lru_cache
def _has_dlpack(kind: type) -> bool:
    """Looking for an attribute that a type lacks takes as long as a small call."""
    return hasattr(kind, "__dlpack_device__")


class _Method(partial[Any]):
    """A jitted function that is bound to an instance."""

    def trace(self, /, *args: Any, **kwargs: Any) -> ModuleOp:
        return cast(Jitted, self.func).trace(*self.args, *args, **kwargs)

    def compile(self, /, *args: Any, **kwargs: Any) -> Program:
        with _short_traceback():
            return cast(Jitted, self.func)._compile(len(self.args), (*self.args, *args), kwargs)


@overload
def jit(fn: Callable[..., Any], *, static: Iterable[str] = (), **options: Any) -> Jitted: ...
@overload
def jit(*, static: Iterable[str] = (), **options: Any) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(fn: Callable[..., Any] | None = None, *, static: Iterable[str] = (), **options: Any) -> Any:
    """Compile a NumPy function. It is also a decorator, with or without options.

    A Python number is a run-time value, unless `static` names its parameter or a shape, an axis or a branch
    needs it. `options` are `target`, `opt_level`, `fast_math`, `grid_reduce`, `tune`, `passes`,
    `allow` and `deny`.
    """
    checked = CompileOptions.of(**options)
    names = tuple(static) if isinstance(static, Iterable) and not isinstance(static, str) else (static,)
    if not all(isinstance(name, str) for name in names):
        raise CinnTypeError(f"static must list the names of parameters, not {static!r}")

    def decorate(function: Callable[..., Any]) -> Jitted:
        if not callable(function):
            raise CinnTypeError(f"cinn.jit takes a function, not {type(function).__name__}")
        return Jitted(function.__wrapped__ if isinstance(function, Jitted) else function, names, checked)

    return decorate if fn is None else decorate(fn)
