"""What holds of the partition of any graph."""

import random

import pytest
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation

from cinn_xdsl.analysis.subgraphs import Subgraph, partition
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir

SQUARE = hlir.TensorType.of(DType.f32, [4, 4])


def is_foreign(op):
    return isinstance(op, hlir.ForeignOp)


def random_block(seed):
    choices = random.Random(seed)
    block, share = Block(arg_types=[SQUARE] * choices.randint(1, 3)), choices.random() * 0.6
    values = list(block.args)

    def pick():
        return choices.choice(values[-3:] if choices.random() < 0.6 else values)

    for _ in range(choices.randint(1, 40)):
        if choices.random() < share:
            inputs, types = [pick() for _ in range(choices.randint(0, 3))], [SQUARE] * choices.randint(1, 2)
            op = hlir.ForeignOp(
                "onnx", "F", inputs, types, reason="", call="", ordered=choices.random() < 0.2
            )
        else:
            makers = [lambda: hlir.AddOp(pick(), pick())] * 4 + [lambda: hlir.ExpOp(pick())] * 2
            makers += lambda: hlir.TransposeOp(pick(), [1, 0]), lambda: hlir.ConstantOp(1, SQUARE)
            op = choices.choice(makers)()
        block.add_op(op)
        values += op.results
    returned = [
        v for v in dict.fromkeys(pick() for _ in range(3)) if not isinstance(v.owner, hlir.ConstantOp)
    ]
    block.add_op(ReturnOp(*returned))
    return block


def fewest_subgraphs(block):
    """The most runs of compiled ops on any path. Two runs in one subgraph would make a cycle."""
    runs, last_ordered = {}, []
    for op in block.ops:
        before = [value.owner for value in op.operands if value.owner in runs]
        if is_foreign(op) and op.ordered is not None:
            before, last_ordered = before + last_ordered, [op]
        if is_foreign(op) or op is block.last_op:
            runs[op] = max((runs[each] for each in before), default=0)
        elif not isinstance(op, hlir.ConstantOp):
            runs[op] = max((runs[each] + is_foreign(each) for each in before), default=1)
    return max(count for op, count in runs.items() if is_foreign(op) or op is block.last_op)


@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_random_graphs(first):
    for seed in range(first, first + 250):
        block = random_block(seed)
        steps = partition(block, is_foreign)
        subgraphs = [step for step in steps if isinstance(step, Subgraph)]
        hosted = [step for step in steps if isinstance(step, Operation)]

        # Each step reads only what earlier ones have given, so there is no cycle.
        available, read = set(block.args), set(block.last_op.operands)
        for step in steps:
            is_subgraph = isinstance(step, Subgraph)
            inputs, outputs = (step.inputs, step.outputs) if is_subgraph else (step.operands, step.results)
            assert available.issuperset(inputs), seed
            available.update(outputs)
            read.update(inputs)
        assert available.issuperset(block.last_op.operands), seed

        assert len(subgraphs) == fewest_subgraphs(block), seed
        foreign = [op for op in block.ops if is_foreign(op)]
        assert sorted(map(id, filter(is_foreign, hosted))) == sorted(map(id, foreign)), seed
        assert [op for op in hosted if "ordered" in op.properties] == [
            op for op in foreign if "ordered" in op.properties
        ], seed

        costly = [op for each in subgraphs for op in each.ops if isinstance(op, hlir.ElementwiseOp)]
        assert len(set(costly)) == len(costly), seed
        for subgraph in subgraphs:
            made = {value for op in subgraph.ops for value in op.results}
            used = {value for op in subgraph.ops for value in op.operands}
            assert not any(map(is_foreign, subgraph.ops)), seed
            assert subgraph.ops == [op for op in block.ops if op in subgraph.ops], seed
            assert len(subgraph.inputs) == len(used - made) and set(subgraph.inputs) == used - made, seed
            assert set(subgraph.outputs) <= made & read, seed
            assert set(subgraph.internals) == made.difference(subgraph.outputs) <= used, seed
