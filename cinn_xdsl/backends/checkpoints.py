"""Where a CPU's host function asks whether it has been interrupted."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation

from cinn_xdsl.analysis.host_loops import HostLoop
from cinn_xdsl.analysis.launches import launch_of
from cinn_xdsl.backends.host import HostFunction
from cinn_xdsl.base.expr import ZERO, Expr, total
from cinn_xdsl.runtime.signature import NOTICEABLE_WORK

# An iteration may take nanoseconds, so in a loop this many steps of unknown size share a checkpoint.
_STEPS_IN_A_LOOP = 8


class Checkpoints:
    """Each has the work that was done since the one before it.

    Once an input has been written, a call stops only at the end of an iteration.
    """

    def __init__(self, host: HostFunction, waves: Iterable[Sequence[Operation]]) -> None:
        self._host = host
        self.before: dict[Operation, Expr] = {}
        """By the first op of the wave that follows."""
        self.ending: dict[Operation, Expr] = {}
        """By the loop, for the end of each iteration."""
        self._place(waves, 1, has_written=False)

    def _place(self, waves: Iterable[Sequence[Operation]], most_steps: int, has_written: bool) -> Expr:
        """Gives the work after the last checkpoint."""
        done, steps = ZERO, 0
        for wave in waves:
            writes = has_written or not self._host.writers.isdisjoint(wave)
            if isinstance(op := wave[0], HostLoop):
                body = ([inner] for inner in op.body.block.ops)
                self.ending[op] = self._place(body, _STEPS_IN_A_LOOP, writes)
            elif op in self._host.records:
                is_due = steps >= most_steps if done.const is None else done.const >= NOTICEABLE_WORK
                if not has_written and is_due:
                    self.before[op], done, steps = done, ZERO, 0
                done, steps = done + total(map(self._work, wave)), steps + len(wave)
            has_written = writes
        return done

    def _work(self, step: Operation) -> Expr:
        launch = launch_of(step, self._host.kernels)
        # There is no telling how long a user's function takes.
        is_known = launch.native is None and launch.work.symbols <= {*self._host.symbols}
        return launch.work if is_known else Expr.of(NOTICEABLE_WORK)
