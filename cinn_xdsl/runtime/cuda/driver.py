"""A card, through CUDA's driver API. Every call that is used here exists throughout CUDA 13."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import Any

from numpy.typing import NDArray

from cinn_xdsl.base import forks
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.runtime import dlpack
from cinn_xdsl.runtime.cuda import nvrtc, toolkit
from cinn_xdsl.runtime.cuda.device import Device, Handle, KernelCall, Stream

_SIMULATE = 'use target="cuda-sim" to run the same kernels in the simulator'

# Up to this size, the driver takes a copy of pageable memory and returns without waiting for the stream.
_STAGED_BYTES = 64 * 1024

_cards: dict[int, Card] = {}
_opening = forks.renewed(threading.Lock())


def card(number: int = 0) -> Card:
    """One of the GPUs that this process can see. If there is none, the error says why."""
    if number not in _cards:
        if isinstance(api := _start(), str):
            raise CinnError(f"cannot run on a GPU: {api}", hint=_SIMULATE)
        with _opening:
            if number not in _cards:
                _cards[number] = Card(api, number)
    return _cards[number]


def is_available() -> bool:
    return not isinstance(_start(), str)


class _Api:
    """The driver's functions, each of which gives its result or raises."""

    def __init__(self, bindings: Any) -> None:
        self.bindings = bindings
        self.is_forked = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "is_forked", True))

    def __call__(self, name: str, *arguments: object, subject: str = "") -> Any:
        results = getattr(self.bindings, name)(*arguments)
        if results[0]:
            raise _error(name, results[0], subject)
        return results[-1]


def _error(name: str, code: Any, subject: str = "") -> Exception:
    message = f"{name} failed{f' for {subject}' if subject else ''} with {code.name}"
    if code.name == "CUDA_ERROR_OUT_OF_MEMORY":
        return MemoryError(f"the GPU is out of memory: {message}")
    if code.name.startswith(("CUDA_ERROR_ILLEGAL", "CUDA_ERROR_MISALIGNED", "CUDA_ERROR_LAUNCH_FAILED")):
        hint = 'an earlier kernel has failed, so restart the process; target="cuda-sim" checks each access'
        return CinnError(message, hint=hint)
    return CinnError(message)


@cache
def _start() -> _Api | str:
    """The driver, or why there is none to use."""
    try:
        api = _Api(toolkit.bindings("driver"))
        api("cuInit", 0)
        if (version := api("cuDriverGetVersion")) < 13000:
            return f"the driver is for CUDA {version // 1000}.{version % 1000 // 10}, and 13 is needed"
    except RuntimeError:
        # The bindings have no code for a library that does not load.
        return "there is no CUDA driver on this machine"
    except CinnError as error:
        return f"the CUDA driver does not start: {error.message}"
    except MemoryError as error:
        return f"the CUDA driver does not start: {error}"
    return api


class _Module:
    def __init__(self, api: _Api, handle: Any) -> None:
        self.handle = handle
        self.function = cache(lambda name: api("cuModuleGetFunction", handle, name.encode(), subject=name))
        """Finding a kernel loads it, so a bucket that never runs is never loaded."""


class _Event:
    """Its handle serves another event afterwards. Recording it again does not affect earlier waits."""

    __slots__ = ("_spares", "handle")

    def __init__(self, handle: Any, spares: list[Any]) -> None:
        self.handle, self._spares = handle, spares

    def __del__(self) -> None:
        self._spares.append(self.handle)


class _Graph:
    """Nodes are updated by their names in the graph, so that must live as long as its instance."""

    def __init__(self, owner: Card, handle: Any, calls: Sequence[KernelCall]) -> None:
        self._owner, self.handle = owner, handle
        self.calls: list[KernelCall | None] = list(calls)
        self.instance: Any = None
        self.nodes: list[Any] = []
        self.lock = forks.renewed(threading.Lock())

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        # The driver frees a launch that is still running once it ends. No one can hear of a failure here.
        if not is_finalizing():
            with suppress(CinnError), self._owner.current():
                if self.instance is not None:
                    self._owner._api("cuGraphExecDestroy", self.instance)
                self._owner._api("cuGraphDestroy", self.handle)


class _PrimaryContext(AbstractContextManager[None]):
    """The context that PyTorch and CuPy use too, so that addresses and streams mean the same to all.

    It takes time and memory, so a card that is only described has none. It is kept until the process ends.
    """

    def __init__(self, api: _Api, device: Any) -> None:
        self._api, self._device = api, device
        self._handle: Any = None

    def __enter__(self) -> None:
        if self._api.is_forked:
            raise CinnError(
                "cannot use the GPU in a child that was forked after CUDA had started",
                hint='start the process with multiprocessing\'s "spawn" method',
            )
        if self._handle is None:
            self._handle = self._api("cuDevicePrimaryCtxRetain", self._device)
        self._api("cuCtxPushCurrent", self._handle)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            self._api("cuCtxPopCurrent")
        except CinnError:
            # After a kernel's fault every call fails, and the first to fail says the most.
            if error is None:
                raise


class Card(Device):
    def __init__(self, api: _Api, number: int) -> None:
        self._api, self._bindings = api, api.bindings
        device = api("cuDeviceGet", number, subject=f"GPU {number}")
        attributes = self._bindings.CUdevice_attribute
        major, minor, multiprocessors = (
            api("cuDeviceGetAttribute", getattr(attributes, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
            for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
        )
        self.description = Gpu(arch=f"sm_{major}{minor}", multiprocessors=multiprocessors)
        self.name: str = api("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        self.dlpack = dlpack.CUDA, number
        self.memory_bytes = api("cuDeviceTotalMem", device)
        self._context = _PrimaryContext(api, device)
        self._spare_events: dict[bool, list[Any]] = {False: [], True: []}

    def current(self) -> AbstractContextManager[None]:
        return self._context

    def load(self, source: str, fast_math: bool = False) -> Handle:
        compiled = nvrtc.compile_source(source, self.description.arch, fast_math)
        handle = self._api("cuModuleLoadData", compiled.cubin, subject=self.description.arch)
        return _Module(self._api, handle)

    def unload(self, module: Handle) -> None:
        self._api("cuCtxSynchronize")
        self._api("cuModuleUnload", module.handle)

    def allocate(self, size: int) -> int:
        return int(self._api("cuMemAlloc", size, subject=f"{size:,} bytes"))

    def free(self, address: int) -> None:
        # `cuMemFree` is not promised to wait.
        self._api("cuCtxSynchronize")
        self._api("cuMemFree", address)

    def upload(self, address: int, array: NDArray[Any], stream: Stream) -> None:
        # The array may be pinned, and the card would then read it after the call has returned.
        if array.nbytes <= _STAGED_BYTES:
            self._api("cuMemcpyHtoDAsync", address, array.tobytes(), array.nbytes, stream)
        else:
            self._api("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, stream)
            self.synchronize(stream)

    def download(self, array: NDArray[Any], address: int, stream: Stream) -> None:
        self._api("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, stream)
        self.synchronize(stream)

    def zero(self, address: int, size: int, stream: Stream) -> None:
        self._api("cuMemsetD8Async", address, 0, size, stream)

    def launch(self, call: KernelCall, stream: Stream) -> None:
        (columns, rows), (width, height) = call.grid, call.threads
        function = call.module.function(call.kernel)
        # The driver has copied the parameters by the time it returns.
        (code,) = self._bindings.cuLaunchKernel(
            function, columns, rows, 1, width, height, 1, 0, stream, call.parameters or None, 0
        )
        if code:
            raise _error("cuLaunchKernel", code, f"{call.kernel}<<<{call.grid}, {call.threads}>>>")

    def create_stream(self) -> Stream:
        return int(self._api("cuStreamCreate", int(self._bindings.CUstream_flags.CU_STREAM_NON_BLOCKING)))

    def is_capturing(self, stream: Stream) -> bool:
        return bool(int(self._api("cuStreamIsCapturing", stream)))

    def synchronize(self, stream: Stream) -> None:
        self._api("cuStreamSynchronize", stream)

    def record(self, stream: Stream, timed: bool = False) -> Handle:
        spares = self._spare_events[timed]
        try:
            handle = spares.pop()
        except IndexError:
            flags = self._bindings.CUevent_flags
            handle = self._api(
                "cuEventCreate", int(flags.CU_EVENT_DEFAULT if timed else flags.CU_EVENT_DISABLE_TIMING)
            )
        event = _Event(handle, spares)
        self._api("cuEventRecord", handle, stream)
        return event

    def wait(self, stream: Stream, event: Handle) -> None:
        self._api("cuStreamWaitEvent", stream, event.handle, 0)

    def has_happened(self, event: Handle) -> bool:
        (code,) = self._bindings.cuEventQuery(event.handle)
        if code and code.name != "CUDA_ERROR_NOT_READY":
            raise _error("cuEventQuery", code)
        return not code

    def seconds_between(self, start: Handle, end: Handle) -> float:
        self._api("cuEventSynchronize", end.handle)
        return float(self._api("cuEventElapsedTime", start.handle, end.handle)) * 1e-3

    def create_graph(
        self, calls: Sequence[KernelCall], after: Sequence[Sequence[int]] | None = None
    ) -> Handle:
        graph = _Graph(self, self._api("cuGraphCreate", 0), calls)
        for at, call in enumerate(calls):
            before = graph.nodes[-1:] if after is None else [graph.nodes[earlier] for earlier in after[at]]
            node = self._node(call)
            graph.nodes.append(
                self._api(
                    "cuGraphAddKernelNode", graph.handle, before, len(before), node, subject=call.kernel
                )
            )
        graph.instance = self._api("cuGraphInstantiate", graph.handle, 0)
        return graph

    def replay(self, graph: Handle, calls: Sequence[KernelCall], stream: Stream) -> None:
        # An update affects only later launches, so the lock need not outlast this one's queueing.
        with graph.lock:
            for at, (old, call) in enumerate(zip(graph.calls, calls, strict=True)):
                if call is not old and call != old:
                    # After an interrupt, the node may have either's arguments.
                    graph.calls[at] = None
                    node = graph.nodes[at], self._node(call)
                    self._api("cuGraphExecKernelNodeSetParams", graph.instance, *node, subject=call.kernel)
                graph.calls[at] = call
            self._api("cuGraphLaunch", graph.instance, stream)

    def _node(self, call: KernelCall) -> Any:
        node = self._bindings.CUDA_KERNEL_NODE_PARAMS()
        node.func = call.module.function(call.kernel)
        node.gridDimX, node.gridDimY, node.gridDimZ = *call.grid, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = *call.threads, 1
        node.kernelParams = call.parameters or None
        return node
