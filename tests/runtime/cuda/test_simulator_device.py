"""What the simulator asks of the host code, and how it builds and keeps its libraries."""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from modules import ROOT
from runtime.cuda.simulated import load

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.runtime.cuda.device import KernelCall, Pointer
from cinn_xdsl.runtime.cuda.simulator import SimulationError, Simulator, native, simulator, toolchain

SOURCE = """
// __global__ void in_a_comment(
extern "C" __global__ void __launch_bounds__(64, 1)
add(const float* x, const float* w, float* y, long long to) {
  float sum = x[threadIdx.x] + w[threadIdx.x];
  __syncthreads();
  y[threadIdx.x + to] = sum;
}
extern "C" __global__ void idle() {}
"""
X = np.arange(32, dtype=np.float32)


@pytest.fixture
def device():
    with (device := Simulator()).current():
        yield device


def put(device, stream=1):
    address = device.allocate(X.nbytes)
    device.upload(address, X, stream)
    return address


def get(device, address, stream=1):
    device.download(array := np.empty_like(X), address, stream)
    return array


def add(x, y, to=0):
    """y = x + x, through two parameters that alias."""
    places = {"x": x, "w": x, "y": y}
    pointers = tuple(Pointer(address, name, DType.f32, 32, name == "y") for name, address in places.items())
    return KernelCall(load(SOURCE), "add", (1, 1), (32, 1), pointers, (to,))


def refused(message):
    return pytest.raises(SimulationError, match=re.escape(message))


def test_one_simulator_that_is_no_real_device():
    assert simulator() is simulator() and simulator().dlpack == (12, 0)


def test_seed_from_the_environment(monkeypatch):
    monkeypatch.setenv("CINN_SIM_SEED", "17")
    assert Simulator().seed == 17
    monkeypatch.setenv("CINN_SIM_SEED", "many")
    with pytest.raises(CinnValueError, match="CINN_SIM_SEED is 'many'"):
        Simulator()


def test_it_must_be_current(device):
    with Simulator().current(), refused("not current"):
        device.allocate(4)
    device.allocate(4)
    with ThreadPoolExecutor(1) as pool, refused("not current"):
        pool.submit(device.allocate, 4).result()


def test_slices_of_an_arena_have_their_own_bounds(device):
    arena = device.allocate(2 * X.nbytes)
    device.upload(arena + X.nbytes, X, 1)
    with refused("writes y[32], but y has 32 elements"):
        device.launch(add(arena + X.nbytes, arena, to=1), 1)
    # A launch that fails changes nothing.
    assert np.isnan(get(device, arena)).all()
    device.launch(add(arena + X.nbytes, arena), 1)
    assert np.array_equal(get(device, arena), 2 * X)


def test_what_one_launch_writes_the_next_may_read(device):
    x, y, z = put(device), device.allocate(X.nbytes), device.allocate(X.nbytes)
    device.launch(replace(add(x, y), threads=(31, 1)), 1)
    with refused("reads x[31], which was never written"):
        device.launch(add(y, z), 1)
    device.zero(y + 31 * 4, 4, 1)
    device.launch(add(y, z), 1)
    assert get(device, z).tolist() == [*4 * X[:31], 0]


def test_allocations(device):
    x, y = put(device), put(device)
    assert x % 256 == 0 and device.allocated_bytes == 2 * X.nbytes
    with refused("it writes y, which overlaps x"):
        device.launch(add(x, x), 1)
    with refused("writes y, which is bytes 16:144 of an allocation of 128"):
        device.launch(add(x, y + 16), 1)
    with refused("which is not the device's memory"):
        device.launch(add(X.ctypes.data, y), 1)
    with refused("not the start of an allocation"):
        device.free(x + 16)
    device.free(x)
    put(device)
    with refused(f"kernel `add` reads x at {x:#x}, which was freed"):
        device.launch(add(x, y), 1)
    with refused("which was freed"):
        get(device, x)
    with refused("double free"):
        device.free(x)
    with refused("cannot allocate 0 bytes"):
        device.allocate(0)
    with refused("strides"):
        device.upload(y, X[::2], 1)
    with pytest.raises(MemoryError):
        device.allocate(device.memory_bytes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": (0, 1)}, "a grid of (0, 1)"),
        ({"grid": (2**31, 1)}, "a grid of (2147483648, 1)"),
        ({"grid": (1, 65536)}, "a grid of (1, 65536)"),
        ({"grid": (2**31 - 1, 2)}, "too large to simulate"),
        ({"threads": (33, 32)}, "with (33, 32) threads"),
        ({"threads": (13, 5)}, "with 65 threads: it has __launch_bounds__(64)"),
        (
            {"integers": ()},
            "takes (pointer, pointer, pointer, long long), and is given (pointer, pointer, pointer)",
        ),
        ({"integers": (2**63,)}, "does not fit"),
        ({"kernel": "subtract"}, "no kernel `subtract`\nit has add, idle"),
    ],
)
def test_launches_that_are_refused(device, change, message):
    with refused(message):
        device.launch(replace(add(put(device), put(device)), **change), 1)


def test_streams_must_be_ordered(device):
    one, other = device.create_stream(), device.create_stream()
    x, y = put(device, one), device.allocate(X.nbytes)
    with refused(
        f"kernel `add` reads x on stream {other}, while an upload on stream {one} may still be writing"
    ):
        device.launch(add(x, y), other)
    device.wait(other, early := device.record(one))
    device.launch(add(x, y), other)
    # Readers need no order, but the next writer must follow them all.
    assert np.array_equal(get(device, x, one), X)
    with refused(f"kernel `add` on stream {other} may still be reading"):
        device.zero(x, 4, one)
    device.wait(1, early)
    with refused("a download reads its source on the legacy default stream"):
        get(device, y)
    device.synchronize(other)
    assert np.array_equal(get(device, y), 2 * X)
    with refused("there is no stream 9"):
        device.synchronize(9)


def test_order_carries_through_a_third_stream(device):
    first, second, third = (device.create_stream() for _ in range(3))
    x = put(device, first)
    device.wait(second, device.record(first))
    device.wait(third, device.record(second))
    get(device, x, third)
    y = put(device, first)
    assert device.has_happened(device.record(first))
    get(device, y, second)


def test_default_streams_wait_for_the_legacy_one_but_not_for_each_other(device):
    def put_from_a_thread():
        with device.current():
            return put(device, 2)

    with ThreadPoolExecutor(1) as pool:
        x = pool.submit(put_from_a_thread).result()
    with refused("stream race"):
        get(device, x, 2)
    device.zero(x, 4, 1)
    get(device, x, 2)


def test_graphs_and_timed_events(device):
    x, y, z = put(device), put(device), put(device)
    graph = device.create_graph([add(x, y), add(y, z)])
    assert np.array_equal(get(device, z), X)
    start = device.record(1, timed=True)
    device.replay(graph, [add(z, y), add(y, x)], 1)
    assert device.seconds_between(start, device.record(1, timed=True)) > 0
    assert np.array_equal(get(device, x), 4 * X)
    with refused("['add', 'add'] is replayed with ['add']"):
        device.replay(graph, [add(x, y)], 1)
    with refused("has no time"):
        device.seconds_between(start, device.record(1))


def test_several_threads(device):
    def work(number):
        with device.current():
            stream = device.create_stream()
            x, y = put(device, stream), put(device, stream)
            with refused("out of bounds"):
                device.launch(add(x, y, to=1 + number), stream)
            for _ in range(10):
                device.launch(add(x, y), stream)
                x, y = y, x
            return get(device, x, stream)

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(result, 1024 * X) for result in pool.map(work, range(8)))


def test_unloading_spares_another_copy(device):
    module, call = device.load(SOURCE), add(put(device), put(device))
    device.unload(module)
    with refused("after its module was unloaded"):
        device.launch(replace(call, module=module), 1)
    with refused("unloaded twice"):
        device.unload(module)
    device.launch(call, 1)


def test_text_that_does_not_compile(device):
    with pytest.raises(CinnError, match=r"(?s)cannot compile the CUDA text.*<cuda>:2:\d+: error: .*expf"):
        device.load('extern "C" __global__ void k(float* y) {\n  *y = expf(*y);\n}')
    with pytest.raises(CinnError, match="no global variables, and `total` is one"):
        device.load('__device__ int total; extern "C" __global__ void k() { total = 1; }')
    with refused("shared `big` takes 49156 bytes"):
        device.load('extern "C" __global__ void k() { __shared__ float big[12289]; }')


@pytest.mark.parametrize(("name", "message"), [("no-such-compiler", "cannot run"), ("true", "needs GCC")])
def test_no_compiler(device, monkeypatch, name, message):
    monkeypatch.setenv("CXX", name)
    with pytest.raises(CinnError, match=rf"(?s){message}.*\$CXX"):
        device.load(SOURCE)


def test_a_library_is_built_once(device, monkeypatch):
    load(SOURCE)
    monkeypatch.delattr(subprocess, "run")
    device.load(SOURCE)


def test_the_cache_is_private_and_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(toolchain, "_MAX_CACHED_FILES", 3)
    find = toolchain.cache_folder.__wrapped__
    folder = find()
    assert folder.parent == tmp_path and folder.stat().st_mode & 0o777 == 0o700
    for age in range(4):
        (folder / f"{age}.so").touch()
        os.utime(folder / f"{age}.so", (0, 1000 - age))
    assert find() == folder and sorted(path.stem for path in folder.iterdir()) == ["0", "1"]
    folder.chmod(0o777)
    assert find() != folder


@pytest.mark.parametrize("enum", [native.Access, native.Problem, native.State])
def test_python_has_the_checkers_numbers(enum):
    header = re.sub("//.*", "", (toolchain.SOURCES / "checker/interface.h").read_text())
    names = re.search(rf"enum {enum.__name__} : i64 {{(.*?)}}", header, re.DOTALL)[1]
    assert re.findall(r"\w+", names) == list(enum.__members__)


def test_fibers_for_other_processors():
    script = """
from runtime.cuda import test_simulator_accesses as accesses, test_simulator_races as races
from cinn_xdsl.runtime.cuda.simulator import native
native._FLAGS += ("-DCINN_PORTABLE_FIBERS", "-O0")
accesses.test_traps_spare_the_process()
races.test_semaphore(("total", 0), 2)
"""
    path = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": path}, check=True)
