"""The programs that a model has needed lately."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from cinn_xdsl.api.program import Program
from cinn_xdsl.base import forks

MOST_VARIANTS = 32


class Recent:
    """The programs for the latest keys. A call that finds its own does not wait for another's compile."""

    def __init__(self) -> None:
        self.latest: tuple[Hashable, Program] | None = None
        self._programs: OrderedDict[Hashable, Program] = OrderedDict()
        self._looking, self._compiling = forks.renewed(threading.RLock()), forks.renewed(threading.RLock())

    def __len__(self) -> int:
        return len(self._programs)

    def get(self, key: Callable[[], Hashable], compile: Callable[[], Program]) -> Program:
        """`key` is asked again after each compile, which may show that more belongs in it."""
        if (program := self._find(key())) is not None:
            return program
        with self._compiling:
            if (program := self._find(key())) is None:
                program = compile()
                with self._looking:
                    self._programs[known := key()] = program
                    self.latest = known, program
                    if len(self._programs) > MOST_VARIANTS:
                        self._programs.popitem(last=False)
        return program

    def _find(self, key: Hashable) -> Program | None:
        with self._looking:
            if (program := self._programs.get(key)) is not None:
                self._programs.move_to_end(key)
                self.latest = key, program
            return program
