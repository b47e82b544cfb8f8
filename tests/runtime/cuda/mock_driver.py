"""A `libcuda.so.1` with two simulators for cards, which the real cuda-python bindings load.

It reads arguments as `cuda.h` lays them out, and refuses what the driver's documentation forbids. Importing
this module installs it, so only a process of its own may do that: `pytest -p runtime.cuda.mock_driver`.
"""

import ctypes
import itertools
import os
import re
import subprocess
import sys
import tempfile
import threading
import traceback
from collections import Counter
from ctypes import c_char_p, c_float, c_int, c_int64, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.runtime.cuda import nvrtc
from cinn_xdsl.runtime.cuda.device import KernelCall, Pointer
from cinn_xdsl.runtime.cuda.simulator import SimulationError, Simulator

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE, INVALID_DEVICE = 1, 2, 3, 100, 101
INVALID_CONTEXT, NO_BINARY, INVALID_HANDLE = 201, 209, 400
NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS = 500, 600, 700

_LIBRARY = """
void* (*resolve)(const char*, int);
extern "C" int cuGetProcAddress_v2(const char* name, void** found, int version, long long, int* status) {
  *found = resolve(name, version);
  if (status) *status = !*found;
  return 0;
}
"""

cards = [Simulator(Gpu("sm_80", 108)), Simulator(Gpu("sm_90", 132))]
calls = Counter()
forced = {}
"""The code that a function returns instead of doing its job, by its name."""
state = SimpleNamespace(process=None, version=13000, is_busy=False)
objects = {}
"""What each live handle stands for."""

_functions, _sizes, _stacks = {}, {}, threading.local()
_handles = itertools.count(0x7000_0000_1000, 0x100)


class Refusal(Exception):
    pass


def require(condition, code):
    if not condition:
        raise Refusal(code)


def stack():
    return vars(_stacks).setdefault("contexts", [])


def entry(*types, context=True):
    """Exports a function. With `context`, it is given the current card, which there must be."""

    def export(function):
        name = function.__name__

        def call(*arguments):
            calls[name] += 1
            try:
                require(name not in forced, forced.get(name))
                require(
                    name in ("cuInit", "cuDriverGetVersion") or state.process == os.getpid(), NOT_INITIALIZED
                )
                if not context:
                    return function(*arguments) or 0
                require(stack(), INVALID_CONTEXT)
                with stack()[-1].current():
                    return function(stack()[-1], *arguments) or 0
            except Refusal as refusal:
                return refusal.args[0]
            except MemoryError:
                return OUT_OF_MEMORY
            except Exception as error:
                traceback.print_exc()
                return ILLEGAL_ADDRESS if isinstance(error, SimulationError) else 999

        _functions[name] = ctypes.CFUNCTYPE(c_int, *types)(call)

    return export


def out(kind):
    return ctypes.POINTER(kind)


def new(kind, card, **fields):
    objects[handle := next(_handles)] = SimpleNamespace(kind=kind, card=card, **fields)
    return handle


def get(handle, kind, card):
    require(
        handle in objects and objects[handle].kind == kind and objects[handle].card is card, INVALID_HANDLE
    )
    return objects[handle]


def stream_of(handle, card):
    return handle if handle in (1, 2) else get(handle, "stream", card).stream


@entry(c_uint, context=False)
def cuInit(flags):
    require(flags == 0, INVALID_VALUE)
    state.process = state.process or os.getpid()


@entry(out(c_int), context=False)
def cuDriverGetVersion(version):
    version[0] = state.version


@entry(out(c_int), c_int, context=False)
def cuDeviceGet(device, number):
    require(0 <= number < len(cards), INVALID_DEVICE)
    device[0] = number


@entry(out(c_int), c_int, c_int, context=False)
def cuDeviceGetAttribute(value, attribute, device):
    gpu = cards[device].description
    value[0] = {16: gpu.multiprocessors, 75: int(gpu.arch[3:-1]), 76: int(gpu.arch[-1])}[attribute]


@entry(c_void_p, c_int, c_int, context=False)
def cuDeviceGetName(name, size, device):
    text = b"a mock, not a GPU\0"
    require(size >= len(text), INVALID_VALUE)
    ctypes.memmove(name, text, len(text))


@entry(out(c_size_t), c_int, context=False)
def cuDeviceTotalMem(size, device):
    size[0] = cards[device].memory_bytes


@entry(out(c_void_p), c_int, context=False)
def cuDevicePrimaryCtxRetain(context, device):
    context[0] = new("context", cards[device])


@entry(c_void_p, context=False)
def cuCtxPushCurrent(context):
    require(context in objects and objects[context].kind == "context", INVALID_CONTEXT)
    stack().append(objects[context].card)


@entry(out(c_void_p))
def cuCtxPopCurrent(card, context):
    stack().pop()


@entry()
def cuCtxSynchronize(card):
    for stream in [1, *(o.stream for o in [*objects.values()] if o.kind == "stream" and o.card is card)]:
        card.synchronize(stream)


@entry(out(c_void_p), c_void_p)
def cuModuleLoadData(card, module, image):
    # The simulator runs text, so find the text that this cubin came from.
    for (source, arch, _), compiled in [*nvrtc._alive.items()]:
        cubin, page = compiled.cubin, 64
        starts = range(0, len(cubin), page)
        if all(
            ctypes.string_at(image + at, len(cubin[at : at + page])) == cubin[at : at + page] for at in starts
        ):
            require(arch == card.description.arch, NO_BINARY)
            module[0] = new("module", card, source=source, loaded=card.load(source))
            return
    require(False, INVALID_VALUE)


@entry(c_void_p)
def cuModuleUnload(card, module):
    card.unload(get(module, "module", card).loaded)
    for handle in [module, *(h for h, o in [*objects.items()] if getattr(o, "module", None) == module)]:
        del objects[handle]


@entry(out(c_void_p), c_void_p, c_char_p)
def cuModuleGetFunction(card, function, module, name):
    found = re.search(rf"\b{name.decode()}\(([^)]*)\)\s*{{", get(module, "module", card).source)
    require(found, NOT_FOUND)
    parameters = [parameter for parameter in found[1].split(",") if parameter.strip()]
    function[0] = new("function", card, module=module, name=name.decode(), parameters=parameters)


@entry(out(c_uint64), c_size_t)
def cuMemAlloc(card, address, size):
    require(size, INVALID_VALUE)
    address[0] = card.allocate(size)
    _sizes[card, address[0]] = size


@entry(c_uint64)
def cuMemFree(card, address):
    require(_sizes.pop((card, address), 0), INVALID_VALUE)
    card.free(address)


def host(address, size):
    return np.ctypeslib.as_array((c_ubyte * size).from_address(address))


@entry(c_uint64, c_void_p, c_size_t, c_void_p)
def cuMemcpyHtoDAsync(card, target, source, size, stream):
    card.upload(target, host(source, size), stream_of(stream, card))


@entry(c_void_p, c_uint64, c_size_t, c_void_p)
def cuMemcpyDtoHAsync(card, target, source, size, stream):
    card.download(host(target, size), source, stream_of(stream, card))


@entry(c_uint64, c_uint64, c_size_t, c_void_p)
def cuMemcpyDtoDAsync(card, target, source, size, stream):
    card.download(staged := np.empty(size, np.uint8), source, stream_of(stream, card))
    card.upload(target, staged, stream_of(stream, card))


@entry(c_uint64, c_ubyte, c_size_t, c_void_p)
def cuMemsetD8Async(card, address, value, size, stream):
    card.upload(address, np.full(size, value, np.uint8), stream_of(stream, card))


def kernel_call(card, function, dimensions, shared, parameters, extra):
    function = get(function, "function", card)
    require(
        min(dimensions) > 0 and dimensions[2] == dimensions[5] == 1 and not shared and not extra,
        INVALID_VALUE,
    )
    values = [(text, parameters[at][0]) for at, text in enumerate(function.parameters)]
    addresses = [value for text, value in values if "*" in text]
    # The driver is not told a buffer's size, so it reaches to the next one or to its allocation's end.
    ends = [*addresses, *(start + size for (owner, start), size in [*_sizes.items()] if owner is card)]
    pointers = tuple(
        Pointer(
            at, text.split()[-1], DType.u8, min(end for end in ends if end > at) - at, "const" not in text
        )
        for text, at in values[: len(addresses)]
    )
    integers = tuple(value for _, value in values[len(addresses) :])
    module = objects[function.module].loaded
    return KernelCall(
        module, function.name, tuple(dimensions[:2]), tuple(dimensions[3:5]), pointers, integers
    )


@entry(c_void_p, *[c_uint] * 7, c_void_p, out(out(c_int64)), c_void_p)
def cuLaunchKernel(card, function, *arguments):
    *dimensions, shared, stream, parameters, extra = arguments
    card.launch(kernel_call(card, function, dimensions, shared, parameters, extra), stream_of(stream, card))


@entry(out(c_void_p), c_uint)
def cuStreamCreate(card, stream, flags):
    require(flags == 1, INVALID_VALUE)
    stream[0] = new("stream", card, stream=card.create_stream(), is_capturing=False)


@entry(c_void_p, out(c_int))
def cuStreamIsCapturing(card, stream, status):
    status[0] = get(stream, "stream", card).is_capturing


@entry(c_void_p)
def cuStreamSynchronize(card, stream):
    card.synchronize(stream_of(stream, card))


@entry(c_void_p, c_void_p, c_uint)
def cuStreamWaitEvent(card, stream, event, flags):
    card.wait(stream_of(stream, card), get(event, "event", card).last)


@entry(out(c_void_p), c_uint)
def cuEventCreate(card, event, flags):
    event[0] = new("event", card, timed={0: True, 2: False}[flags])


@entry(c_void_p, c_void_p)
def cuEventRecord(card, event, stream):
    event = get(event, "event", card)
    event.last = card.record(stream_of(stream, card), event.timed)


@entry(c_void_p)
def cuEventQuery(card, event):
    require(not state.is_busy and card.has_happened(get(event, "event", card).last), NOT_READY)


@entry(c_void_p)
def cuEventSynchronize(card, event):
    card.has_happened(get(event, "event", card).last)


@entry(out(c_float), c_void_p, c_void_p)
def cuEventElapsedTime(card, milliseconds, *events):
    start, end = (get(event, "event", card) for event in events)
    require(start.timed and end.timed, INVALID_HANDLE)
    milliseconds[0] = card.seconds_between(start.last, end.last) * 1e3


class NodeParameters(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("dimensions", c_uint * 6),
        ("shared", c_uint),
        ("parameters", out(out(c_int64))),
        ("extra", c_void_p),
        ("kernel", c_void_p),
        ("context", c_void_p),
    )

    def call(self, card):
        return kernel_call(card, self.function, self.dimensions, self.shared, self.parameters, self.extra)


@entry(out(c_void_p), c_uint)
def cuGraphCreate(card, graph, flags):
    graph[0] = new("graph", card, nodes={}, after=[])


@entry(out(c_void_p), c_void_p, out(c_void_p), c_size_t, out(NodeParameters))
def cuGraphAddKernelNode(card, node, graph, before, count, parameters):
    nodes = get(graph, "graph", card).nodes
    earlier = [before[at] for at in range(count)]
    require(len(nodes.keys() & earlier) == count, INVALID_VALUE)
    get(graph, "graph", card).after.append([[*nodes].index(each) for each in earlier])
    node[0] = next(_handles)
    nodes[node[0]] = parameters[0].call(card)


@entry(out(c_void_p), c_void_p, c_uint64)
def cuGraphInstantiateWithFlags(card, instance, graph, flags):
    made = get(graph, "graph", card)
    instance[0] = new("instance", card, graph=graph, nodes=dict(made.nodes), after=list(made.after))


@entry(c_void_p, c_void_p, out(NodeParameters))
def cuGraphExecKernelNodeSetParams(card, instance, node, parameters):
    instance = get(instance, "instance", card)
    require(node in get(instance.graph, "graph", card).nodes, INVALID_VALUE)
    instance.nodes[node] = parameters[0].call(card)


@entry(c_void_p, c_void_p)
def cuGraphLaunch(card, instance, stream):
    instance = get(instance, "instance", card)
    # The simulator replays with code of the host's, which a test of interrupts would take for the host.
    watcher = sys.getprofile()
    sys.setprofile(None)
    try:
        calls = [*instance.nodes.values()]
        card.replay(card.create_graph(calls, instance.after), calls, stream_of(stream, card))
    finally:
        sys.setprofile(watcher)


@entry(c_void_p)
def cuGraphExecDestroy(card, instance):
    get(instance, "instance", card)
    del objects[instance]


@entry(c_void_p)
def cuGraphDestroy(card, graph):
    get(graph, "graph", card)
    del objects[graph]


@ctypes.CFUNCTYPE(c_void_p, c_char_p, c_int)
def _resolve(name, version):
    function = _functions.get(name.decode())
    # A later version of a function may have other parameters, and a driver for CUDA 13.0 lacks it.
    return ctypes.cast(function, c_void_p).value if function and version <= 13000 else None


def _install():
    """A library that is already loaded under this name is the one that the bindings get."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "libcuda.so.1")
        command = ["g++", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc++", "-", "-o", path]
        subprocess.run(command, input=_LIBRARY, text=True, check=True)
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    c_void_p.in_dll(library, "resolve").value = ctypes.cast(_resolve, c_void_p).value


_install()
