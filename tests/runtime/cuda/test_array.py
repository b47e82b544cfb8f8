import copy
import os
import subprocess
import sys
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from runtime.cuda.samples import Foreign, counting, gpu as gpu, ramp

from cinn_xdsl import DeviceArray
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.runtime import dlpack
from cinn_xdsl.runtime.arguments import as_array
from cinn_xdsl.runtime.cuda.borrowing import borrow, fill, on_host
from cinn_xdsl.runtime.cuda.copying import copied
from cinn_xdsl.runtime.cuda.simulator import Simulator

X = ramp(24).reshape(2, 3, 4)

SELECTIONS = [
    lambda a: a.transpose(2, 0, 1),
    lambda a: a[:, ::-1, 1::2],
    lambda a: a[::-1, ::-1, ::-1],
    lambda a: a[:, 1:, :],
    lambda a: a[1:, 2:, 3:],
    lambda a: a[1, 1, 1, ...],
    lambda a: a[:, :0],
]


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_every_dtype_goes_there_and_back(gpu, dtype):
    host = X.astype(dtype.numpy)
    array = gpu.put(host)
    assert (array.shape, array.dtype) == (host.shape, host.dtype)
    assert_array_equal(np.asarray(array), host, strict=True)
    tensor, writeable = dlpack.opened(capsule := array.__dlpack__(max_version=(1, 0)))
    assert "dltensor_versioned" in repr(capsule) and writeable and tensor.dtype is dtype
    assert (tensor.data, tensor.offset, tensor.shape[:3]) == (array._view.address, 0, [2, 3, 4])
    assert (tensor.device_type, tensor.device_number) == array.__dlpack_device__() == gpu.device.dlpack
    assert_array_equal(on_host(borrow(Foreign(array, np.transpose), "x")), host.T, strict=True)


@pytest.mark.parametrize("select", [*SELECTIONS, lambda a: np.broadcast_to(a[0, :, :1], (2, 3, 5))])
def test_any_strides_can_be_read(gpu, select):
    assert_array_equal(on_host(borrow(Foreign(gpu.put(X), select), "x")), select(X))


@pytest.mark.parametrize("select", SELECTIONS)
def test_any_strides_can_be_filled(gpu, select):
    array, expected = gpu.put(X), X.copy()
    select(expected)[...] = values = -select(X) - np.ones((), np.float32)
    fill(borrow(Foreign(array, select), "out"), gpu.put(values))
    assert_array_equal(array, expected)


@pytest.mark.parametrize("skew", [1, 2])
def test_elements_need_no_alignment(gpu, skew):
    expected = np.frombuffer(X.tobytes()[skew:][:80], np.uint32)[::2]
    foreign = Foreign(gpu.put(X.view(np.uint32)), lambda a: a.ravel()[:20:2], skew)
    assert_array_equal(on_host(borrow(foreign, "x")), expected)


def test_a_copy_may_have_more_elements_than_threads():
    device = Simulator(Gpu(multiprocessors=1, threads=32))
    with device.current():
        view = copied(DeviceArray.from_numpy(ramp(1000), device)._view, 1)
    assert_array_equal(on_host(view), ramp(1000))


def test_it_reads_as_a_number_and_prints_its_type(gpu):
    scalar = gpu.put(np.float32(2.5))
    assert (scalar.item(), float(scalar), int(scalar), bool(scalar)) == (2.5, 2.5, 2, True)
    assert not gpu.put(np.False_)
    assert repr(gpu.put(X)) in [f"<DeviceArray f32[2, 3, 4] on {at}>" for at in ("the simulator", "GPU 0")]
    assert np.asarray(scalar, np.int8).dtype == np.int8


def test_misuse_is_explained(gpu):
    array = gpu.put(X)
    with pytest.raises(CinnValueError, match="without a copy"):
        np.asarray(array, copy=False)
    with pytest.raises(CinnTypeError, match="cannot be pickled or copied"):
        copy.copy(array)
    with pytest.raises(CinnTypeError, match="from_numpy"):
        DeviceArray(X)
    with pytest.raises(CinnTypeError, match="takes a host array, and this one is on a device"):
        gpu.put(array)
    with pytest.raises(CinnTypeError, match="complex64 is not supported"):
        gpu.put(X.astype(np.complex64))
    with pytest.raises(CinnValueError, match="target must be one of 'cuda', 'cuda-sim', not 'cpu'"):
        DeviceArray.from_numpy(X, "cpu")
    with pytest.raises(CinnTypeError, match="`x` is in a device's memory, and this program runs on the CPU"):
        as_array(array, "x")
    for stream in (0, -2, "default"):
        with pytest.raises(CinnValueError, match="stream must be None"):
            array.__dlpack__(stream=stream)
    for options in ({"dl_device": (1, 0), "copy": False}, {"dl_device": (2, 7)}):
        with pytest.raises(BufferError, match="cannot export"):
            array.__dlpack__(**options)


def test_a_producer_that_refuses_or_is_not_cuda_is_named(gpu):
    class Refusing(Foreign):
        def __dlpack__(self, **options):
            raise BufferError("use tensor.detach()")

    class Metal(Foreign):
        def __dlpack_device__(self):
            return 8, 0

    with pytest.raises(CinnTypeError, match="`w` cannot be read through DLPack: use tensor"):
        borrow(Refusing(gpu.put(X)), "w")
    with pytest.raises(CinnTypeError, match="`w` is on a device of DLPack's type 8"):
        borrow(Metal(gpu.put(X)), "w")


def test_a_producer_of_unversioned_capsules(gpu):
    class Old(Foreign):
        def __dlpack__(self, stream=None):
            return super().__dlpack__(stream)

    assert_array_equal(on_host(borrow(Old(gpu.put(X)), "x")), X)


def test_a_consumer_may_ask_for_a_copy_here_or_on_the_host(gpu):
    array = gpu.put(X)
    tensor, _ = dlpack.opened(capsule := array.__dlpack__(copy=True))
    assert '"dltensor"' in repr(capsule) and tensor.data != array._view.address
    assert_array_equal(on_host(array._view._replace(address=tensor.data)), X)
    assert_array_equal(np.from_dlpack(array, device="cpu"), X)


def test_torch_reads_our_capsules(gpu):
    torch = pytest.importorskip("torch")
    for ours, theirs in [(ml_dtypes.bfloat16, torch.bfloat16), (bool, torch.bool), (np.int8, torch.int8)]:
        for version in (None, (1, 0)):
            capsule = gpu.put(X.astype(ours)).__dlpack__(dl_device=(1, 0), max_version=version)
            assert torch.equal(torch.from_dlpack(capsule), torch.from_numpy(X).to(theirs))


def test_a_capsule_keeps_the_memory_until_any_thread_drops_it(gpu):
    array = gpu.put(X)
    address, capsules, watched = array._view.address, [array.__dlpack__()], weakref.ref(array)
    del array
    other = gpu.put(X)
    assert watched() is None and other._view.address != address
    (thread := threading.Thread(target=capsules.clear)).start()
    thread.join()
    assert gpu.put(X)._view.address == address


def test_a_consumer_on_another_stream_waits_and_the_memory_is_not_reused_under_it(gpu):
    stream, array = gpu.new_stream(), gpu.put(X)
    tensor, _ = dlpack.opened(capsule := array.__dlpack__(stream=stream))
    with gpu.device.current():
        gpu.device.zero(tensor.data, X.nbytes, stream)
    with counting(gpu.device) as calls:
        del array, capsule
    assert calls["free"] == 1


def test_arrays_and_capsules_may_outlive_the_interpreter_or_cross_a_fork():
    script = """
import os, numpy as np, cinn_xdsl as cinn
from runtime.cuda.samples import BUCKETS
from cinn_xdsl.runtime.cuda.executable import CudaExecutable
shift = CudaExecutable(BUCKETS, "cuda-sim")
np.kept = [shift, shift(cinn.DeviceArray.from_numpy(np.ones(3, "f"), "cuda-sim"))]
np.kept += [np.kept[1].__dlpack__(stream=-1), np.kept]
if os.fork():
    assert os.wait()[1] == 0
else:
    assert np.asarray(shift(np.kept[1])).tolist() == [5, 5, 5]
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
