import ctypes
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.hosts import build, parameter, run_script, visits

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.runtime import native, threads

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
Kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


@pytest.fixture(autouse=True)
def restore_thread_count():
    before = threads.get_num_threads()
    yield
    threads.set_num_threads(before)


def launch(kernel, blocks):
    """Run a Python function as a kernel."""
    prototype = ctypes.CFUNCTYPE(None, Kernel, ctypes.c_void_p, ctypes.c_int64)
    prototype(native.address("cinn_launch"))(Kernel(lambda _, begin, end: kernel(begin, end)), None, blocks)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_every_block_runs_once(count):
    threads.set_num_threads(count)
    for blocks in [*range(12), 63, 64, 1000, 20011] * 5:
        x = np.arange(blocks)
        np.testing.assert_array_equal(visits()(x, 0)[0], x + 1)


@pytest.mark.parametrize("blocks", [2**31 - 1, 2**31, 2**32 + 5, 2**50 + 3])
def test_ranges_tile_more_blocks_than_32_bits_count(blocks):
    threads.set_num_threads(3)
    ranges = []
    launch(lambda begin, end: ranges.append((begin, end)), blocks)
    begins, ends = zip(*sorted(ranges))
    assert (*begins, blocks) == (0, *ends)
    assert all(begin < end for begin, end in ranges)


@pytest.mark.parametrize(("count", "blocks"), [(1, 100), (5, 1)])
def test_one_thread_or_one_block_runs_inline(count, blocks):
    threads.set_num_threads(count)
    calls = []
    launch(lambda *span: calls.append((*span, threading.get_ident())), blocks)
    assert calls == [(0, blocks, threading.get_ident())]


def test_each_thread_starts_on_the_same_share_every_time():
    threads.set_num_threads(4)

    def first_blocks():
        firsts, barrier = {}, threading.Barrier(4, timeout=60)

        def kernel(begin, end):
            if threading.get_ident() not in firsts:
                firsts[threading.get_ident()] = begin
                barrier.wait()

        launch(kernel, 400)
        return firsts

    firsts = first_blocks()
    assert sorted(firsts.values()) == [0, 100, 200, 300]
    assert firsts[threading.get_ident()] == 0
    assert first_blocks() == firsts


def test_the_share_of_a_stuck_worker_is_stolen():
    threads.set_num_threads(2)
    caller, stuck, rest_done = threading.get_ident(), threading.Event(), threading.Event()
    held, done = [], []

    def kernel(begin, end):
        if threading.get_ident() != caller:
            held.append(end - begin)
            stuck.set()
            rest_done.wait(60)
        elif stuck.wait(60):
            done.append(end - begin)
            if sum(done) + sum(held) == 400:
                rest_done.set()

    launch(kernel, 400)
    assert (sum(held), sum(done)) == (50, 350)


def test_a_launch_while_the_pool_is_busy_runs_inline():
    threads.set_num_threads(2)
    inner = []
    launch(lambda *_: launch(lambda *span: inner.append(span), 9), 2)
    assert inner == [(0, 9), (0, 9)]


def test_a_caller_outside_the_pool_takes_the_place_of_a_worker():
    threads.set_num_threads(2)
    started, finish = threading.Event(), threading.Event()
    other = threading.Thread(target=launch, args=(lambda *_: (started.set(), finish.wait(60)), 2))
    once, pieces = threading.Lock(), set()
    launch(lambda *_: once.acquire(blocking=False) and (other.start(), started.wait(60)), 2)
    # A worker that is late for that launch may still steal from the next.
    for _ in range(20):
        launch(lambda *span: pieces.add(span), 400)
    finish.set()
    other.join()
    assert (0, 100) in pieces, "the first piece is a quarter of the caller's share"


def test_concurrent_callers_each_get_their_own_answer():
    threads.set_num_threads(3)
    executable = visits()

    def call(seed):
        x = np.arange(50 + seed) * seed
        return all(np.array_equal(executable(x, 0)[0], x + 1) for _ in range(100))

    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(call, range(8)))


def test_workers_have_large_stacks():
    llvm_ir = """
    declare void @cinn_launch(ptr, ptr, i64)
    declare i32 @sched_yield()
    define internal void @deep(ptr %count, i64 %begin, i64 %end) {
      %buffer = alloca [7000000 x i8]
      store volatile i8 1, ptr %buffer
      atomicrmw add ptr %count, i64 1 monotonic
      br label %meet
    meet:
      call i32 @sched_yield()
      %arrived = load atomic i64, ptr %count monotonic, align 8
      %both = icmp eq i64 %arrived, 2
      br i1 %both, label %done, label %meet
    done:
      ret void
    }
    define i32 @cinn_host(ptr %count, ptr %scratch, ptr %ticks) {
      store i64 0, ptr %count
      call void @cinn_launch(ptr @deep, ptr %count, i64 2)
      ret i32 0
    }"""
    threads.set_num_threads(2)
    assert build(llvm_ir, [], [parameter("count", DType.i64)])() == 2


@linux_only
def test_workers_start_lazily_sleep_when_idle_and_wake_again():
    script = """
    import os, time
    def tasks():
        return set(os.listdir("/proc/self/task"))
    def asleep(task):
        return open(f"/proc/self/task/{task}/stat").read().rsplit(") ", 1)[1][0] == "S"

    before = tasks()
    visits()(np.arange(1), 0)
    print(len(tasks() - before))
    visits()(np.arange(100), 0)
    workers = tasks() - before
    print(len(workers))
    while not all(map(asleep, workers)):
        time.sleep(0.01)
    while len(set(visits()(np.arange(30), 200_000)[1])) == 1:
        pass
    """
    assert run_script(script, CINN_NUM_THREADS="3").split() == ["0", "2"]


@linux_only
def test_an_idle_pool_uses_no_cpu_time():
    script = """
    import time
    visits()(np.arange(100), 1000)
    before = time.process_time()
    time.sleep(0.5)
    print(time.process_time() - before)
    """
    assert float(run_script(script, CINN_NUM_THREADS="4")) < 0.02


@linux_only
@pytest.mark.skipif(threads.usable_cpus() < 2, reason="needs two CPUs")
def test_the_pool_follows_the_affinity_of_its_caller():
    script = """
    import os, time
    from cinn_xdsl.runtime import threads
    def tasks():
        return {int(task) for task in os.listdir("/proc/self/task")}
    def team(cpus, delay=0):
        os.sched_setaffinity(0, cpus)
        time.sleep(0.02)
        return set(visits()(np.arange(200), delay)[1])

    before, (first, second, *_) = tasks(), os.sched_getaffinity(0)
    team({first, second})
    print(len(tasks() - before), len(team({first}, 100_000)))
    threads.set_num_threads(100)
    for cpus in {first}, {second}, {first, second}:
        team(cpus)
        print(len(tasks() - before), all(os.sched_getaffinity(task) == cpus for task in tasks() - before))
    """
    assert run_script(script).splitlines() == ["1 1", "3 True", "3 True", "7 True"]


def test_a_child_forked_during_launches_has_a_working_pool():
    script = """
    import os, threading
    x, executable = np.arange(64), visits()
    def keep_busy():
        while True:
            executable(x, 5_000)
    threading.Thread(target=keep_busy, daemon=True).start()
    for _ in range(4):
        executable(x, 0)
        if (child := os.fork()) == 0:
            while len(set((results := executable(x, 100_000))[1])) == 1:
                pass
            right = (results[0] == x + 1).all() and copy(DType.i8)(3) == 3
            os._exit(0 if right else 1)
        print(os.waitpid(child, 0)[1])
    """
    # The script also exits while a daemon thread is in the pool.
    assert run_script(script, CINN_NUM_THREADS="3").split() == ["0"] * 4


@pytest.mark.parametrize(
    ("n", "error"),
    [(0, CinnValueError), (-1, CinnValueError), (10**6, CinnValueError)]
    + [(n, CinnTypeError) for n in (2.0, "2", True, None)],
)
def test_a_bad_thread_count_is_refused(n, error):
    with pytest.raises(error, match=f"number of threads must be .*, not {n!r}"):
        threads.set_num_threads(n)


@pytest.mark.parametrize("text", ["0", "-2", "two", "1.5", "100000"])
def test_a_bad_environment_variable_is_refused(text, monkeypatch):
    monkeypatch.setattr(threads, "_chosen", None)
    monkeypatch.setenv("CINN_NUM_THREADS", text)
    with pytest.raises(CinnValueError, match=f"CINN_NUM_THREADS must be an integer .*, not '{text}'"):
        threads.configure_pool()


def test_the_environment_gives_the_default_and_a_call_overrides_it(monkeypatch):
    monkeypatch.setattr(threads, "_chosen", None)
    monkeypatch.setattr(threads, "_default", None)
    monkeypatch.setenv("CINN_NUM_THREADS", "")
    assert threads.get_num_threads() == threads.usable_cpus()
    monkeypatch.setenv("CINN_NUM_THREADS", " 7 ")
    assert threads.get_num_threads() == 7
    threads.set_num_threads(np.int32(3))
    assert threads.get_num_threads() == 3


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("group", "files", "expected"),
    [
        ("", {}, 16),
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 16),
        ("0::/a/b", {"a/b/cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, 1),
        ("0::/outside/the/container", {"cpu.max": "400000 100000"}, 4),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("4:cpu,cpuacct:/docker/a\n3:memory:/\n0::/", version_1("cpu,cpuacct", 150000), 2),
        ("4:cpuacct,cpu:/a/b", version_1("cpu/a/b", 800000) | version_1("cpu/a", 300000), 3),
        ("4:cpuset:/", version_1("cpuset", 100000), 16),
        ("0::/", {"cpu.max": "100000 0"}, 16),
        ("0::/", {"cpu.max": ""}, 16),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_the_default_respects_affinity_and_cgroups(group, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": group}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.usable_cpus(tmp_path) == expected
