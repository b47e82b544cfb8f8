"""Translates a module at the loop stage: its kernels into CUDA C, and its host function into a plan."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.launches import buckets_of
from cinn_xdsl.backends.cuda.elements import Elements
from cinn_xdsl.backends.cuda.folds import Folds
from cinn_xdsl.backends.cuda.kernel import KernelEmitter
from cinn_xdsl.backends.cuda.prelude import prelude_for
from cinn_xdsl.backends.cuda.text import Identifiers
from cinn_xdsl.backends.host import HostFunction
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError, Failure
from cinn_xdsl.base.expr import ONE, ZERO, Expr, minimum
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import gpu_of, options_of
from cinn_xdsl.runtime.cuda.plan import Buffer, Item, Launch, Loop, Plan, Region, Swap, While


def translate(module: ModuleOp) -> Plan:
    return _Module(module).plan()


class _Module:
    def __init__(self, module: ModuleOp) -> None:
        self.host, self.gpu, self.fast_math = (
            HostFunction(module),
            gpu_of(module),
            options_of(module).fast_math,
        )
        self.natives = [step for step in self.host.steps if isinstance(step, loop.NativeCallOp)]
        self.elements, self.names = Elements(), Identifiers([call.symbol for call in self.natives])
        self.folds, self.failures = Folds(self.elements), list[Failure]()
        self.functions: list[str] = []
        self.places: dict[SSAValue, tuple[Region, int, Expr]] = {}
        numbered: dict[Region, list[SSAValue]] = {
            "input": list(self.host.inputs),
            "constant": [op.result for op in self.host.constants],
            "output": self.host.outputs,
        }
        for region, values in numbered.items():
            self.places.update({value: (region, number, ZERO) for number, value in enumerate(values)})
        for op, offset in self.host.offsets.items():
            self.places[op.result] = "semaphore" if op.scope.data == "semaphore" else "scratch", 0, offset

    def plan(self) -> Plan:
        callers = self.host.launches.values()
        launches = {op: launch for found in callers for op, launch in zip(found, self._launches(found))}
        own = "\n".join([*self.folds.definitions.values(), *self.functions])
        return Plan(
            source="\n".join(
                filter(None, [self.elements.definitions(), *prelude_for(own), own, *self._native_sources()])
            ),
            signature=self.host.signature(self.host.arena_bytes(["scratch"]), self.failures),
            steps=tuple(
                (self._native(step),)
                if isinstance(step, loop.NativeCallOp)
                else tuple(launches[op] for op in buckets_of(step))
                for step in self.host.steps
            ),
            semaphore_bytes=self.host.arena_bytes(["semaphore"]),
            fast_math=self.fast_math,
            order=self._order(self.host.ops, {step: at for at, step in enumerate(self.host.steps)}),
            after=tuple(step.after for step in self.host.plan),
        )

    def _order(self, ops: Iterable[Operation], steps: dict[Operation, int]) -> tuple[Item, ...]:
        items: list[Item] = []
        for op in ops:
            if op in steps:
                items.append(steps[op])
            elif isinstance(op, loop.ForOp):
                items.append(
                    Loop(op.variable.data, op.start.data, op.stop.data, self._order(op.body.ops, steps))
                )
            elif isinstance(op, loop.WhileOp):
                items.append(While(self._buffer("flag", op.flag, False), self._order(op.body.ops, steps)))
            elif isinstance(op, loop.SwapOp):
                items.append(Swap(*(self._buffer("swapped", buffer, False) for buffer in op.operands)))
        return tuple(items)

    def _launches(self, ops: list[loop.LaunchOp]) -> list[Launch]:
        """Write the kernel that they all run. It may assume the conditions that they share."""
        kernel = self.host.kernels[ops[0].callee]
        assumed = [c for c in ops[0].conditions.data if all(c in op.conditions.data for op in ops)]
        symbols = self.host.symbols_of(kernel.label)
        emitter = KernelEmitter(kernel, symbols, assumed, self.elements, self.folds, self.failures)
        # CUDA's own functions have taken the short names.
        name = self.names.fresh(
            kernel.label if kernel.label.startswith("kernel") else f"kernel_{kernel.label}"
        )
        self.functions.append(emitter.emit(name, self.gpu))

        x, y, *_ = *reversed(kernel.thread_counts.values()), 1, 1
        status = [Buffer(emitter.status, "status", DType.u32, ONE, written=True)] * emitter.can_fail

        def buffer(parameter: SSAValue, value: SSAValue) -> Buffer:
            return self._buffer(emitter.buffers[parameter].name, value, parameter in emitter.written)

        return [
            Launch(
                kernel=name,
                conditions=op.conditions.data,
                grid=self._grid(self.host.blocks_of(op)),
                threads=(x, y),
                buffers=(*map(buffer, kernel.args, op.buffers), *status),
                symbols=tuple(emitter.symbols),
            )
            for op in ops
        ]

    def _native(self, call: loop.NativeCallOp) -> Launch:
        assert call.blocks is not None and call.threads is not None and call.integers is not None
        buffers = (
            *(self._buffer(f"input{at}", value, written=False) for at, value in enumerate(call.inputs)),
            *(self._buffer(f"output{at}", value, written=True) for at, value in enumerate(call.outputs)),
        )
        grid, threads = (call.blocks.data, ONE), (call.threads.data, 1)
        return Launch(call.symbol, (), grid, threads, buffers, call.integers.data)

    def _native_sources(self) -> list[str]:
        sources: dict[str, str] = {}
        for call in self.natives:
            assert call.source is not None
            if sources.setdefault(call.symbol, call.source.data) != call.source.data:
                raise CinnValueError(
                    f"this program has two different CUDA kernels called {call.symbol}",
                    place=place_of(call),
                    hint="rename the function in one of them",
                )
        return list(dict.fromkeys(sources.values()))

    def _buffer(self, name: str, value: SSAValue, written: bool) -> Buffer:
        (region, number, offset), type = self.places[value], loop.buffer_of(value)
        return Buffer(
            name, region, type.dtype, type.size, number, offset, written, self.host.swapped.get(value)
        )

    def _grid(self, blocks: Expr) -> tuple[Expr, Expr]:
        return minimum(blocks, self.gpu.max_grid_x), blocks.ceil_div(self.gpu.max_grid_x)
