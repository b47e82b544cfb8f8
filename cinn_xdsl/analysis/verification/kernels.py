"""Checks what a kernel holds: which ops, which names they use, and how much stack and code they take."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.analysis.verification.wording import error
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.attributes import expressions_of
from cinn_xdsl.dialects.contents import defined_values, exprs_of
from cinn_xdsl.dialects.kernels import NamedKernel
from cinn_xdsl.dialects.verify import check_unreserved
from cinn_xdsl.dialects.wording import counted

# Well within the stack of any thread that may run a kernel.
_MAX_STACK_BYTES = 2 * 1024 * 1024
# Unrolled loops multiply, and LLVM would take minutes over more copies of their body.
_MAX_COPIES = 4096

_SCALAR_OPS = (
    arith.ConstantOp,
    loop.ApplyOp,
    loop.CastOp,
    loop.IndexOp,
    loop.HoldsOp,
    loop.LetOp,
    loop.CheckOp,
)
_BLOCK_OPS = *_SCALAR_OPS, sched.LoadOp, sched.StoreOp, sched.ReduceOp
_HOST_OPS = loop.ConstantOp, loop.LaunchOp, loop.BucketsOp, loop.NativeCallOp, loop.WhileOp, loop.SwapOp


def check_kernel(
    kernel: NamedKernel, symbols: Collection[str] | None, variables: Collection[str] = ()
) -> None:
    """`symbols` are those that its caller has. A kernel without one has those of its arguments.

    `variables` are those of the host's loops around the launch. Its notes are for all their iterations.
    """
    if symbols is None:
        symbols = {symbol for extent in _extents(kernel) for symbol in extent.symbols}
        check_unreserved(kernel, symbols)
    check_expressions(kernel, {*symbols, *variables})
    _check_symbols(
        kernel, (value for cost in kernel.attributes.values() for value in exprs_of(cost)), symbols
    )
    if isinstance(kernel, sched.KernelOp):
        _SchedKernel({*symbols, *variables}).check(kernel, ())
    elif isinstance(kernel, loop.KernelOp):
        _LoopKernel(kernel, {*symbols, *variables})


def written_buffers(kernel: NamedKernel) -> set[SSAValue]:
    writers = sched.StoreOp, sched.ReduceOp, loop.StoreOp, loop.UpdateSemaphoreOp
    operands = (operand for op in kernel.walk() if isinstance(op, writers) for operand in op.operands)
    return {operand for operand in operands if isinstance(operand.type, loop.BufferType)}


def lanes_of_op(op: Operation) -> int:
    """How many values `lane.id` takes in the expressions of `op`."""
    return max(map(loop.lanes_of, (*op.operands, *op.results)), default=1)


def check_expressions(op: Operation, defined: Collection[str]) -> None:
    """Check the expressions of `op`, and of the types that it defines."""
    _check_symbols(op, (*expressions_of(op), *_extents(op)), defined)


def check_index_widths(module: ModuleOp) -> None:
    """A schedule multiplies the numbers in a program by strides and tiles, so they may outgrow an index."""
    users = {value: op for op in module.walk() for value in (*expressions_of(op), *_extents(op))}
    if all(value.fits_64_bits for value in users):
        return
    # With a buffer that no memory could hold, a call raises `MemoryError` before any kernel runs.
    types = (op.results[0].type for op in module.walk() if isinstance(op, loop.AllocOp))
    if not any(isinstance(each, loop.BufferType) and (each.bytes.const or 0) >= 2**63 for each in types):
        for value, op in users.items():
            _check_width(op, value)


def _check_width(op: Operation, value: Expr) -> None:
    if not value.fits_64_bits:
        raise error(op, f"{value} does not fit in the 64 bits of an index")


def _check_symbols(op: Operation, values: Iterable[Expr], defined: Collection[str]) -> None:
    for value in values:
        if unknown := sorted(symbol for symbol in value.symbols if symbol not in defined):
            known = f"{op.name} can use {', '.join(sorted(defined)) or 'no symbols'} here"
            raise error(op, f"the symbol {unknown[0]} is not defined here", known)
        _check_width(op, value)


def _extents(op: Operation) -> Iterator[Expr]:
    """Those of the buffers and tensors that `op` defines, and their sizes in bytes."""
    for value in defined_values(op):
        yield from exprs_of(value.type)
        if isinstance(value.type, loop.BufferType):
            yield value.type.bytes


def check_new_name(op: Operation, name: str, taken: Collection[str]) -> None:
    if name in taken:
        raise error(op, f"{op.name} defines {name}, but that name is already in use")
    check_unreserved(op, [name])


def _check_computes(op: Operation, listed: bool, where: str) -> None:
    """Either `op` is `listed` as belonging here, or it is the upstream form of an elementwise function."""
    try:
        compiles = listed or scalars.function_of(op) is not None
        if isinstance(op, arith.ConstantOp):
            compiles = isinstance(op.value, FloatAttr | IntegerAttr)
            loop.dtype_of(op.result)
    except VerifyException as cause:
        raise error(op, f"cannot compile {op.name} in {where}: {cause}") from None
    if not compiles:
        hint = "loop.apply has every NumPy function" if op.dialect_name() in ("arith", "math") else None
        raise error(op, f"cannot compile {op.name} in {where}", hint)


class _SchedKernel:
    """Scripts find loops and blocks by name, so no two in a kernel have the same."""

    def __init__(self, symbols: Collection[str]) -> None:
        self.symbols = symbols
        self.loops: set[str] = set()
        self.gathered: set[str] = set()
        self.labels: set[str] = set()

    def check(self, parent: sched.KernelOp | sched.ForOp, around: tuple[str, ...]) -> None:
        for op in parent.body.block.ops:
            # A temporary's size is fixed before the kernel starts.
            check_expressions(op, self.symbols if isinstance(op, sched.AllocOp) else {*self.symbols, *around})
            if isinstance(op, sched.ForOp):
                check_new_name(op, op.var, {*self.symbols, *self.loops, *self.gathered})
                if (op.extent.const or 0) < 0:
                    raise error(op, f"the extent {op.extent} of loop `{op.var}` is negative")
                self.loops.add(op.var)
                self.check(op, (*around, op.var))
            elif isinstance(op, sched.BlockOp):
                check_new_name(op, op.label, self.labels)
                self.labels.add(op.label)
                self._check_block(op, {*self.symbols, *around})
        if parent.body.block.args and isinstance(parent, sched.ForOp):
            raise error(parent, "the body of sched.for takes no arguments")

    def _check_block(self, block: sched.BlockOp, defined: set[str]) -> None:
        if block.body.block.args:
            raise error(block, "the body of sched.block takes no arguments")
        for op in block.body.block.ops:
            _check_computes(op, isinstance(op, _BLOCK_OPS), "a block")
            if lanes_of_op(op) > 1:
                raise error(op, f"{op.name} makes a vector in a block", "vectorize a loop around it instead")
            check_expressions(op, defined)
            if isinstance(op, sched.ReduceOp) and len({buffer.owner.parent for buffer in op.buffers}) > 1:
                raise error(op, "the accumulators of one reduction must be allocated in the same body")
            if isinstance(op, loop.LetOp):
                check_new_name(op, op.variable.data, defined | self.loops)
                defined.add(op.variable.data)
                self.gathered.add(op.variable.data)


class _LoopKernel:
    def __init__(self, kernel: loop.KernelOp, symbols: Collection[str]) -> None:
        self.stack_bytes = 0
        variables = set(symbols)
        for name, _ in (*kernel.blocks.data, *kernel.threads.data):
            check_new_name(kernel, name, variables)
            variables.add(name)
        self._check_body(kernel, variables, {}, 1)

    def _check_body(
        self, parent: Operation, variables: set[str], lets: Mapping[str, int], copies: int
    ) -> None:
        """`lets` has the lanes of each name from `loop.let`, which a later one may define again."""
        lets = dict(lets)
        if parent.regions[0].block.args and not isinstance(parent, loop.KernelOp):
            raise error(parent, f"the body of {parent.name} takes no arguments")
        for op in parent.regions[0].block.ops:
            listed = op.dialect_name() == "loop" and not isinstance(op, _HOST_OPS)
            _check_computes(op, listed, "a kernel")
            self._check_names(op, variables, lets)
            if isinstance(op, loop.LetOp):
                check_new_name(op, op.variable.data, variables)
                lets[op.variable.data] = lanes_of_op(op)
            elif isinstance(op, loop.AllocOp):
                self._check_alloc(op, copies)
            elif isinstance(op, loop.IfOp):
                self._check_body(op, variables, lets, copies)
            elif isinstance(op, loop.ForOp):
                check_new_name(op, op.variable.data, {*variables, *lets})
                inner = copies * ((op.stop.data - op.start.data).evaluate({}) if op.unrolled else 1)
                if inner > _MAX_COPIES:
                    raise error(
                        op, f"unrolling makes {inner} copies of this body, and the most is {_MAX_COPIES}"
                    )
                self._check_body(op, variables | {op.variable.data}, lets, max(inner, 1))

    def _check_names(self, op: Operation, variables: set[str], lets: Mapping[str, int]) -> None:
        if isinstance(op, loop.GridReduceOp):
            ((chunk, count),) = op.chunks.data
            check_new_name(op, chunk, {*variables, *lets})
            self._check_lanes(op, [count], 1, variables, lets)
            variables = variables | {chunk}
        self._check_lanes(op, expressions_of(op), lanes_of_op(op), variables, lets)

    @staticmethod
    def _check_lanes(
        op: Operation, values: Iterable[Expr], lanes: int, variables: set[str], lets: Mapping[str, int]
    ) -> None:
        for value in values:
            _check_symbols(op, [value], {*variables, *lets, loop.LANE})
            for symbol in sorted(value.symbols):
                if lanes == 1 and (symbol == loop.LANE or lets.get(symbol, 1) > 1):
                    raise error(op, f"{symbol} differs from lane to lane, but {op.name} needs one value here")
                if lets.get(symbol, 1) not in (1, lanes):
                    raise error(
                        op, f"{symbol} has {counted(lets[symbol], 'lane')}, but this {op.name} has {lanes}"
                    )

    def _check_alloc(self, alloc: loop.AllocOp, copies: int) -> None:
        if alloc.scope.data not in loop.KERNEL_SCOPES or alloc.offset is not None:
            raise error(alloc, "a kernel can allocate only local and shared buffers, which have no offset")
        self.stack_bytes += loop.buffer_of(alloc.result).bytes.evaluate({}) * copies
        if self.stack_bytes > _MAX_STACK_BYTES:
            raise error(
                alloc,
                f"the local buffers take {self.stack_bytes} bytes, and the most is {_MAX_STACK_BYTES}",
                "make the large ones scratch",
            )
