"""A CUDA program, ready to call: the same host code for a card and for the simulator."""

from __future__ import annotations

import copy
import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base import forks
from cinn_xdsl.base.errors import CinnError, CinnTypeError, CinnValueError
from cinn_xdsl.base.gpu import ACCESS_BYTES
from cinn_xdsl.runtime import dlpack
from cinn_xdsl.runtime.arguments import checked, dense, is_dense
from cinn_xdsl.runtime.cuda import driver, nvrtc
from cinn_xdsl.runtime.cuda.array import DeviceArray
from cinn_xdsl.runtime.cuda.borrowing import borrow_if_on_device, read, stream_for
from cinn_xdsl.runtime.cuda.context import Context, View, context_of, lender
from cinn_xdsl.runtime.cuda.copying import copied
from cinn_xdsl.runtime.cuda.device import Device, Stream
from cinn_xdsl.runtime.cuda.plan import Plan
from cinn_xdsl.runtime.cuda.pool import Block
from cinn_xdsl.runtime.cuda.sequence import LaunchSequence
from cinn_xdsl.runtime.cuda.targets import default_device, description
from cinn_xdsl.runtime.signature import Signature

Array: TypeAlias = "View | NDArray[Any]"

# Of the sets of shapes whose launches and graph one device remembers.
_MOST_SEQUENCES = 128
_STATUS, _BYTE = np.dtype(np.uint32), np.dtype(np.uint8)


class CudaExecutable:
    """Called like the CPU's `Executable`, from any number of threads.

    The results are `DeviceArray`s if any input is on a device, and else NumPy arrays. `target` is `"cuda"`,
    `"cuda-sim"` or a device. `arch` is what to compile for if `"cuda"` finds no card.
    """

    def __init__(self, plan: Plan, target: str | Device, arch: str | None = None) -> None:
        self.plan, self.signature = plan, plan.signature
        self._names = [parameter.name for parameter in plan.signature.inputs]
        self._loaded: dict[Context, _Loaded] = {}
        self._modules: dict[Context, _Module] = {}
        self._loading = forks.renewed(threading.Lock())
        self._device: Device | None = None
        """`None` if the inputs choose among the cards."""
        self.compiled: nvrtc.Compiled | None = None
        if target == "cuda":
            # Loading waits for the first call, which says on which card. It finds this cubin again.
            arch = description().arch if arch is None or driver.is_available() else arch
            self.compiled = nvrtc.compile_source(plan.source, arch, plan.fast_math)
        else:
            self._device = default_device(target) if isinstance(target, str) else target
            self._load(context_of(self._device))

    def with_signature(self, signature: Signature) -> CudaExecutable:
        """The same code for a program with other names, places of errors or constants."""
        twin = copy.copy(self)
        twin.plan, twin.signature = replace(self.plan, signature=signature), signature
        twin._names, twin._loaded = [parameter.name for parameter in signature.inputs], {}
        return twin

    def __call__(self, *inputs: object) -> Any:
        results = self.direct(*inputs)
        if results is NotImplemented:
            arrays, _ = checked(self.signature, inputs, read)
            return self.direct(*(array if isinstance(array, View) else dense(array) for array in arrays))
        return results

    def direct(self, *inputs: object) -> Any:
        """Takes device arrays and dense NumPy arrays, and returns `NotImplemented` for anything else."""
        return self._enter({}, (), *inputs)

    def entry(
        self,
        python_scalars: Mapping[int, type] = MappingProxyType({}),
        scalar_outputs: Collection[int] = (),
    ) -> Callable[..., Any]:
        """Like `Executable.entry`. A scalar that stays on its device is a `DeviceArray` of rank 0."""
        return partial(self._enter, dict(python_scalars), scalar_outputs)

    def stage(self, inputs: Sequence[object]) -> tuple[list[View], dict[str, int]]:
        """The inputs as the kernels read them, so that a call with those copies nothing, and the symbols."""
        arrays, symbols = checked(self.signature, inputs, read)
        views = [array for array in arrays if isinstance(array, View)]
        context, stream = self._context_for(arrays, views), stream_for(views)
        with context.device.current():
            context.begin(views, stream)
            staged = [_readable(array, context, stream) for array in arrays]
            context.end(views, stream)
        return staged, symbols

    def profile(self, *inputs: object) -> list[float]:
        """Run once, and give the seconds that each launch took."""
        seconds: list[float] = []
        self._call(self.stage(inputs)[0], (), seconds)
        return seconds

    def _enter(
        self, python_scalars: Mapping[int, type], scalar_outputs: Collection[int], *inputs: Any
    ) -> Any:
        if len(inputs) != len(self._names):
            return NotImplemented
        arrays: list[Array] = []
        for position, value in enumerate(inputs):
            kind = type(value)
            if position in python_scalars:
                if kind is not python_scalars[position]:
                    return NotImplemented
                try:
                    arrays.append(np.array(value, self.signature.inputs[position].dtype.numpy))
                except OverflowError:
                    return NotImplemented
            elif kind is DeviceArray:
                arrays.append(value._view)
            elif kind is np.ndarray or isinstance(value, np.generic):
                if not is_dense(value := np.asarray(value)):
                    return NotImplemented
                arrays.append(value)
            elif (view := borrow_if_on_device(value, self._names[position])) is not None:
                arrays.append(view)
            else:
                return NotImplemented
        return self._call(arrays, scalar_outputs, None)

    def _call(
        self, arrays: Sequence[Array], scalar_outputs: Collection[int], seconds: list[float] | None
    ) -> Any:
        views = [array for array in arrays if type(array) is View]
        context = self._context_for(arrays, views)
        loaded = self._loaded.get(context) or self._load(context)
        if (sequence := loaded.sequence_for(arrays)) is None:
            return NotImplemented
        stream = stream_for(views)
        results: list[Any]
        with context.device.current():
            context.begin(views, stream)
            try:
                outputs = loaded.run(sequence, arrays, stream, seconds)
            finally:
                context.end(views, stream)
            if views:
                results = [DeviceArray(output) for output in outputs]
            else:
                results = [context.download(output) for output in outputs]
                for position in scalar_outputs:
                    results[position] = results[position][()]
        return results[0] if len(results) == 1 else tuple(results)

    def _context_for(self, arrays: Sequence[Array], views: Sequence[View]) -> Context:
        if not views:
            return context_of(self._device or driver.card())
        context = views[0].context
        for view in views:
            if view.context is not context:
                raise CinnValueError(
                    f"argument `{self._name_of(views[0], arrays)}` is on {context.name}, "
                    f"but `{self._name_of(view, arrays)}` is on {view.context.name}",
                    hint="move them to one device",
                )
        is_card = context.device.dlpack[0] == dlpack.CUDA
        if not (is_card if self._device is None else context.device is self._device):
            home = "a GPU" if self._device is None else context_of(self._device).name
            target = "cuda" if is_card else "cuda-sim"
            raise CinnTypeError(
                f"argument `{self._name_of(views[0], arrays)}` is on {context.name}, "
                f"and this program runs on {home}",
                hint=f'compile with target="{target}", or copy the array to the host',
            )
        return context

    def _name_of(self, view: View, arrays: Sequence[Array]) -> str:
        return next(name for name, array in zip(self._names, arrays) if array is view)

    def _load(self, context: Context) -> _Loaded:
        with self._loading, context.device.current():
            if context not in self._modules:
                self._modules[context] = _Module(self.plan, context)
            if context not in self._loaded:
                self._loaded[context] = _Loaded(self.plan, context, self._modules[context])
            return self._loaded[context]


class _Module:
    """A plan's code on one device."""

    handle: Any = None

    def __init__(self, plan: Plan, context: Context) -> None:
        self._device = context.device
        if plan.steps:
            self.handle = context.device.load(plan.source, plan.fast_math)

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if self.handle is not None and not is_finalizing():
            # No one can hear of a failure here.
            with suppress(CinnError), self._device.current():
                self._device.unload(self.handle)


class _Loaded:
    """A program's code and constants on one device."""

    def __init__(self, plan: Plan, context: Context, module: _Module) -> None:
        self._sequences: dict[tuple[Any, ...], LaunchSequence] = {}
        self._plan, self._context, self._module = plan, context, module
        self._constants = context.constants(plan.signature.constants)
        self._blocks = [constant.block for constant in self._constants]

    def __del__(self) -> None:
        # The graphs go before the kernels in them.
        self._sequences.clear()

    def sequence_for(self, arrays: Sequence[Array]) -> LaunchSequence | None:
        """`None` if the arrays do not fit the signature."""
        key = tuple([(array.shape, array.dtype) for array in arrays])
        if (sequence := self._sequences.get(key)) is None:
            try:
                _, symbols = checked(self._plan.signature, arrays, lambda array, _: array)
            except CinnError:
                return None
            sequence = LaunchSequence(self._plan, self._module.handle, symbols)
            # A new dict, since other threads may be reading the old one.
            self._sequences = dict([*self._sequences.items(), (key, sequence)][-_MOST_SEQUENCES:])
        return sequence

    def run(
        self, sequence: LaunchSequence, arrays: Sequence[Array], stream: Stream, seconds: list[float] | None
    ) -> list[View]:
        context, regions = self._context, sequence.regions
        take, lend = context.pool.take, lender.get()

        def empty(shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> View:
            if lend and size and (view := lend(context, shape, dtype, stream)):
                return view
            block = take(size, stream)
            return View(context, block.address, shape, dtype, stream, block)

        inputs = [_readable(array, context, stream) for array in arrays]
        outputs = [empty(*output) for output in sequence.outputs]
        size = sequence.scratch_bytes
        scratch = empty((size,), _BYTE, size) if "scratch" in regions else None
        counters = take(sequence.semaphore_bytes, stream, zeroed=True) if "semaphore" in regions else None
        status = take(_STATUS.itemsize, stream, zeroed=True) if "status" in regions else None
        memory: tuple[View | Block | None, ...] = (
            *inputs,
            *self._blocks,
            *outputs,
            scratch,
            counters,
            status,
        )
        bases = [0 if part is None else part.address for part in memory]
        try:
            if seconds is None:
                sequence.run(context, bases, stream)
            else:
                seconds += sequence.time(context.device, bases, stream)
            code = self._status(status, stream) if status and self._plan.signature.failures else 0
        except BaseException:
            # There is no telling whether these hold zeros again.
            for zeros in filter(None, (counters, status)):
                zeros.reusable = False
            raise
        if code:
            raise self._plan.signature.failures[code - 1].error()
        return outputs

    def _status(self, block: Block, stream: Stream) -> int:
        context = self._context
        code = int(context.download(View(context, block.address, (), _STATUS, stream, block)))
        if code > len(self._plan.signature.failures):
            raise CinnError(f"a kernel reported status {code}, which its signature does not list")
        if code:
            context.device.zero(block.address, _STATUS.itemsize, stream)
        return code


def _readable(array: Array, context: Context, stream: Stream) -> View:
    if not isinstance(array, View):
        return context.upload(array, stream)
    # An empty array may have no address at all.
    if array.strides is None and array.address and not array.address % ACCESS_BYTES:
        return array
    return copied(array, stream)
