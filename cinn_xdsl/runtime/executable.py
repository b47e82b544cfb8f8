"""A compiled host function, loaded, with its direct and boxed entries."""

from __future__ import annotations

import copy
import ctypes
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, Failure
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import engine, memory, native, threads
from cinn_xdsl.runtime.arguments import dense, prepare
from cinn_xdsl.runtime.frame import DTYPE_CODES, Layout, scratch_parameter
from cinn_xdsl.runtime.signature import HOST_FUNCTION, Signature

# What a host function may call, besides the C library.
_SERVICES = {
    name: name for name in ("cinn_launch", "cinn_run_wave", "cinn_tick", "cinn_now", "cinn_interrupted")
}
# At `opt_level` 0, every block runs on the caller's thread, in order.
_DEBUGGING_SERVICES = {**_SERVICES, "cinn_launch": "cinn_launch_alone"}


class Record(ctypes.Structure):
    """One argument of the boxed entry: `%Record` in `ir/boxed.ll`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )

    @staticmethod
    def of(array: NDArray[Any], dtype: DType) -> Record:
        shape = (ctypes.c_int64 * array.ndim)(*array.shape)
        return Record(array.ctypes.data, DTYPE_CODES[dtype], array.ndim, shape)


class Executable:
    """The host function in `llvm_ir`, one module or several, ready to call from any number of threads.

    Every way of calling it gives the output if there is one, and else a tuple. The code is unloaded when
    this object and all of its entries are gone.
    """

    direct: Callable[..., Any]
    """Takes arrays that kernels can read as they are, and returns `NotImplemented` for anything else."""

    def __init__(
        self, llvm_ir: str | Sequence[str], signature: Signature, target: Target, opt_level: int = 2
    ) -> None:
        code = engine.object_code(llvm_ir, target, opt_level, threads.for_compiling())
        self._load(code, signature, opt_level)

    @classmethod
    def from_object_code(
        cls, code: bytes, signature: Signature, target: Target, opt_level: int = 2
    ) -> Executable:
        """Load the `object_code` of another executable, made on the same kind of CPU, without compiling."""
        engine.require_runnable(target)
        executable = cls.__new__(cls)
        executable._load(code, signature, opt_level)
        return executable

    def _load(self, code: bytes, signature: Signature, opt_level: int) -> None:
        threads.configure_pool()
        self.object_code = code
        providers = _SERVICES if opt_level else _DEBUGGING_SERVICES
        services = {name: native.address(provider) for name, provider in providers.items()}
        self._library = engine.Library(code, [HOST_FUNCTION], services)
        self._bind(signature)

    def with_signature(self, signature: Signature) -> Executable:
        """The same code for a program with other names, places of errors or constants."""
        twin = copy.copy(self)
        twin._bind(signature)
        return twin

    def _bind(self, signature: Signature) -> None:
        self.signature = signature
        self._constants = [dense(constant) for constant in signature.constants]
        self._layout = self._make_layout({}, ())
        self.direct = self._make_entry(self._layout)

    def __call__(self, *inputs: object) -> Any:
        results = self.direct(*inputs)
        if results is NotImplemented:
            arrays, _ = prepare(self.signature, inputs)
            if (results := self.direct(*arrays)) is NotImplemented:
                # Every check holds, but one of them needs more than 64 bits.
                _raise_status((), native.Status.OVERFLOW)
        return results

    def entry(
        self,
        python_scalars: Mapping[int, type] = MappingProxyType({}),
        scalar_outputs: Collection[int] = (),
    ) -> Callable[..., Any]:
        """Another direct entry, which costs no compile.

        The inputs in `python_scalars` take exactly a Python `float`, `int` or `bool`, and no array or NumPy
        scalar, since those promote differently. The outputs in `scalar_outputs` become NumPy scalars.
        """
        return self._make_entry(self._make_layout(python_scalars, scalar_outputs))

    def boxed(self, *inputs: object) -> Any:
        """Call through the boxed entry."""
        outputs = self._run_boxed(inputs, None)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def profile(self, *inputs: object) -> list[float]:
        """Run once, and give the seconds that each launch took."""
        ticks = np.zeros(self.signature.launches + 1, np.int64)
        self._run_boxed(inputs, ticks.ctypes.data)
        return [int(nanoseconds) * 1e-9 for nanoseconds in ticks[1:]]

    def _run_boxed(self, inputs: Sequence[object], ticks: int | None) -> list[NDArray[Any]]:
        signature = self.signature
        arrays, symbols = prepare(signature, inputs)
        results = (*signature.outputs, scratch_parameter(signature))
        arrays += [memory.empty([extent.evaluate(symbols) for extent in p.shape], p.dtype) for p in results]
        for output, input in signature.written.items():
            # This entry is for timing and testing, so it works on a copy.
            arrays[len(inputs) + output][...] = arrays[input]
            arrays[input] = arrays[len(inputs) + output]
        records = (Record * len(arrays))()
        for i, (parameter, array) in enumerate(zip((*signature.inputs, *results), arrays)):
            records[i] = Record.of(array, parameter.dtype)
        try:
            status = _boxed_entry()(self._layout.address, records, len(records), ticks)
        except SystemError as error:
            # A signal's handler has raised during a loop, and ctypes does not expect that.
            raise (error.__cause__ or error) from None
        if status:
            _raise_status(signature.failures, status)
        return arrays[len(inputs) : -1]

    def _make_layout(self, python_scalars: Mapping[int, type], scalar_outputs: Collection[int]) -> Layout:
        host = self._library.address(HOST_FUNCTION)
        return Layout(self.signature, host, self._constants, python_scalars, scalar_outputs)

    def _make_entry(self, layout: Layout) -> Callable[..., Any]:
        # The entry holds all that it needs but not `self`, so no cycle delays the unloading.
        raise_status = partial(_raise_status, self.signature.failures)
        state = (layout.address, raise_status, layout, self._library, self._constants)
        new_builtin = native.python_function(
            "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        entry: Callable[..., Any] = new_builtin(native.address("cinn_direct_method"), state, None)
        return entry


@cache
def _boxed_entry() -> Callable[..., int]:
    pointer = ctypes.c_void_p
    prototype = ctypes.CFUNCTYPE(ctypes.c_int32, pointer, pointer, ctypes.c_int64, pointer)
    return prototype(native.address("cinn_boxed"))


def _raise_status(failures: Sequence[Failure], status: int) -> NoReturn:
    if status == native.Status.OVERFLOW:
        raise MemoryError("the results or the scratch of this call are too large to allocate")
    if 0 < status <= len(failures):
        raise failures[status - 1].error()
    raise CinnError(f"compiled code returned status {status}, which its signature does not list")
