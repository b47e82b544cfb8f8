"""What memory could never hold raises `MemoryError` before any of it is touched, and spoils no later call."""

import gc
import os
import re
import sys

import numpy as np
import pytest
from runtime.hosts import run_script

import cinn_xdsl as cinn
from cinn_xdsl.base import capacity
from cinn_xdsl.runtime import native
from cinn_xdsl.tools import run

MB = 1 << 20
MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def outer(a):
    return a[:, None] * a


def outer_of_four(a):
    return outer(a)[:, :, None, None] * outer(a)


def in_scratch(a):
    return np.cumsum(outer(a), axis=0)[-1]


@pytest.mark.parametrize(
    ("function", "target"),
    [(f, target) for f in (outer_of_four, in_scratch) for target in ("cpu", "reference")]
    + [(outer, "c"), (outer, "cuda-sim")],
)
def test_terabytes_and_sizes_beyond_64_bits(function, target):
    large, small = np.ones(4_000_000, np.float32), np.arange(5, dtype=np.float32)
    jitted = cinn.jit(function, target=target)
    symbolic = jitted.compile(cinn.Spec(("n",), np.float32))
    for call in (jitted, symbolic):
        with pytest.raises(MemoryError, match="allocate"):
            call(large)
    np.testing.assert_array_equal(symbolic(small), function(small))


def test_a_broadcast_input_is_not_made_dense(target):
    with pytest.raises(MemoryError, match="cannot allocate 400,000,000,000,000 bytes for a dense copy"):
        cinn.jit(lambda a: a.sum(), target=target)(np.broadcast_to(np.float32(1), (10**7, 10**7)))


def test_results_count_together_whatever_the_system_would_grant():
    f, x = cinn.jit(lambda x: (x + 1, x * 2)), np.ones(MB, np.float32)
    f(x)
    gc.collect()
    limit = native.variable("cinn_memory_limit")
    assert limit.value == capacity.memory_capacity()
    try:
        limit.value = 0
        with pytest.raises(MemoryError, match="cannot allocate 4194304 bytes for a result") as caught:
            f(x)
        limit.value = int(re.search(r"others hold (\d+)", str(caught.value))[1]) + 14 * MB
        kept = f(x)
        with pytest.raises(MemoryError):
            f(x)
        del kept
        assert [f(x)[1].min() for _ in range(5)] == [2] * 5
    finally:
        limit.value = capacity.memory_capacity()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_under_a_limit_on_address_space():
    script = """
    import resource
    import cinn_xdsl as cinn
    programs = [
        cinn.jit(f).compile(cinn.Spec(("n",), np.float32))
        for f in (lambda a: a[:, None] * a, lambda a: np.cumsum(a[:, None] * a, axis=0)[-1])
    ]
    used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (used + (6 << 20),) * 2)
    for program in programs:
        try:
            program(np.ones(8192, np.float32))
        except MemoryError:
            print(program(np.ones(500, np.float32)).sum())
    """
    assert run_script(script, CINN_NUM_THREADS="4").split() == ["250000.0", "250000.0"]


@pytest.mark.parametrize(
    ("group", "files", "swap", "expected"),
    [
        ("", {}, 0, MACHINE),
        ("0::/a/b", {"a/b/memory.max": "max"}, 8 * MB, MACHINE + 8 * MB),
        ("0::/a/b", {"a/b/memory.max": 9 * MB, "a/memory.max": 5 * MB}, 0, 5 * MB),
        ("0::/a", {"a/memory.max": 5 * MB, "a/memory.swap.max": 0}, 8 * MB, 5 * MB),
        ("0::/a", {"a/memory.max": 5 * MB, "a/memory.swap.max": "max"}, 8 * MB, 13 * MB),
        ("4:memory:/docker/x\n1:cpu:/", {"memory/memory.limit_in_bytes": 7 * MB}, 0, 7 * MB),
        (
            "4:memory:/",
            {"memory/memory.limit_in_bytes": 7 * MB, "memory/memory.memsw.limit_in_bytes": 9 * MB},
            8 * MB,
            9 * MB,
        ),
    ],
)
def test_the_capacity_respects_cgroups_and_swap(group, files, swap, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    files |= {"proc/self/cgroup": group, "proc/meminfo": f"MemFree: 1 kB\nSwapTotal:   {swap // 1024} kB\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert capacity.memory_capacity(tmp_path) == expected


@pytest.mark.parametrize(
    ("extent", "subject"), [(10**7, "a result or scratch"), (10**30, "the input `x` of shape")]
)
def test_cinn_run_prints_one_line(extent, subject, tmp_path, capsys):
    (path := tmp_path / "outer.mlir").write_text(
        """func.func @main(%x: !hlir.tensor<i8[n]>) -> !hlir.tensor<i8[n, n]> {
          %y = hlir.broadcast %x : !hlir.tensor<i8[n]> -> !hlir.tensor<i8[n, n]>
          func.return %y : !hlir.tensor<i8[n, n]>
        }"""
    )
    assert run.main([str(path), "--extent", f"n={extent}"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("cinn-run: error: out of memory: cannot allocate ") and subject in line
