"""Only pages that still equal LLVM's library are given back, and weights load in a forked child."""

import os
import signal
import threading

import numpy as np
import pytest

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.weights import Constants, Weight
from cinn_xdsl.runtime.footprint import unwritten_pages


def mapping(start, end, permissions, anonymous=0, swap=0, file="/lib/libllvmlite.so"):
    return (
        f"{start:x}-{end:x} {permissions} 00000000 08:01 7    {file}\nRss:   4 kB\n"
        f"Anonymous:   {anonymous} kB\nAnonHugePages:   0 kB\nSwap:   {swap} kB\nSwapPss:   0 kB\n"
    )


def test_a_written_page_stays_even_if_it_is_in_swap():
    mappings = [
        mapping(0x1000, 0x2000, "r--p", file="/lib/libc.so"),
        mapping(0x2000, 0x5000, "r-xp"),
        mapping(0x5000, 0x6000, "r-xp", anonymous=4),
        mapping(0x6000, 0x7000, "r--p", swap=4),
        mapping(0x7000, 0x8000, "r--p"),
        mapping(0x8000, 0x9000, "r--p"),
        mapping(0x9000, 0xA000, "rw-p"),
    ]
    assert list(unwritten_pages("".join(mappings))) == [(0x2000, 0x3000), (0x7000, 0x1000)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_another_thread_loads_a_weight_can_load_its_own():
    values, started, forked = np.arange(6, dtype=np.float32), threading.Event(), threading.Event()

    def slowly():
        started.set()
        forked.wait()
        return values.copy()

    thread = threading.Thread(target=lambda: Constants([Weight.derived(["slow"], DType.f32, 6, slowly)])[0])
    thread.start()
    started.wait()
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(10)
        os._exit(0 if (Constants([Weight.of(values)])[0] == values).all() else 1)
    forked.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
