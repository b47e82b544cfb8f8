import os
import subprocess
import sys
import threading
from functools import partial

import pytest

from cinn_xdsl.base import jobs


def test_works_overlap_and_their_results_keep_their_order():
    together = threading.Barrier(3, timeout=60)
    works = [lambda n=n: (together.wait(), n)[1] for n in range(6)]
    before = threading.active_count()
    assert jobs.results(works, threads=3) == [*range(6)]
    assert threading.active_count() <= before


def test_the_caller_raises_a_helpers_error():
    caller, failed = threading.current_thread(), threading.Event()

    def work():
        if threading.current_thread() is caller and not failed.is_set():
            assert failed.wait(60)
            return
        failed.set()
        raise IndexError(threading.current_thread().name)

    with pytest.raises(IndexError, match=caller.name):
        jobs.results([work, work], threads=2)


def test_no_job_begins_after_ctrl_c():
    caller, begun = threading.current_thread(), []
    both, released = threading.Barrier(2, timeout=60), threading.Event()

    def work():
        begun.append(threading.current_thread())
        both.wait()
        if threading.current_thread() is caller:
            raise KeyboardInterrupt
        released.wait(60)

    with pytest.raises(KeyboardInterrupt):
        jobs.results([work] * 5, threads=2)
    released.set()
    next(thread for thread in begun if thread is not caller).join()
    assert len(begun) == 2


def test_the_caller_works_alone_if_no_thread_starts(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert jobs.results([partial(int, n) for n in range(3)], threads=3) == [0, 1, 2]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_does_again_what_a_helper_had_begun():
    parent, begun, released = os.getpid(), threading.Event(), threading.Event()

    def work():
        if os.getpid() == parent:
            begun.set()
            released.wait(60)
        return os.getpid()

    (job := jobs.Job(work)).begin()
    assert begun.wait(60)
    if not (child := os.fork()):
        os._exit(job.result() != os.getpid())
    released.set()
    assert (os.waitpid(child, 0)[1], job.result()) == (0, parent)


def test_no_helper_runs_on_a_small_stack():
    threading.stack_size(small := 128 * 1024)
    try:
        before = set(threading.enumerate())
        found = jobs.results([lambda: set(threading.enumerate())] * 3, threads=3)
    finally:
        assert threading.stack_size(0) == small
    assert all(threads <= before for threads in found)


def test_a_finaliser_gets_its_results_while_python_exits():
    script = """
import os
from cinn_xdsl.base.jobs import results
class Last:
    def __del__(self, results=results, write=os.write):
        write(1, b"%r" % results([int, float], threads=2))
last = Last()
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).stdout == b"[0, 0.0]"
    )
