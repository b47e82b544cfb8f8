"""`cinn.jit`: compiles a function for each kind of call that it gets, and finds that code again quickly."""

from __future__ import annotations

import inspect
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial, update_wrapper
from typing import Any, cast, overload

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.api.calls import Entry, miss
from cinn_xdsl.api.jit.binding import Form, Function, FunctionBinding, is_array
from cinn_xdsl.api.jit.copies import Kin
from cinn_xdsl.api.jit.recompiles import Recompiles
from cinn_xdsl.api.jit.versions import Version, Versions
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Program
from cinn_xdsl.api.progress import showing_progress
from cinn_xdsl.api.spec import Spec
from cinn_xdsl.base import forks
from cinn_xdsl.base.collector import paused_collector
from cinn_xdsl.base.errors import CinnError, CinnTypeError, place_of_definition
from cinn_xdsl.frontends.tracer import Choices, History, Inlined, hide_library_frames, is_tracing
from cinn_xdsl.runtime import threads, under_dask

_SIMPLE = (np.ndarray, np.generic, int, float)

# Of unpickled functions, the latest so many keep their code. One that comes again after that is traced again.
_MOST_FAMILIES = 128


class Jitted(Inlined):
    """A function that compiles at its first call, and again where no code so far serves a call."""

    def __init__(self, function: Callable[..., Any], static: Iterable[str], options: CompileOptions) -> None:
        update_wrapper(self, function)
        self._static, self._options = tuple(static), options
        self._function = Function(function, self._static, options.is_for_gpu)
        self._versions, self._recompiles = Versions(), Recompiles(self._function.name)
        self._history: History = {}
        self._exact: Entry = miss
        self._symbolic: Entry = miss
        self._compiling = forks.renewed(threading.RLock())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if kwargs or (
                (result := self._exact(*args)) is NotImplemented
                and (result := self._symbolic(*args)) is NotImplemented
            ):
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

    def __reduce__(self) -> tuple[Any, ...]:
        """By name if other processes can import it, as a function is, and otherwise by value."""
        from cinn_xdsl.api.jit import by_value

        module, name = self.__module__, getattr(self, "__qualname__", "")
        if by_value.is_importable(module) and by_value.named(module, name) is self:
            return by_value.imported, (module, name)
        state = self.__wrapped__, self._static, self._options, by_value.files_of(self.__wrapped__)
        caller = sys._getframe(1)
        try:
            return _Copy, (), by_value.portable(state, self, caller)
        except (TypeError, pickle.PicklingError):
            # It reads a lock, say. A spawned child runs the script again, and makes its own.
            if by_value.is_in_a_file(self):
                return by_value.imported, (module, name)
            raise

    def __repr__(self) -> str:
        return f"<jitted function {self._function.name}>"

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_tracing():
            return self.__wrapped__(*args, **kwargs)
        form, values = self._function.arrange(args, kwargs) if kwargs else (None, args)
        for version in self._versions.candidates(form, values, exact=False):
            if (result := version.fast(*values)) is not NotImplemented:
                break
        else:
            if under_dask.is_probing():
                # NumPy gives the same types with no compile. It cannot run a custom kernel.
                with suppress(CinnError), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    return self.__wrapped__(*args, **kwargs)
            version, inputs = self._version(args, kwargs, exact=False)
            result = version.run(inputs)
        if not kwargs:
            self._exact, self._symbolic = self._versions.entries(version, self._symbolic)
        return result

    def _version(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], *, exact: bool
    ) -> tuple[Version, list[Any]]:
        """The version that serves a call, compiled now if there is none, and its inputs."""
        form, values = self._function.imported(args, kwargs)
        if (found := self._serving(form, values, exact=exact)) is not None:
            return found
        with self._compiling:
            if (found := self._serving(form, values, exact=exact)) is not None:
                return found
            if any(isinstance(value, Spec) for value in values):
                raise CinnTypeError("a Spec has no elements to compute with", hint="give it to `compile`")
            # No object should outlive its call because a version remembers it.
            examples = [value if isinstance(value, _SIMPLE) else None for value in values]
            # Another thread may replace a class's methods meanwhile, by unpickling the next task.
            for _ in range(2):
                # The tuner measures, so it needs the sizes.
                choices = Choices(self._history, exact=exact or bool(self._options.tune))
                version = self._build(form, values, examples, choices)
                if not isinstance(inputs := version.find(*values), str):
                    break
            else:
                raise CinnError(
                    f"cannot call {self._function.name}: straight after tracing it, {inputs}",
                    hint="do not change what the function reads while it runs",
                )
            choices.remember()
            self._versions.add(version, form, values)
            self._symbolic = miss
            if not exact:
                self._recompiles.note(version, form, values)
            return version, inputs

    def _serving(self, form: Form, values: Sequence[Any], *, exact: bool) -> tuple[Version, list[Any]] | None:
        for version in self._versions.candidates(form, values, exact=exact):
            if not isinstance(inputs := version.find(*values), str):
                return version, inputs
        return None

    def _build(
        self, form: Form, values: Sequence[Any], examples: Sequence[Any], choices: Choices, leading: int = 0
    ) -> Version:
        with paused_collector():
            traced = self._function.trace(form, values, choices)
        binding = FunctionBinding(self._function, form, examples, traced, leading)
        try:
            # The tuner has a bar of its own.
            with showing_progress(not self._options.tune):
                version = Version(self._options, binding, traced)
        except Exception as error:
            if not traced.symbols.values:
                raise
            # A user's pass or kernel may take only constant extents.
            choices.give_up(error)
        else:
            if not leading and not form.keywords:
                version.program._fast = version.fast
            return version
        return self._build(form, values, examples, choices, leading)

    def _compile(self, leading: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Program:
        # With arrays and numbers alone, the program is the one that a call uses.
        if not leading and all(isinstance(v, _SIMPLE) or is_array(v) for v in (*args, *kwargs.values())):
            return self._version(args, kwargs, exact=True)[0].program
        form, values = self._function.imported(args, kwargs)
        return self._build(form, values, values, Choices({}), leading).program


class _Copy(Jitted):
    """One that was unpickled. Its function may be incomplete until the whole pickle is loaded."""

    def __init__(self) -> None:
        threads.reconsider_default()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        from cinn_xdsl.api.jit.by_value import restore_files

        function, self._static, self._options, files = state
        update_wrapper(self, function, updated=())
        restore_files(files)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._family(self.__wrapped__, *args, **kwargs)
        except CinnError as error:
            # The family's complaint about the arguments would count the function among them.
            self._own._function.arrange(args, kwargs)
            if error.place == place_of_definition(self._family.__wrapped__):
                error.place = place_of_definition(inspect.unwrap(self))
            hide_library_frames(error)
            raise

    def trace(self, /, *args: Any, **kwargs: Any) -> ModuleOp:
        return self._own.trace(*args, **kwargs)

    def __repr__(self) -> str:
        return repr(self._own)

    def _compile(self, leading: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Program:
        return self._own._compile(leading, args, kwargs)

    @forks.cached_property
    def _own(self) -> Jitted:
        return Jitted(self.__wrapped__, self._static, self._options)

    @forks.cached_property
    def _family(self) -> Jitted:
        return _family_of(Kin.of(self._own._function, self._options))


@lru_cache(_MOST_FAMILIES)
def _family_of(kin: Kin) -> Jitted:
    return Jitted(kin.caller(), kin.static, kin.options)


@contextmanager
def _short_traceback() -> Iterator[None]:
    try:
        yield
    except CinnError as error:
        hide_library_frames(error)
        raise


class _Method(partial[Any]):
    """A jitted function that is bound to an instance."""

    def __reduce__(self) -> tuple[Any, ...]:
        """As a bound method is pickled, unless no other process could find the class."""
        from cinn_xdsl.api.jit import by_value

        make, arguments, state = cast("tuple[Any, ...]", super().__reduce__())
        if not by_value.is_in_a_file(type(self.args[0])):
            state = by_value.portable(state, self, sys._getframe(1))
        return make, arguments, state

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
    needs it. The `options` are those of `cinn.compile`.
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
