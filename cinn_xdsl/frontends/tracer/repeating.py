"""Notices when code that we could not copy has drawn random numbers, or read the time.

Such code runs as it is, and what it gives becomes a constant. So a trace that may have run it is repeated.
"""

from __future__ import annotations

import pickle
import random
import sys
from itertools import zip_longest

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.frontends.tracer.changing import PASS_THEM_IN


def shared_generators() -> object:
    """The state of `random` and of `np.random`. Another thread may change it too, so it is only a sign."""
    module = sys.modules.get("numpy.random")
    return random.getstate(), module and pickle.dumps(module.get_state(legacy=False))


def expect_same(first: ModuleOp, second: ModuleOp) -> None:
    for one, other in zip_longest(first.walk(), second.walk()):
        if one is None or other is None or (one.name, one.properties) != (other.name, other.properties):
            raise CinnError(
                "a value here differs each time that the function runs, as a random number or the time does, "
                "and every call would get the same one",
                place=place_of(one or other),
                hint=PASS_THEM_IN,
            )
