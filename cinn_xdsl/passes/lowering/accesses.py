"""Loads and stores of vectors, with their masks."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.target import MAX_SHUFFLED_STRIDE
from cinn_xdsl.dialects import loop, scalars
from cinn_xdsl.dialects.loop.types import LANE, MAX_LANES
from cinn_xdsl.passes.lowering.buffers import Memory
from cinn_xdsl.passes.lowering.scope import Scope


class Accesses:
    """Emits ops for one block. `varying` has the symbols that differ from lane to lane."""

    def __init__(self, scope: Scope, source: Operation, varying: set[str]) -> None:
        self.scope, self.source, self.varying = scope, source, varying

    def varies(self, *values: Expr) -> bool:
        return any(value.symbols & self.varying for value in values)

    def add(self, op: Operation) -> SSAValue:
        return self.scope.add(op, self.source).results[0]

    def widen(self, value: SSAValue, lanes: int) -> SSAValue:
        return value if loop.lanes_of(value) == lanes else self.add(loop.SplatOp(value, lanes))

    def constant(self, value: object, dtype: DType, lanes: int = 1) -> SSAValue:
        return self.widen(self.add(scalars.constant(value, dtype)), lanes)

    def where(self, conditions: Sequence[Expr], value: SSAValue, otherwise: SSAValue) -> SSAValue:
        active = self.add(loop.HoldsOp(conditions, loop.lanes_of(value)))
        return self.add(scalars.apply("where", loop.dtype_of(value), [active, value, otherwise]))

    def load(self, memory: Memory, offset: Expr, conditions: Sequence[Expr] = ()) -> SSAValue:
        lanes, mask = self.scope.lanes, self.scope.mask
        if not self.varies(offset, *conditions):
            return self.add(loop.LoadOp(memory.buffer, offset, 1, conditions))
        if memory.row_lanes:
            return self.add(loop.LoadOp(memory.buffer, offset, lanes))
        if mask and not conditions and self._is_whole(memory, offset):
            # The spare lanes may never have been written.
            whole = self.add(loop.LoadOp(memory.buffer, offset, lanes))
            return self.where(mask, whole, self.constant(0, loop.dtype_of(whole), lanes))
        if memory.registers and not conditions and offset.symbols == {LANE} and offset.stride(LANE) != 1:
            return self._pick_from_rows(memory, offset, *memory.registers)
        # On a GPU, another thread may be writing the elements in between.
        reads_more = not conditions and (memory.is_input or not self.scope.on_gpu)
        if reads_more and (shuffled := self._load_and_shuffle(memory, offset)) is not None:
            return shuffled
        return self.add(loop.LoadOp(memory.buffer, offset, lanes, (*mask, *conditions)))

    def store(
        self,
        value: SSAValue,
        memory: Memory,
        offset: Expr,
        conditions: Sequence[Expr] = (),
        streaming: bool = False,
    ) -> None:
        if self.varies(offset):
            value = self.widen(value, self.scope.lanes)
            mask = () if memory.row_lanes else self.scope.mask
            if mask and self._is_whole(memory, offset):
                value = self.where(
                    mask, value, self.add(loop.LoadOp(memory.buffer, offset, self.scope.lanes))
                )
            else:
                conditions = (*mask, *conditions)
        elif loop.lanes_of(value) > 1:
            # A loop of one iteration: only lane 0 is active.
            conditions = (-Expr.of(LANE), *conditions)
        known_lanes = all(condition.symbols == {LANE} for condition in conditions)
        streaming = streaming and known_lanes and offset.stride(LANE) == 1
        self.store_if(conditions, value, memory, offset, streaming)

    def store_if(
        self,
        conditions: Sequence[Expr],
        value: SSAValue,
        memory: Memory,
        offset: Expr,
        streaming: bool = False,
    ) -> None:
        """A masked store does not start the hardware's prefetcher, so it asks for the line of a later one."""
        is_masked = offset.stride(LANE) == 1 and any(LANE in condition.symbols for condition in conditions)
        if memory.prefetch_distance and is_masked and not self.varies(offset - LANE):
            self.scope.add(
                loop.PrefetchOp(memory.buffer, offset - LANE + memory.prefetch_distance), self.source
            )
        self.scope.add(loop.StoreOp(value, memory.buffer, offset, conditions, streaming), self.source)

    def _is_whole(self, memory: Memory, offset: Expr) -> bool:
        """Blending whole vectors is faster than masking them, and lets an array become registers."""
        return memory.padded and offset.stride(LANE) == 1 and not self.varies(offset - LANE)

    def _pick_from_rows(self, memory: Memory, offset: Expr, rows: int, width: int) -> SSAValue:
        """Each row is loaded as it was stored. A load across two stores would wait until both had ended."""
        lanes, mask = self.scope.lanes, self.scope.mask
        parts = [
            self.add(loop.LoadOp(memory.buffer, Expr.of(LANE) + row * width, width)) for row in range(rows)
        ]
        while len(parts) > 2:
            both = range(2 * loop.lanes_of(parts[0]))
            parts = [
                self.add(loop.ShuffleOp(a, b, both)) for a, b in zip(parts[::2], [*parts[1::2], parts[-1]])
            ]
        # Only a lane that the mask leaves out can be out of range.
        picks = [offset.evaluate({LANE: lane}) % (rows * width) for lane in range(lanes)]
        picked = self.add(loop.ShuffleOp(parts[0], parts[-1], picks))
        return self.where(mask, picked, self.constant(0, loop.dtype_of(picked), lanes)) if mask else picked

    def _load_and_shuffle(self, memory: Memory, offset: Expr) -> SSAValue | None:
        """Reversed, repeated and closely strided elements come from contiguous loads."""
        lanes, mask = self.scope.lanes, self.scope.mask
        pattern = offset - offset.substitute({LANE: 0})
        if pattern == Expr.of(LANE) or any(value.symbols != {LANE} for value in (pattern, *mask)):
            return None
        if self.varies(offset - pattern):
            return None
        active = [
            lane for lane in range(lanes) if all(condition.evaluate({LANE: lane}) >= 0 for condition in mask)
        ]
        steps = [pattern.evaluate({LANE: lane}) for lane in active]
        low, span = min(steps), max(steps) - min(steps) + 1
        if not 2 <= span <= min(MAX_SHUFFLED_STRIDE * lanes, MAX_LANES):
            return None
        # Two loads that overlap cover the span with whole registers, and touch nothing outside it.
        width = 1 << span.bit_length() - 1
        starts = dict.fromkeys([low, low + span - width])
        runs = [self.add(loop.LoadOp(memory.buffer, offset - pattern + at + LANE, width)) for at in starts]
        picks = [step - low + (2 * width - span if step - low >= width else 0) for step in steps]
        return self.add(loop.ShuffleOp(runs[0], runs[-1], picks + [0] * (lanes - len(steps))))
