"""Plans and CUDA C written by hand, and stand-ins for other libraries' device arrays."""

import sys
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import gpus
import numpy as np
import pytest

from cinn_xdsl import DeviceArray
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import Failure
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.runtime import dlpack
from cinn_xdsl.runtime.cuda.plan import Buffer, Launch, Plan
from cinn_xdsl.runtime.signature import Parameter, Signature

N, ONE, F32 = Expr.of("n"), Expr.of(1), DType.f32

SOURCE = """
extern "C" __global__ void add(const float* x, const float* y, float* out, long long n) {
  long long i = blockIdx.x * 32LL + threadIdx.x;
  if (i < n) out[i] = x[i] + y[i];
}
extern "C" __global__ void shift(const float* x, const float* by, float* out, long long n) {
  long long i = blockIdx.x * 32LL + threadIdx.x;
  if (i < n) out[i] = x[i] + by[0];
}
extern "C" __global__ void sum(const float* x, float* parts, unsigned* counter, float* out, long long n) {
  float part = 0;
  for (long long i = blockIdx.x; i < n; i += 4) part += x[i];
  parts[blockIdx.x] = part;
  __threadfence();
  if (atomicAdd(counter, 1u) == 3) {
    __threadfence();
    *counter = 0;
    out[0] = parts[0] + parts[1] + parts[2] + parts[3];
  }
}
extern "C" __global__ void take(const float* x, const int* at, float* out, unsigned* status, long long n) {
  if (at[0] < 0 || at[0] >= n) *status = 1; else out[0] = x[at[0]];
}
"""


def vector(name, region, number=0, size=N, dtype=F32, offset=0):
    return Buffer(
        name, region, dtype, Expr.of(size), number, Expr.of(offset), name not in ("x", "y", "by", "at")
    )


def over_n(kernel, *buffers, conditions=()):
    return Launch(kernel, conditions, (N.ceil_div(32), ONE), (32, 1), buffers, ("n",))


def plan_of(inputs, output_shape, steps, semaphore_bytes=0, **more):
    outputs = (Parameter("out", F32, output_shape),)
    signature = Signature(tuple(inputs), outputs, ("n",), launches=len(steps), **more)
    return Plan(SOURCE, signature, tuple(steps), Expr.of(semaphore_bytes))


X, Y = Parameter("x", F32, (N,)), Parameter("y", F32, (N,))
FIRST, SECOND, OUT = vector("x", "input"), vector("y", "input", 1), vector("out", "output")

ADD = plan_of([X, Y], (N,), [(over_n("add", FIRST, SECOND, OUT),)])
SHIFT = plan_of(
    [X, Parameter("by", F32, ())], (N,), [(over_n("shift", FIRST, vector("by", "input", 1, 1), OUT),)]
)
# It adds 1 to more than 4 elements, and 2 to fewer.
BUCKETS = plan_of(
    [X],
    (N,),
    [
        (
            over_n("shift", FIRST, vector("by", "constant", 0, 1), OUT, conditions=(N - 5,)),
            over_n("shift", FIRST, vector("by", "constant", 1, 1), OUT),
        )
    ],
    constants=(np.array([1], np.float32), np.array([2], np.float32)),
)

_RESULT = vector("out", "output", size=1)
_PARTS, _COUNTER = vector("parts", "scratch", size=4), vector("counter", "semaphore", size=1, dtype=DType.u32)
SUM = plan_of(
    [X],
    (),
    [(Launch("sum", (), (Expr.of(4), ONE), (1, 1), (FIRST, _PARTS, _COUNTER, _RESULT), ("n",)),)],
    semaphore_bytes=4,
    scratch_bytes=Expr.of(16),
)
_AT, _STATUS = vector("at", "input", 1, 1, DType.i32), vector("status", "status", size=1, dtype=DType.u32)
TAKE = plan_of(
    [X, Parameter("at", DType.i32, ())],
    (),
    [(Launch("take", (), (ONE, ONE), (1, 1), (FIRST, _AT, _RESULT, _STATUS), ("n",)),)],
    failures=(Failure("IndexError", "the index is out of range"),),
)


def chain(length):
    """`x + length * y`, in that many launches."""
    stride = N.ceil_div(4) * 16
    sources = [FIRST, *(vector("x", "scratch", offset=stride * k) for k in range(length - 1))]
    results = [*(vector("out", "scratch", offset=stride * k) for k in range(length - 1)), OUT]
    steps = [(over_n("add", source, SECOND, result),) for source, result in zip(sources, results)]
    return plan_of([X, Y], (N,), steps, scratch_bytes=stride * (length - 1))


def ramp(n, start=0):
    return np.arange(start, start + n, dtype=np.float32)


@pytest.fixture
def gpu():
    """The simulator, or with `CINN_TEST_TARGET=cuda` a card, which in `test_driver.py` is a mock."""
    device = gpus.device()

    def new_stream():
        with device.current():
            return device.create_stream()

    def put(array):
        return DeviceArray.from_numpy(array, gpus.TARGET)

    return SimpleNamespace(target=gpus.TARGET, device=device, put=put, new_stream=new_stream)


@contextmanager
def counting(device):
    """How often each method of the device is called."""
    counts = Counter()

    def counted(name, method):
        return lambda *args, **named: counts.update([name]) or method(*args, **named)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("allocate", "free", "upload", "download", "zero", "launch", "create_graph", "replay"):
            patch.setattr(device, name, counted(name, getattr(device, name)))
        yield counts


class Foreign:
    """An unknown library's array: the part of a device array that `select` takes of a NumPy array."""

    def __init__(self, base, select=lambda array: array, skew=0):
        self.base, self.streams = base, []
        whole = np.empty(base.shape, base.dtype)
        self.part = select(whole)
        self.offset = self.part.ctypes.data - whole.ctypes.data + skew
        self.shape = self.part.shape

    def __dlpack_device__(self):
        return self.base.__dlpack_device__()

    def __dlpack__(self, stream=None, max_version=None):
        self.streams.append(stream)
        view, part = self.base._view, self.part
        self.base.__dlpack__(stream=view.stream if stream == -1 else stream)
        typestr = f"<u{part.itemsize}"
        data = view.address + self.offset, not part.flags.writeable
        interface = {
            "version": 3,
            "data": data,
            "shape": part.shape,
            "strides": part.strides,
            "typestr": typestr,
        }
        stand_in = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.base))
        capsule = stand_in.__dlpack__(max_version=max_version)
        tensor, _ = dlpack.opened(capsule)
        tensor.device_type, tensor.device_number = self.__dlpack_device__()
        tensor.code = dlpack.CODES[DType.of(part.dtype)]
        return capsule


class Tensor(Foreign):
    """PyTorch's or CuPy's, within `pretending`."""


@contextmanager
def pretending(library, stream):
    """Stands in for the library, with `stream` as its current one."""
    current = lambda number: SimpleNamespace(cuda_stream=stream, ptr=stream)  # noqa: E731
    cuda = SimpleNamespace(current_stream=current, get_current_stream=current)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, library, SimpleNamespace(Tensor=Tensor, ndarray=Tensor, cuda=cuda))
        yield
