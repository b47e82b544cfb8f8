"""Puts every buffer of every CPU program against an inaccessible page, so a stray access kills the process.

The plan gives each scratch buffer a slot of its own, and a stand-in for the host function moves the inputs,
constants and outputs. So any test can run under guards, through any entry.
"""

import ctypes
import math
import mmap
import os
import sys
import traceback
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
from execution.guard_pages import FILLER, PROT_NONE, fenced, mprotect

from cinn_xdsl.analysis.planning.arena import Placement
from cinn_xdsl.analysis.planning.hazards import Span
from cinn_xdsl.backends.c import module as c_module
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.passes import loop_plan_buffers
from cinn_xdsl.runtime import frame

SIDES = "start", "end"
# Each slot of the scratch starts with a guard. Pages that nothing touches cost nothing.
SLOT_BYTES, GUARD_BYTES = 1 << 30, 1 << 20
MAP_NORESERVE = 0x4000
HOST = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(ctypes.c_int64))

guarded = Counter()
"""How many buffers of each kind have been placed."""


def install(side):
    """For the rest of the process. Programs that were compiled before must not be alive."""
    make_layout = frame.Layout.__init__

    def lay_out(buffers):
        for slot, buffer in enumerate(buffers):
            start, stop = Expr.of(slot * SLOT_BYTES + GUARD_BYTES), Expr.of((slot + 1) * SLOT_BYTES)
            yield Placement(start if side == "start" else stop - buffer.bytes, Span(slot))

    def make_guarded_layout(layout, signature, host, constants, *rest):
        layout.stand_in = HOST(_StandIn(HOST(host), signature, constants, side))
        address = ctypes.cast(layout.stand_in, ctypes.c_void_p).value
        make_layout(layout, replace(signature, scratch_bytes=ZERO), address, constants, *rest)

    mock.patch.object(loop_plan_buffers, "lay_out", lay_out).start()
    mock.patch.object(frame.Layout, "__init__", make_guarded_layout).start()
    mock.patch.object(c_module, "is_weight", lambda constant: True).start()


class _StandIn:
    """Takes a frame: the inputs, the constants, the outputs, the scratch, the ticks and the symbols."""

    def __init__(self, host, signature, constants, side):
        self.host, self.signature, self.constants, self.side = host, signature, constants, side

    def __call__(self, frame):
        try:
            return self.run(frame)
        except BaseException:
            # ctypes would print it and carry on.
            traceback.print_exc(file=sys.__stderr__)
            os.abort()

    def run(self, frame):
        signature = self.signature
        first_output = len(signature.inputs) + len(self.constants)
        scratch = first_output + len(signature.outputs)
        symbols = dict(zip(signature.symbols, frame[scratch + 2 : scratch + 2 + len(signature.symbols)]))
        sizes = [
            *(_bytes_of(parameter, symbols) for parameter in signature.inputs),
            *(constant.nbytes for constant in self.constants),
            *(_bytes_of(parameter, symbols) for parameter in signature.outputs),
        ]
        written = {first_output + output: input for output, input in signature.written.items()}
        given, moved = frame[: scratch + 1], {}
        for slot, size in enumerate(sizes):
            if slot in written:
                frame[slot] = frame[written[slot]]
                continue
            is_changed = slot >= first_output or slot in written.values()
            moved[slot] = _Moved(given[slot], size, self.side, slot < first_output, is_changed)
            frame[slot] = moved[slot].address
        slots = -(-signature.scratch_bytes.evaluate(symbols) // SLOT_BYTES)
        arena = _arena(slots)
        frame[scratch] = arena.ctypes.data
        guarded.update(inputs=len(signature.inputs), constants=len(self.constants))
        guarded.update(outputs=len(signature.outputs), scratch=slots)
        status = self.host(frame)
        for slot, address in enumerate(given):
            frame[slot] = address
        for buffer in moved.values():
            buffer.move_back()
        return status


class _Moved:
    """A buffer with a guard on one side and filler on the other. If it is not to change, it is read-only."""

    def __init__(self, home, size, side, is_filled, is_changed):
        self.home, self.size, self.is_changed, self.region = home, size, is_changed, fenced(size)
        self.start = 0 if side == "start" else self.region.size - size
        self.address = self.region.ctypes.data + self.start
        if is_filled:
            ctypes.memmove(self.address, home, size)
        if not is_changed:
            assert mprotect(self.region.ctypes.data, self.region.size, mmap.PROT_READ) == 0

    def move_back(self):
        if self.is_changed:
            ctypes.memmove(self.home, self.address, self.size)
        margins = self.region[: self.start], self.region[self.start + self.size :]
        assert all((margin == FILLER).all() for margin in margins), "a write beside a buffer"


def reserved(size):
    """Addresses, of which only the pages that are written take memory."""
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)


def _arena(slots):
    arena = np.frombuffer(reserved(slots * SLOT_BYTES + GUARD_BYTES), np.uint8)
    for slot in range(slots + 1):
        assert mprotect(arena.ctypes.data + slot * SLOT_BYTES, GUARD_BYTES, PROT_NONE) == 0
    return arena


def _bytes_of(parameter, symbols):
    return math.prod(extent.evaluate(symbols) for extent in parameter.shape) * parameter.dtype.bytes
