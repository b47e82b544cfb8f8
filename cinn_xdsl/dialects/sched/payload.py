"""The payload: kernels as nests of loops around blocks.

Index expressions use the loops' variables directly. A buffer lives as long as the loop body that
allocates it, so a loop is a reduce loop of a block when it lies between the block and its accumulator,
and the accumulator's index does not use it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Self, TypeGuard

from xdsl.dialects.builtin import ArrayAttr, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.base.gpu import MAX_THREADS
from cinn_xdsl.dialects import kernels, syntax
from cinn_xdsl.dialects.attributes import (
    ALWAYS,
    ConditionsAttr,
    CountAttr,
    ElementsAttr,
    ExprAttr,
    ExprsAttr,
    IntsAttr,
    WordAttr,
)
from cinn_xdsl.dialects.directives import Untyped, defined_value, untyped
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR
from cinn_xdsl.dialects.loop.types import MAX_LANES, BufferType, buffer_of, expect_type, value_type
from cinn_xdsl.dialects.operation import Op
from cinn_xdsl.dialects.reducers import REDUCERS, verify_state
from cinn_xdsl.dialects.wording import counted

THREAD_AXES = THREAD_Y, THREAD_X = "threadIdx.y", "threadIdx.x"
"""Neighbours along the last are neighbours in a warp."""
LOOP_KINDS = ("serial", "parallel", "unrolled", "vector", *THREAD_AXES)
SCOPES = ("local", "shared", "scratch")

# The kinds of loop that run their iterations at once, and how many they can.
_WIDTHS = {"vector": range(2, MAX_LANES + 1), **dict.fromkeys(THREAD_AXES, range(1, MAX_THREADS + 1))}


@irdl_op_definition
class KernelOp(kernels.NamedKernel):
    """`sched.kernel @name(inputs) -> (outputs) { ... }`. A bucket may assume what follows its `when`.

    The outputs that `updating [0]` lists start with the elements of the last inputs, which it does not read.
    """

    name = "sched.kernel"
    input_count = prop_def(CountAttr)
    conditions = prop_def(ConditionsAttr, default_value=ALWAYS)
    updating = opt_prop_def(IntsAttr)

    def __init__(self, name: str, body: Block, input_count: int) -> None:
        properties = {"sym_name": StringAttr(name), "input_count": CountAttr(input_count)}
        super().__init__(properties=properties, regions=[Region(body)])

    @property
    def inputs(self) -> Sequence[BlockArgument]:
        return self.args[: self.input_count.data]

    @property
    def outputs(self) -> Sequence[BlockArgument]:
        return self.args[self.input_count.data :]

    def is_input(self, value: SSAValue) -> bool:
        """Unlike a search of `inputs`, it takes no longer in a kernel that has thousands."""
        return self._is_argument(value) and value.index < self.input_count.data

    def is_output(self, value: SSAValue) -> bool:
        return self._is_argument(value) and value.index >= self.input_count.data

    def _is_argument(self, value: SSAValue) -> TypeGuard[BlockArgument]:
        return value.owner is self.body.block

    @property
    def updates(self) -> dict[int, int]:
        """By position, the outputs that it updates, and the inputs that have their old values."""
        outputs = () if self.updating is None else self.updating.data
        return {output: input for input, output in enumerate(outputs, len(self.inputs) - len(outputs))}

    def add_update(self, output: int, old: Attribute) -> None:
        """It takes one more input, of the type `old`."""
        self.updating = IntsAttr((*self.updates, output))
        self.body.block.insert_arg(old, self.input_count.data).name_hint = "old"
        self.input_count = CountAttr(self.input_count.data + 1)

    def erase_input(self, input: BlockArgument) -> None:
        self.body.block.erase_arg(input)
        self.input_count = CountAttr(self.input_count.data - 1)

    def verify_(self) -> None:
        for argument in self.args:
            buffer_of(argument)
        self._verify_updates()
        _verify_statements(self)
        for position, argument in enumerate(self.inputs):
            if any(isinstance(use.operation, StoreOp | ReduceOp) for use in argument.uses):
                raise VerifyException(f"@{self.label} writes to its input {position}")

    def _verify_updates(self) -> None:
        listed = [] if self.updating is None else list(self.updating.data)
        if len({*listed} & {*range(len(self.outputs))}) < len(listed) or len(listed) > len(self.inputs):
            raise VerifyException(
                f"@{self.label} cannot update {listed}: list distinct outputs, and take an old value for each"
            )
        for output, input in self.updates.items():
            new, old = buffer_of(self.outputs[output]), buffer_of(self.inputs[input])
            if (new.dtype, new.size) != (old.dtype, old.size):
                raise VerifyException(
                    f"output {output} of @{self.label}, {new.brief}, cannot start as {old.brief}"
                )
            if self.inputs[input].uses:
                raise VerifyException(
                    f"@{self.label} reads its input {input}, which is the old value of output {output}: "
                    "read that output instead, or take the value twice"
                )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.label)
        kernels.print_arguments(printer, self.inputs)
        printer.print_string(" -> ")
        kernels.print_arguments(printer, self.outputs)
        if self.updating is not None:
            printer.print_string(" updating ")
            self.updating.print_parameter(printer)
        if self.conditions.data:
            printer.print_string(" when ")
            self.conditions.print_parameter(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        kernels.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, inputs = parser.parse_symbol_name(), kernels.parse_arguments(parser)
        parser.parse_punctuation("->")
        outputs = kernels.parse_arguments(parser)
        updating = IntsAttr.parse_parameter(parser) if parser.parse_optional_keyword("updating") else ()
        conditions = ConditionsAttr.parse_parameter(parser) if parser.parse_optional_keyword("when") else ()
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            properties={
                "sym_name": name,
                "input_count": CountAttr(len(inputs)),
                "conditions": ConditionsAttr(conditions),
                **({"updating": IntsAttr(updating)} if updating else {}),
            },
            attributes=attributes.data if attributes else {},
            regions=[kernels.parse_body(parser, inputs + outputs)],
        )


@irdl_op_definition
class CallOp(Op):
    """Runs a kernel on tensors: of several buckets, the first whose conditions hold."""

    name = "sched.call"
    kernels = prop_def(ArrayAttr[SymbolRefAttr])
    inputs = var_operand_def(ANY_TENSOR)
    outputs = var_result_def(ANY_TENSOR)
    custom_directives = (Untyped,)
    assembly_format = f"$kernels `(` {untyped('inputs')} `)` attr-dict `:` type($outputs)"

    def __init__(self, kernel: str, inputs: Sequence[SSAValue], types: Sequence[Attribute]) -> None:
        properties = {"kernels": ArrayAttr([SymbolRefAttr(kernel)])}
        super().__init__(operands=[inputs], properties=properties, result_types=[types])

    @property
    def callees(self) -> list[str]:
        return [kernel.root_reference.data for kernel in self.kernels]


@irdl_op_definition
class ForOp(Op):
    """`sched.for i < n { ... }`, perhaps marked `parallel`, `unrolled`, `vector 4` or `threadIdx.x 32`.

    The variable is also the loop's name, so it is unique in the kernel. It always counts from 0. A loop
    `from (i)` stands for the positions `i + 0`, `i + 1` and so on, which only matters to the primitives
    that tile and reorder it.
    """

    name = "sched.for"
    variable = prop_def(WordAttr)
    stop = prop_def(ExprAttr)
    start = opt_prop_def(ExprAttr)
    mark = prop_def(WordAttr)
    width = prop_def(CountAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def __init__(
        self, var: str, extent: Expr, kind: str = "serial", lanes: int = 1, origin: Expr = ZERO
    ) -> None:
        super().__init__(
            properties={
                "variable": WordAttr(var),
                "stop": ExprAttr(extent),
                "start": None if origin == 0 else ExprAttr(origin),
                "mark": WordAttr(kind),
                "width": CountAttr(lanes),
            },
            regions=[Region(Block())],
        )

    @property
    def var(self) -> str:
        return self.variable.data

    @property
    def extent(self) -> Expr:
        return self.stop.data

    @property
    def origin(self) -> Expr:
        return ZERO if self.start is None else self.start.data

    @property
    def position(self) -> Expr:
        return self.origin + self.var

    @property
    def kind(self) -> str:
        return self.mark.data

    @property
    def lanes(self) -> int:
        """Or its threads, if it is bound to an axis of those."""
        return self.width.data

    @property
    def is_bound(self) -> bool:
        return self.kind in THREAD_AXES

    def verify_(self) -> None:
        if self.kind not in LOOP_KINDS:
            raise VerifyException(f"a loop is {', '.join(LOOP_KINDS)}, not {self.kind}")
        if self.lanes not in _WIDTHS.get(self.kind, (1,)):
            width = counted(self.lanes, "thread" if self.is_bound else "lane")
            raise VerifyException(f"the {self.kind} loop {self.var} cannot have {width}")
        _verify_statements(self)

    def print(self, printer: Printer) -> None:
        mark = "" if self.kind == "serial" else f" {self.kind}"
        width = f" {self.lanes}" if self.kind in _WIDTHS else ""
        origin = "" if self.origin == 0 else f" from ({self.origin})"
        printer.print_string(f" {self.var} < {self.extent}{origin}{mark}{width}")
        kernels.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        var = parser.parse_identifier()
        parser.parse_punctuation("<")
        extent = syntax.parse_expr(parser)
        origin = ExprAttr.parse_parameter(parser) if parser.parse_optional_keyword("from") else ZERO
        kind = parser.parse_optional_keyword_in(LOOP_KINDS) or "serial"
        loop = cls(var, extent, kind, CountAttr.parse_parameter(parser) if kind in _WIDTHS else 1, origin)
        loop.detach_region(0)
        loop.add_region(kernels.parse_body(parser))
        return loop


@irdl_op_definition
class AllocOp(Op):
    """A temporary buffer. An accumulator is filled with `init` each time it is allocated.

    `in local`, `in shared` or `in scratch` says which memory it must have. Otherwise lowering chooses.
    """

    name = "sched.alloc"
    init = opt_prop_def(ElementsAttr)
    scope = opt_prop_def(WordAttr)
    result = result_def(BufferType)
    assembly_format = "(`in` $scope^)? (`init` $init^)? attr-dict `:` type($result)"

    def __init__(self, type: BufferType, init: ElementsAttr | None = None, scope: str | None = None) -> None:
        properties = {"init": init, "scope": None if scope is None else WordAttr(scope)}
        super().__init__(properties=properties, result_types=[type])

    @property
    def wanted_scope(self) -> str | None:
        return None if self.scope is None else self.scope.data

    def verify_(self) -> None:
        type = buffer_of(self.result)
        if self.wanted_scope not in (None, *SCOPES):
            raise VerifyException(f"a temporary is in {', '.join(SCOPES)}, not {self.wanted_scope}")
        if self.init is not None and (self.init.data.dtype, len(self.init.array)) != (type.dtype, 1):
            raise VerifyException(f"{type.brief} is filled with one {type.dtype}, not {self.init.array}")


class AccessOp(Op):
    """The base of the ops that index buffers."""

    index = prop_def(ExprsAttr)
    custom_directives = (Untyped,)

    @property
    def block(self) -> BlockOp:
        block = self.parent_op()
        assert isinstance(block, BlockOp)
        return block

    @property
    def buffers(self) -> Sequence[SSAValue]:
        return [operand for operand in self.operands if isinstance(operand.type, BufferType)]

    def verify_(self) -> None:
        for buffer in map(buffer_of, self.buffers):
            if buffer.rank != len(self.index.data):
                raise VerifyException(f"{list(self.index.data)} is not an index of {buffer.brief}")


@irdl_op_definition
class LoadOp(AccessOp):
    """Gives 0, and reads nothing, unless the conditions hold."""

    name = "sched.load"
    buffer = operand_def(BufferType)
    conditions = prop_def(ConditionsAttr, default_value=ALWAYS)
    result = result_def()
    assembly_format = f"{untyped('buffer')} `` $index (`where` $conditions^)? attr-dict `:` type($result)"

    def __init__(self, buffer: SSAValue, index: Sequence[Expr], conditions: Sequence[Expr] = ()) -> None:
        super().__init__(
            operands=[buffer],
            properties={"index": ExprsAttr(tuple(index)), "conditions": ConditionsAttr(tuple(conditions))},
            result_types=[value_type(buffer_of(buffer).dtype)],
        )

    def verify_(self) -> None:
        super().verify_()
        expect_type(self.result, buffer_of(self.buffer).dtype, 1, "the result")


@irdl_op_definition
class StoreOp(AccessOp):
    """Writes an element. A `streaming` store may bypass the caches."""

    name = "sched.store"
    value = operand_def()
    buffer = operand_def(BufferType)
    streaming = opt_prop_def(UnitAttr)
    assembly_format = (
        f"(`streaming` $streaming^)? {untyped('value')} `,` {untyped('buffer')} `` $index attr-dict"
    )

    def __init__(self, value: SSAValue, buffer: SSAValue, index: Sequence[Expr]) -> None:
        super().__init__(operands=[value, buffer], properties={"index": ExprsAttr(tuple(index))})

    def verify_(self) -> None:
        super().verify_()
        expect_type(self.value, buffer_of(self.buffer).dtype, 1, "the stored value")


@irdl_op_definition
class TouchOp(AccessOp):
    """Asks for an element's cache line. The index need not be in range."""

    name = "sched.touch"
    buffer = operand_def(BufferType)
    assembly_format = f"{untyped('buffer')} `` $index attr-dict"

    def __init__(self, buffer: SSAValue, index: Sequence[Expr]) -> None:
        super().__init__(operands=[buffer], properties={"index": ExprsAttr(tuple(index))})


@irdl_op_definition
class ReduceOp(AccessOp):
    """`sched.reduce add %x into %sum[i]` combines a state into accumulators.

    A variance may be given one sample instead of a state.
    """

    name = "sched.reduce"
    reducer = prop_def(WordAttr)
    values_and_buffers = var_operand_def()

    def __init__(
        self, reducer: str, values: Sequence[SSAValue], buffers: Sequence[SSAValue], index: Sequence[Expr]
    ) -> None:
        properties = {"reducer": WordAttr(reducer), "index": ExprsAttr(tuple(index))}
        super().__init__(operands=[[*values, *buffers]], properties=properties)

    @property
    def values(self) -> Sequence[SSAValue]:
        return [operand for operand in self.operands if not isinstance(operand.type, BufferType)]

    @property
    def dtypes(self) -> list[DType]:
        return [buffer_of(buffer).dtype for buffer in self.buffers]

    @property
    def takes_samples(self) -> bool:
        return self.reducer.data == "variance" and len(self.values) == 1

    def verify_(self) -> None:
        super().verify_()
        verify_state(self.reducer.data, self.dtypes)
        shapes = {buffer_of(buffer).shape for buffer in self.buffers}
        allocated = all(map(_is_initialised, self.buffers))
        if self.reducer.data not in REDUCERS or len(shapes) != 1 or not allocated:
            raise VerifyException(
                "accumulators have one shape, and each is a sched.alloc with an init or a store"
            )
        if len(self.values) != len(self.buffers) and not self.takes_samples:
            raise VerifyException(
                f"`{self.reducer.data}` takes {counted(len(self.buffers), 'value')}, not {len(self.values)}"
            )
        for position, (value, dtype) in enumerate(zip(self.values, self.dtypes)):
            expect_type(value, dtype, 1, f"value {position}")

    def print(self, printer: Printer) -> None:
        for word, values in ((self.reducer.data, self.values), ("into", self.buffers)):
            printer.print_string(f" {word} ")
            printer.print_list(values, printer.print_ssa_value)
        self.index.print_parameter(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_values() -> list[SSAValue]:
            operands = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, parser.parse_unresolved_operand
            )
            return [defined_value(parser, operand) for operand in operands]

        reducer, values = parser.parse_identifier(), parse_values()
        parser.parse_keyword("into")
        return cls(reducer, values, parse_values(), syntax.parse_exprs(parser))


@irdl_op_definition
class BlockOp(Op):
    """One named statement: loads and scalar ops, and last the store or reduce that they are for."""

    name = "sched.block"
    title = prop_def(WordAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    assembly_format = "$title $body attr-dict"

    def __init__(self, label: str, ops: Sequence[Operation] = ()) -> None:
        super().__init__(properties={"title": WordAttr(label)}, regions=[Region(Block(ops))])

    @property
    def label(self) -> str:
        return self.title.data

    @property
    def write(self) -> StoreOp | ReduceOp:
        last = self.body.block.last_op
        assert isinstance(last, StoreOp | ReduceOp)
        return last

    def loads(self) -> Iterator[LoadOp]:
        return (op for op in self.body.block.ops if isinstance(op, LoadOp))

    def verify_(self) -> None:
        ops = list(self.body.block.ops)
        if [op for op in ops if isinstance(op, StoreOp | ReduceOp)] != ops[-1:] or not ops:
            raise VerifyException(
                f"block {self.label} must have one sched.store or sched.reduce, as its last op"
            )


def _is_initialised(buffer: SSAValue) -> bool:
    stores = (use for use in buffer.uses if isinstance(use.operation, StoreOp))
    return isinstance(buffer.owner, AllocOp) and (buffer.owner.init is not None or any(stores))


def _verify_statements(parent: KernelOp | ForOp) -> None:
    for op in parent.body.block.ops:
        if not isinstance(op, ForOp | BlockOp | AllocOp | TouchOp):
            raise VerifyException(f"{op.name} must be inside a sched.block, not directly in {parent.name}")
