"""`cinn.register_kernel`: a user's own kernel, for `hlir.custom_call` and for jitted functions."""

from __future__ import annotations

import ctypes
import re
import sys
from _ctypes import CFuncPtr
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace as changed
from functools import cache
from importlib import import_module
from numbers import Integral
from typing import Any

from cinn_xdsl.api.jit.jitted import Jitted, jit
from cinn_xdsl.base import natives
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, CinnTypeError, CinnValueError, Place
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.frontends.blame import calling_line
from cinn_xdsl.frontends.custom import registry
from cinn_xdsl.frontends.custom.kernels import Kernel, Key, ReferenceKernel
from cinn_xdsl.frontends.custom.modules import ModuleKernel, module_in
from cinn_xdsl.frontends.custom.natives import CudaKernel, NativeKernel
from cinn_xdsl.frontends.tracer import is_tracing
from cinn_xdsl.frontends.tracer.custom_calls import custom_call

_TARGETS = {"cpu": "cpu", "c": "cpu", "cuda": "cuda", "cuda-sim": "cuda", "reference": "reference"}

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_BOUNDS = r"(?:__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\)\s*)?"
_GLOBAL = re.compile(rf'extern\s+"C"\s+__global__\s+{_BOUNDS}void\s+{_BOUNDS}(\w+)\s*\(([^()]*)\)')


class RegisteredKernel:
    """Calls whichever kernel of its name suits the operands. The keywords become the call's attributes."""

    def __init__(
        self, name: str, layout: str | None, target: str, home: str | None, given: Any = None
    ) -> None:
        self.__name__, self._layout, self._target, self._given = name, layout, target, given
        self._home = home
        """The module that registered it."""

        def call(operands: tuple[Any, ...], layout: str | None, attributes: dict[str, Any]) -> Any:
            return custom_call(name, operands, layout, attributes)

        self._alone = jit(call, static=("layout", "attributes"), target=target)

    def __call__(self, /, *operands: Any, layout: str | None = None, **attributes: Any) -> Any:
        """Outside a jitted function, it compiles for the target that it was registered with."""
        layout = self._layout if layout is None else _checked_text("layout", layout)
        if is_tracing():
            return custom_call(self.__name__, operands, layout, attributes)
        try:
            return self._alone(operands, layout, attributes)
        except CinnError as error:
            # The function that was traced is ours.
            if error.place is not None and error.place.file == __file__:
                error.place = calling_line()
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        """By name. A kernel may be an address in this process, so the receiver registers its own."""
        from cinn_xdsl.api.jit.by_value import is_importable

        home = self._home if is_importable(self._home) else None
        return _unpickled, (self.__name__, self._layout, self._target, home)

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}>"


@cache
def _unpickled(name: str, layout: str | None, target: str, home: str | None) -> RegisteredKernel:
    """It is the same object for every task, so that the function that calls it is not traced again."""
    if home is not None:
        import_module(home)
    return RegisteredKernel(name, layout, target, home)


def register_kernel(
    name: str,
    target: str | None = None,
    dtype: Any = None,
    layout: str | None = None,
    *,
    results: Callable[..., Any] | None = None,
    attributes: Mapping[str, Any] | None = None,
    launch: Callable[..., Any] | None = None,
    replace: bool = False,
) -> Callable[[Any], RegisteredKernel]:
    """A decorator that registers a kernel for `hlir.custom_call`, and gives a function that calls it.

    The kernel is a function in the Compute DSL, a module or a `Schedule`, a C function, or the source of a
    CUDA kernel. For the target `"reference"` it is a NumPy function. `None` serves any target, dtype or
    layout. `dtype` is that of the first operand, or a tuple of each one's.

    For a native kernel, `results` gives the types of the results, and `attributes` has the dtypes of those
    that it takes. For CUDA, `launch` gives `(blocks, threads, *integers)`.
    """
    with _at_the_user() as place:
        if callable(name):
            raise CinnTypeError("register_kernel needs a name", hint='write @cinn.register_kernel("name")')
        if target is not None and not (isinstance(target, str) and target in _TARGETS):
            raise CinnValueError(
                f"target must be None or one of {', '.join(map(repr, _TARGETS))}, not {target!r}"
            )
        for option, rule in (("results", results), ("launch", launch)):
            if rule is not None and not callable(rule):
                raise CinnTypeError(f"{option} must be a function of the operands, not {rule!r}")
        if attributes is not None and not isinstance(attributes, Mapping):
            raise CinnTypeError(f"attributes must map names to dtypes, but is {attributes!r}")
        key = Key(
            None if target is None else _TARGETS[target],
            tuple(map(DType.of, dtype)) if isinstance(dtype, tuple | list) else _optional_dtype(dtype),
            None if layout is None else _checked_text("layout", layout),
        )
        dtypes = {attribute: DType.of(kind) for attribute, kind in (attributes or {}).items()}
        request = _Request(_checked_text("name", name), key, place, results, dtypes, launch)

    def decorate(given: Any) -> RegisteredKernel:
        if isinstance(given, RegisteredKernel):
            # Decorators that are stacked register one kernel under several keys.
            given = given._given
        with _at_the_user():
            registry.register(kernel := request.kernel_of(given), replace)
        home = sys._getframe(1).f_globals.get("__name__")
        return RegisteredKernel(name, kernel.key.layout, target or kernel.key.target or "cpu", home, given)

    return decorate


@dataclass(frozen=True)
class _Request:
    name: str
    key: Key
    place: Place | None
    results: Callable[..., Any] | None
    attributes: dict[str, DType]
    launch: Callable[..., Any] | None

    def kernel_of(self, given: Any) -> Kernel:
        name, key, place = self.name, self.key, self.place
        if isinstance(given, str):
            return self._cuda(given)
        if (address := _address_of(given)) is not None:
            return self._c(given, address)
        if key.target == "reference" and callable(given):
            self._takes_only("a NumPy function", "results")
            return ReferenceKernel(name, key, place, self.results, given)
        if key.target == "reference":
            raise CinnTypeError(f"a kernel for the reference target is a NumPy function, not {given!r}")
        if isinstance(given, Jitted):
            hint = "register the module that its `trace` makes, or just call it from the other function"
            raise CinnTypeError("cannot register a jitted function as a kernel", hint=hint)
        if (module := module_in(given, name)) is None and not callable(given):
            raise CinnTypeError(
                f"cannot register a {type(given).__name__} as a kernel",
                hint="give a DSL function, a module, a Schedule, a C function or its address, or CUDA source",
            )
        self._takes_only("a DSL kernel")
        if module is not None and key.dtype is None:
            key = changed(key, dtype=tuple(hlir.type_of(arg).dtype for arg in entry_function(module).args))
        return ModuleKernel(name, key, place, given if module is None else module)

    def _c(self, given: Any, address: int) -> NativeKernel:
        key = self._native_key("a C function", "cpu")
        self._takes_only("a C function", "results", "attributes")
        if not 0 < address < 2**64:
            raise CinnValueError(f"{address} is not the address of a function")
        if (arguments := getattr(given, "argtypes", None)) is not None and len(arguments) != 4:
            raise CinnTypeError(
                f"a native kernel takes 4 arguments, and this one takes {len(arguments)}",
                hint="they are the inputs, their count, the outputs and their count",
            )
        # With its own name, the output of the C back end links against the user's library.
        dtypes = key.dtype if isinstance(key.dtype, tuple) else [key.dtype]
        words = map(str, filter(None, [self.name, *dtypes, key.layout]))
        own = getattr(given, "__name__", None) if isinstance(given, CFuncPtr) else None
        symbol = re.sub(r"[^A-Za-z0-9_]|^(?=\d)", "_", own or "_".join(words))
        symbol = natives.define(symbol, address, given)
        return NativeKernel(self.name, key, self.place, self.results, symbol, self.attributes)

    def _cuda(self, source: str) -> CudaKernel:
        code = _COMMENT.sub(" ", source)
        if len(found := _GLOBAL.findall(code)) != 1 or code.count("__global__") != 1:
            raise CinnValueError(
                'the source of a kernel must have one function that is `extern "C" __global__ void`',
                hint="compile C yourself, and register the function from ctypes.CDLL",
            )
        key, ((symbol, declared),) = self._native_key("CUDA source", "cuda"), found
        if self.launch is None:
            raise CinnTypeError(
                "a CUDA kernel needs `launch`",
                hint="give a function from the operands to (blocks, threads, *integers)",
            )
        parameters = tuple(" ".join(each.split()) for each in declared.split(",") if each.strip())
        native = self.name, key, self.place, self.results, symbol, self.attributes
        return CudaKernel(*native, source, parameters, self.launch)

    def _native_key(self, kind: str, target: str) -> Key:
        if self.key.target not in (None, target):
            raise CinnValueError(f"{kind} is a kernel for the target {target}, not {self.key.target}")
        if self.key.dtype is None:
            raise CinnTypeError(
                f"{kind} needs a dtype", hint="give that of all its operands, or a tuple of each one's"
            )
        return changed(self.key, target=target)

    def _takes_only(self, kind: str, *options: str) -> None:
        for option in ("results", "attributes", "launch"):
            if getattr(self, option) and option not in options:
                raise CinnTypeError(f"{kind} has no use for `{option}`", hint="leave it out")


def _address_of(given: Any) -> int | None:
    """That of a ctypes function or pointer, an integer, or an object such as numba's `cfunc`."""
    if isinstance(given, CFuncPtr | ctypes.c_void_p):
        return ctypes.cast(given, ctypes.c_void_p).value or 0
    address = getattr(given, "address", given)
    return int(address) if isinstance(address, Integral) and not isinstance(address, bool) else None


def _optional_dtype(dtype: Any) -> DType | None:
    return None if dtype is None else DType.of(dtype)


def _checked_text(what: str, text: object) -> str:
    if not isinstance(text, str) or not text:
        raise CinnTypeError(f"the {what} of a kernel must be a string that is not empty, not {text!r}")
    return text


@contextmanager
def _at_the_user() -> Iterator[Place | None]:
    place = calling_line()
    try:
        yield place
    except CinnError as error:
        error.place = error.place or place
        raise
