"""The script: schedule primitives as ops on handles. `cinn_xdsl.schedule` says what each one does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import FlatSymbolRefAttrConstr, ModuleOp, SymbolRefAttr
from xdsl.ir import Attribute, Block, ParametrizedAttribute, Region, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import HasParent, IsolatedFromAbove, NoTerminator
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects.attributes import ALWAYS, ConditionsAttr, CountAttr, ExprAttr, ExprsAttr, WordAttr
from cinn_xdsl.dialects.operation import Op


@irdl_attr_definition
class LoopHandle(ParametrizedAttribute, TypeAttribute):
    name = "sched.loop_handle"


@irdl_attr_definition
class BlockHandle(ParametrizedAttribute, TypeAttribute):
    name = "sched.block_handle"


LOOP, BLOCK = LoopHandle(), BlockHandle()


class StepOp(Op):
    """The base of the ops in a script."""

    RESULTS: ClassVar[tuple[Attribute, ...]] = ()


@irdl_op_definition
class ScriptOp(Op):
    """A schedule for a kernel. Several, each with its `when`, make buckets; the last has none."""

    name = "sched.script"
    kernel = prop_def(FlatSymbolRefAttrConstr)
    conditions = prop_def(ConditionsAttr, default_value=ALWAYS)
    body = region_def()
    traits = traits_def(IsolatedFromAbove(), NoTerminator(), HasParent(ModuleOp))
    assembly_format = "$kernel (`when` $conditions^)? $body attr-dict"

    def __init__(self, kernel: str, steps: Sequence[StepOp], conditions: Sequence[Expr] = ()) -> None:
        properties = {"kernel": SymbolRefAttr(kernel), "conditions": ConditionsAttr(tuple(conditions))}
        super().__init__(properties=properties, regions=[Region([Block(steps)] if steps else [])])

    @property
    def callee(self) -> str:
        return self.kernel.root_reference.data

    @property
    def steps(self) -> list[StepOp]:
        return [op for op in self.body.walk() if isinstance(op, StepOp)]

    def verify_(self) -> None:
        for op in self.body.walk():
            if not isinstance(op, StepOp):
                raise VerifyException(f"{op.name} is not a schedule primitive")


@irdl_op_definition
class GetLoopOp(StepOp):
    name = "sched.get_loop"
    RESULTS: ClassVar = (LOOP,)
    title = prop_def(WordAttr)
    loop = result_def(LOOP)
    assembly_format = "$title attr-dict"


@irdl_op_definition
class GetBlockOp(StepOp):
    name = "sched.get_block"
    RESULTS: ClassVar = (BLOCK,)
    title = prop_def(WordAttr)
    block = result_def(BLOCK)
    assembly_format = "$title attr-dict"


class LoopStepOp(StepOp):
    loop = operand_def(LOOP)
    assembly_format = "$loop attr-dict"


class BlockStepOp(StepOp):
    block = operand_def(BLOCK)
    assembly_format = "$block attr-dict"


class PlacingStepOp(StepOp):
    block = operand_def(BLOCK)
    loop = operand_def(LOOP)
    assembly_format = "$block `at` $loop attr-dict"


@irdl_op_definition
class SplitOp(LoopStepOp):
    name = "sched.split"
    RESULTS: ClassVar = (LOOP, LOOP)
    factor = prop_def(ExprAttr)
    outer = result_def(LOOP)
    inner = result_def(LOOP)
    assembly_format = "$loop `by` $factor attr-dict"


@irdl_op_definition
class FuseOp(StepOp):
    name = "sched.fuse"
    RESULTS: ClassVar = (LOOP,)
    outer = operand_def(LOOP)
    inner = operand_def(LOOP)
    fused = result_def(LOOP)
    assembly_format = "$outer `,` $inner attr-dict"


@irdl_op_definition
class ReorderOp(StepOp):
    name = "sched.reorder"
    loops = var_operand_def(LOOP)
    assembly_format = "$loops attr-dict"


@irdl_op_definition
class TileOp(StepOp):
    name = "sched.tile"
    RESULTS: ClassVar = (LOOP, LOOP, LOOP, LOOP)
    rows = operand_def(LOOP)
    columns = operand_def(LOOP)
    factors = prop_def(ExprsAttr)
    outer_rows = result_def(LOOP)
    outer_columns = result_def(LOOP)
    inner_rows = result_def(LOOP)
    inner_columns = result_def(LOOP)
    assembly_format = "$rows `,` $columns `by` $factors attr-dict"


@irdl_op_definition
class SkewOp(StepOp):
    name = "sched.skew"
    outer = operand_def(LOOP)
    inner = operand_def(LOOP)
    factor = prop_def(ExprAttr)
    assembly_format = "$outer `,` $inner `by` $factor attr-dict"


@irdl_op_definition
class SinkOp(LoopStepOp):
    name = "sched.sink"


@irdl_op_definition
class PadOp(LoopStepOp):
    name = "sched.pad"
    size = prop_def(CountAttr)
    assembly_format = "$loop `to` $size attr-dict"


@irdl_op_definition
class ParallelOp(LoopStepOp):
    name = "sched.parallel"


@irdl_op_definition
class UnrollOp(LoopStepOp):
    name = "sched.unroll"


@irdl_op_definition
class VectorizeOp(LoopStepOp):
    name = "sched.vectorize"
    lanes = prop_def(CountAttr)
    assembly_format = "$loop `lanes` $lanes attr-dict"


@irdl_op_definition
class BindOp(LoopStepOp):
    name = "sched.bind"
    axis = prop_def(WordAttr)
    threads = opt_prop_def(CountAttr)
    assembly_format = "$loop `to` $axis (`of` $threads^)? attr-dict"


@irdl_op_definition
class RfactorOp(LoopStepOp):
    name = "sched.rfactor"


@irdl_op_definition
class CascadeOp(LoopStepOp):
    name = "sched.cascade"


@irdl_op_definition
class TwoPassOp(BlockStepOp):
    name = "sched.two_pass"


@irdl_op_definition
class ComputeInlineOp(BlockStepOp):
    name = "sched.compute_inline"


@irdl_op_definition
class ReverseComputeInlineOp(BlockStepOp):
    name = "sched.reverse_compute_inline"


@irdl_op_definition
class ComputeAtOp(PlacingStepOp):
    name = "sched.compute_at"


@irdl_op_definition
class ReverseComputeAtOp(PlacingStepOp):
    name = "sched.reverse_compute_at"


@irdl_op_definition
class DecomposeReductionOp(PlacingStepOp):
    name = "sched.decompose_reduction"
    RESULTS: ClassVar = (BLOCK,)
    init = result_def(BLOCK)


@irdl_op_definition
class StreamStoreOp(BlockStepOp):
    name = "sched.stream_store"


@irdl_op_definition
class CacheReadOp(StepOp):
    name = "sched.cache_read"
    RESULTS: ClassVar = (BLOCK,)
    block = operand_def(BLOCK)
    load = prop_def(CountAttr)
    scope = opt_prop_def(WordAttr)
    layout = var_operand_def(LOOP)
    copy = result_def(BLOCK)
    assembly_format = "$block `load` $load (`layout` ` ` `[` $layout^ `]`)? (`in` $scope^)? attr-dict"


@irdl_op_definition
class CacheWriteOp(StepOp):
    name = "sched.cache_write"
    RESULTS: ClassVar = (BLOCK,)
    block = operand_def(BLOCK)
    scope = opt_prop_def(WordAttr)
    layout = var_operand_def(LOOP)
    copy = result_def(BLOCK)
    assembly_format = "$block (`layout` ` ` `[` $layout^ `]`)? (`in` $scope^)? attr-dict"


@irdl_op_definition
class PrefetchOp(LoopStepOp):
    name = "sched.prefetch"
    input = prop_def(CountAttr)
    index = prop_def(ExprsAttr)
    assembly_format = "$loop `input` $input $index attr-dict"
