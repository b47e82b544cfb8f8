"""Makes our view of everything that a function can reach: its arguments, globals, closure and defaults.

An array becomes an input of the module. A function of the user's becomes a copy that has such views of its
own. Anything else keeps its value, and the recipe gets a guard that notices when that changes.
"""

from __future__ import annotations

import copy
import sys
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import cache, partial
from types import (
    BuiltinFunctionType,
    FrameType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base import limits
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.base.guards import fits
from cinn_xdsl.base.recipe import PLAIN, Known
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import Shape
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.cached import CACHED, CachedFunction
from cinn_xdsl.frontends.tracer.callers import CallersArrays
from cinn_xdsl.frontends.tracer.changing import Refused, changing, changing_view, is_changing
from cinn_xdsl.frontends.tracer.classes import NO_EFFECTS, Classes, can_shadow
from cinn_xdsl.frontends.tracer.context import ArraySpec, Input, Trace, beyond
from cinn_xdsl.frontends.tracer.copies import Copier, is_in_a_copy
from cinn_xdsl.frontends.tracer.inlined import Inlined, InlinedView
from cinn_xdsl.frontends.tracer.integers import integer_input
from cinn_xdsl.frontends.tracer.number import PYTHON_NUMBERS, Number
from cinn_xdsl.frontends.tracer.number_lists import NumberList, key_of_list
from cinn_xdsl.frontends.tracer.numpy_objects import INDEXED
from cinn_xdsl.frontends.tracer.operands import element_type, expect_plain
from cinn_xdsl.frontends.tracer.paths import Path, Paths, Role
from cinn_xdsl.frontends.tracer.proxies import BUILTINS, Watched, library_view
from cinn_xdsl.frontends.tracer.scipy_views import scipy_view
from cinn_xdsl.frontends.tracer.strides import Layout, dense
from cinn_xdsl.frontends.tracer.uncopied import UncopiedCode
from cinn_xdsl.frontends.tracer.user_code import is_from_library, is_library, user_frame

_ARRAY_PROTOCOLS = ("__array__", "__array_interface__")

# A longer list of numbers is a table, and an input for each would slow the compile and the call.
_MOST_CHANGING = 16


class Capture:
    def __init__(
        self,
        trace: Trace,
        spec_of: Callable[[object], ArraySpec | None],
        runtime_bools: bool,
        callers: CallersArrays,
    ) -> None:
        self._callers = callers
        self._trace, self._recipe, self._spec_of = trace, trace.recipe, spec_of
        self._classes = Classes(self._member)
        self._paths = Paths(trace.recipe)
        builtins = {**BUILTINS, "__import__": self._import, "super": self._classes.super}
        self._copier = Copier(trace, self.view, builtins)
        self._seen: dict[int, tuple[object, str, Any]] = {}
        self._containers: list[tuple[str, Any, Any]] = []
        self.uncopied = UncopiedCode(trace.recipe)
        self._runtime_bools = runtime_bools
        self._depth = 0
        # The frame itself would keep the caller's variables alive.
        self._caller = id(user_frame(sys._getframe()))
        trace.on_frame = self._notice

    def constant(self, value: Any, name: str) -> Any:
        """Our view of an object that is always the same one."""
        return self.view(value, Path(self._recipe.constant(value), name, guarded=False))

    def view(self, value: Any, path: Path) -> Any:
        if (spec := self._spec_of(value)) is not None:
            input = Input(path.name, path.source, path.role is not Role.ARGUMENT, None)
            value = self._trace.add_input(input, spec.dtype, self._shape_of_spec(spec, path))
            return Array.of_caller(value, Layout(dense(shape_of(value)), frozenset([value])))
        if isinstance(value, np.ndarray):
            return self._array(value, path)
        if type(value) is bool and not self._runtime_bools:
            return self._paths.fixed(value, path)
        if (path.role is Role.ARGUMENT and _is_number(value)) or self._keeps_changing([value], path):
            return self._scalar(value, path)
        self.uncopied.guard_unpickled_methods([value])
        if isinstance(value, PLAIN):
            return self._paths.fixed(value, path)
        if hasattr(type(value), "__dlpack__"):
            self._paths.guard_type(value, path)
            return self._array(np.from_dlpack(value), self._paths.apply(np.from_dlpack, path))
        if path.role is Role.ARGUMENT and (key := key_of_list(value, path.name)) is not None:
            self._paths.guard_type(value, path)
            return NumberList(self._array(np.array(value), self._paths.apply(np.array, path)), key)
        if isinstance(value, tuple | list | dict | deque) and _is_container(value):
            return self._container(value, path)
        if isinstance(value, MappingProxyType):
            self._paths.guard_type(value, path)
            return MappingProxyType(self._container(dict(value), self._paths.apply(dict, path)))
        if (seen := self._seen.get(id(value))) is not None:
            if path.source != seen[1]:
                self._recipe.guard(f"`{path.name}` is another object", "{} is {}", path.source, seen[1])
            return seen[2]
        return self._object(value, path._replace(role=Role.CAPTURED))

    def expect_unchanged(self) -> None:
        """The function had copies of the lists and dicts, so the caller would not see a change to one."""
        for name, given, contents in self._containers:
            if list(map(id, _contents(given))) != list(map(id, contents)):
                raise CinnError(f"cannot change `{name}` while tracing", hint=NO_EFFECTS)

    def _keeps_changing(self, values: Sequence[Any], path: Path) -> bool:
        """Captured numbers are constants until they change, as a clock does. Then they are inputs."""
        numbers = [value for value in values if _is_number(value) and not isinstance(value, bool | np.bool_)]
        if path.role is not Role.CAPTURED or not 0 < len(numbers) <= _MOST_CHANGING:
            return False
        symbols = self._trace.symbols
        return symbols.choices.has_changed(symbols.distinct(path.name), repr(numbers))

    def _array(self, array: Any, path: Path) -> Any:
        expect_plain(array, f"`{path.name}`")
        if path.role is Role.STATIC:
            snapshot = self._paths.fixed(array.copy(), path)
            constant = self._trace.builder.constant(snapshot, element_type(array.dtype))
            return Array(constant, owner=f"the static argument `{path.name}`")
        shape = self._shape(array, path)

        def add_input(whole: Any, source: str) -> SSAValue:
            input = Input(path.name, source, path.role is Role.CAPTURED, None)
            return self._trace.add_input(
                input, element_type(array.dtype), shape if whole is array else whole.shape
            )

        return self._callers.stand_in(array, path.source, path.name, add_input)

    def _shape(self, array: Any, path: Path) -> Shape:
        """The extents of an array's input, and the guards on its type."""
        recipe = self._recipe
        recipe.guard(
            f"`{path.name}` is no longer an array of {array.dtype}",
            "type({0}) is {1} and {0}.dtype == {2}",
            path.source,
            *map(recipe.constant, (type(array), array.dtype)),
            types=path.source,
        )
        shape = Known(recipe.derive("{}.shape", path.source), array.shape)
        return self._trace.symbols.shape(path.name, path.source, array.dtype, shape)

    def _shape_of_spec(self, spec: ArraySpec, path: Path) -> Sequence[ExprLike]:
        if spec.type_of is None:
            self._trace.symbols.choices.reserve(name for n in spec.shape for name in Expr.of(n).symbols)
            return spec.shape
        recipe, found, dtype = self._recipe, self._paths.apply(spec.type_of, path).source, spec.dtype.numpy
        failure = f"`{path.name}` is no longer an array of {dtype}"
        recipe.guard(failure, "{0} and {0}[1] == {1}", found, recipe.constant(dtype), types=path.source)
        shape = Known(recipe.derive("{}[0]", found), spec.shape)
        return self._trace.symbols.shape(path.name, path.source, dtype, shape)

    def _scalar(self, scalar: Any, path: Path) -> Any:
        self._paths.guard_type(scalar, path)
        known, hidden = Known(path.source, scalar), path.role is Role.CAPTURED
        if isinstance(scalar, np.generic):
            input = Input(path.name, self._paths.apply(np.asarray, path).source, hidden, known)
            return Array(self._trace.add_input(input, element_type(scalar.dtype), ()), scalar=True)
        if type(scalar) is int:
            failure = f"`{path.name}` does not fit in 64 bits"
            self._recipe.guard(failure, "-2**63 <= {} < 2**63", path.source, types=path.source)
        input = Input(path.name, path.source, hidden, known)
        value = self._trace.add_input(input, PYTHON_NUMBERS[type(scalar)], ())
        if type(scalar) is int:
            return integer_input(value, path.name, known)
        return Number(type(scalar), value, path.name, known)

    def _container(self, container: Any, path: Path) -> Any:
        if self._depth == limits.CONTAINER_DEPTH.most:
            raise beyond(limits.CONTAINER_DEPTH, self._depth + 1)
        self._depth += 1
        try:
            return self._copy_of(container, path)
        finally:
            self._depth -= 1

    def _copy_of(self, container: Any, path: Path) -> Any:
        is_dict = isinstance(container, dict)
        keys = list(container if is_dict else range(len(container)))
        given = copy.copy(container)
        values = [container[key] for key in keys]
        is_plain = path.role is not Role.ARGUMENT and all(isinstance(value, PLAIN) for value in values)
        if is_plain and not self._keeps_changing(values, path):
            self.uncopied.guard_unpickled_methods(values)
            mutable = not isinstance(container, tuple)
            self._paths.fixed(copy.copy(container), path._replace(guarded=path.guarded or mutable))
        else:
            self._paths.guard_type(container, path)
            # Nothing in a tuple can be replaced.
            guarded = path.guarded or not isinstance(container, tuple)
            layout = self._paths.apply(list if is_dict else len, path)._replace(guarded=guarded)
            self._paths.fixed(
                keys if is_dict else len(keys),
                layout._replace(name=f"{'list' if is_dict else 'len'}({path.name})"),
            )
            steps = (self._paths.step(path, "{}[{}]", f"{path.name}[{key!r}]", key) for key in keys)
            items = [self.view(container[k], step._replace(guarded=guarded)) for k, step in zip(keys, steps)]
            if isinstance(container, tuple):
                given = getattr(type(container), "_make", type(container))(items)
            else:
                for key, item in zip(keys, items):
                    given[key] = item
        self._containers.append((path.name, given, _contents(given)))
        return given

    def _object(self, value: Any, path: Path) -> Any:
        def part(name: str) -> Any:
            return self.view(getattr(value, name), self._paths.attribute(path, name, path.name))

        if (dispatched := scipy_view(value)) is not None:
            self._paths.fixed(value, path)
            return dispatched
        if isinstance(value, FunctionType) and not is_library(value.__code__.co_filename):
            return self._copier.copy(value, path, partial(self._note, value, path))
        if isinstance(value, Inlined):
            self._paths.guard_type(value, path)
            return InlinedView(part("__wrapped__"))
        if isinstance(value, np.vectorize):
            options = {
                name: self._paths.fixed(getattr(value, name), self._paths.attribute(path, name, path.name))
                for name in ("otypes", "excluded", "signature")
            }
            return library_view(np.vectorize)(part("pyfunc"), **options)
        if isinstance(value, partial):
            return partial(part("func"), *part("args"), **part("keywords"))
        if isinstance(value, MethodType) and not is_from_library(value.__func__):
            return MethodType(part("__func__"), part("__self__"))
        if isinstance(value, ModuleType) and is_from_library(value):
            return library_view(self._paths.fixed(value, path))
        if isinstance(value, Iterator) or (is_changing(value) and not isinstance(value, ModuleType)):
            return changing_view(value, f"`{path.name}`")
        if not isinstance(value, type) and any(hasattr(type(value), name) for name in _ARRAY_PROTOCOLS):
            return Refused(f"`{path.name}` is a {type(value).__name__}", "convert it with np.asarray")
        if isinstance(value, type) and not is_from_library(value):
            if can_shadow(self._paths.fixed(value, path)):
                return self._classes.shadow(value)
            self.uncopied.guard_class(value)
            return value
        if isinstance(value, CACHED):
            return self._note(value, path, self._cached(self._paths.fixed(value, path), path.name))
        if isinstance(value, MethodType | BuiltinFunctionType) and not isinstance(value.__self__, ModuleType):
            return self._library_method(value, path)
        if callable(value) and is_from_library(value) and not isinstance(value, Hashable):
            hint = "keep its coefficients in an array, and use a function such as np.polyval"
            return Refused(f"`{path.name}` is a {type(value).__name__}, which cannot be traced", hint)
        if isinstance(value, INDEXED) or (callable(value) and is_from_library(value)):
            self.uncopied.guard_callable(value, path.name)
            return library_view(self._paths.fixed(value, path))
        if is_from_library(type(value)) and not hasattr(value, "__dict__"):
            return self._paths.fixed(copy.copy(value) if isinstance(value, Collection) else value, path)
        self._paths.guard_type(value, path)
        for base in (tuple, list, dict):
            if isinstance(value, base):
                # Its methods give the items as they are.
                self.uncopied.guard(Known(self._paths.apply(base, path).source, base(value)), path.name)
        kind = cache(partial(self._kind, type(value)))
        watched = Watched.of(type(value), kind, path.name, partial(self._read, value, path, {}))
        return self._note(value, path, watched)

    def _note(self, value: object, path: Path, view: Any) -> Any:
        """Any other path to the same object gets the same view."""
        self._seen[id(value)] = value, path.source, view
        return view

    def _library_method(self, method: Any, path: Path) -> Any:
        """It reads the real object, unless our view of that has the method too, as for `get = table.get`."""
        owner, name = method.__self__, path.name
        if type(owner) in (np.ndarray, list, dict, deque, MappingProxyType):
            self._paths.guard_type(method, path)
            viewed = self.view(owner, self._paths.attribute(path, "__self__", f"{name}.__self__"))
            return getattr(
                viewed, self._paths.fixed(method.__name__, self._paths.attribute(path, "__name__", name))
            )
        self._paths.fixed(method, path)
        if not isinstance(owner, tuple | list | dict):
            self.uncopied.guard(Known(self._recipe.constant(owner), owner), name.rpartition(".")[0] or name)
        return method

    def _kind(self, kind: type) -> type:
        return self._classes.shadow(kind) if not is_from_library(kind) and can_shadow(kind) else kind

    def _member(self, kind: type, name: str, part: str) -> Any:
        path = Path(self._recipe.constant(vars(kind)), f"{kind.__name__}.{name}")
        member, path = vars(kind)[name], self._paths.step(path, "{}[{}]", path.name, name)
        if part:
            return self.view(getattr(member, part), self._paths.attribute(path, part, path.name))
        if hasattr(type(member), "__get__") and not isinstance(member, FunctionType | Inlined | CACHED):
            # A descriptor of the user's own.
            self.uncopied.guard_class(type(self._paths.fixed(member, path)))
            return member
        return self.view(member, path)

    def _cached(self, function: Any, name: str) -> CachedFunction:
        def view(known: Known) -> Any:
            return self.view(known.example, Path(known.source, f"{name}(...)"))

        def origin(given: object) -> Known | None:
            return next((Known(at, real) for real, at, seen in self._seen.values() if seen is given), None)

        return CachedFunction(function, self._recipe, view, origin)

    def _read(self, owner: object, path: Path, read: dict[str, Any], attribute: str) -> Any:
        if attribute not in read:
            name = f"{path.name}.{attribute}"
            try:
                value = getattr(owner, attribute)
            except AttributeError:
                constant = self._recipe.constant(attribute)
                self._recipe.guard(f"`{name}` now exists", "not hasattr({}, {})", path.source, constant)
                raise
            read[attribute] = self.view(value, self._paths.attribute(path, attribute, name))
        return read[attribute]

    def _notice(self, frame: FrameType) -> None:
        """When a library's function is traced, the nearest frame of the user's only called it."""
        if not is_in_a_copy(frame) and id(frame) != self._caller:
            self.uncopied.guard_globals(frame.f_code, frame.f_globals)
            read = (frame.f_globals.get(name) for name in frame.f_code.co_names)
            if "random" in frame.f_code.co_names or any(map(is_changing, read)):
                changing(f"random numbers or the time in `{frame.f_code.co_name}`")()

    def _import(self, *args: Any) -> Any:
        module = __import__(*args)
        return self.constant(module, module.__name__)


def _is_number(value: object) -> bool:
    return fits(value) or (isinstance(value, np.generic) and not isinstance(value, np.flexible))


def _is_container(value: object) -> bool:
    """Whether it is a tuple, list, deque or dict that has no state besides its items."""
    return is_from_library(type(value)) or hasattr(type(value), "_make")


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)
