"""What many instances of a model cost, and how the time to plan grows with the launches.

python benchmarks/plan.py [--instances 32] [--layers 12] [--launches 300]
"""

import argparse
import os
import random
import resource
import time

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import cinn_xdsl as cinn
from cinn_xdsl.base.collector import paused_collector
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects import hlir, loop, scalars
from cinn_xdsl.frontends.builder import Builder
from cinn_xdsl.passes.loop_overlap_launches import LoopOverlapLaunches
from cinn_xdsl.passes.loop_plan_buffers import LoopPlanBuffers

WIDTH = 256

# Which earlier results a launch reads. The fan makes all of its results before it uses any.
GRAPHS = {
    "chain": lambda at, count, rng: [at - 1][:at],
    "fan": lambda at, count, rng: [] if at < count // 2 else [at - count // 2, at - 1],
    "random": lambda at, count, rng: rng.sample(range(at), min(at, 2)),
}


def model(layers):
    """Each layer has three independent products of its input."""
    rng, block = np.random.default_rng(0), Block(arg_types=[hlir.TensorType.of(DType.f32, (32, WIDTH))])
    b, x = Builder(block.add_op), block.args[0]
    for _ in range(layers):
        weights = (Weight.of(rng.standard_normal((WIDTH, WIDTH), np.float32) / 16) for _ in range(3))
        q, k, v = (b.matmul(x, b.constant(weight, DType.f32, (WIDTH, WIDTH))) for weight in weights)
        x = b.emit(hlir.TanhOp(b.matmul(b.matmul(q, b.transpose(k, (1, 0))), v)))
    block.add_op(ReturnOp(x))
    return ModuleOp([FuncOp("main", (block.arg_types, [x.type]), Region(block))])


def instances(count, layers):
    os.environ["CINN_CACHE_DIR"] = "off"
    module, programs, x = model(layers), [], np.ones((32, WIDTH), np.float32)
    cinn.jit(lambda x: -x)(x)  # Compiles the runtime.
    print(f"{'':22} {'ms':>8} {'MB':>6} {'kernels':>8} {'built':>6} {'shared':>7}")
    for title, number, make in (
        ("the first compile", 1, lambda: cinn.compile(module)),
        (f"{count - 1} more compiles", count - 1, lambda: cinn.compile(module)),
        (f"{count - 1} clones", count - 1, lambda: programs[0].clone()),
    ):
        old, memory, start = cinn.stats(), resident_mb(), time.process_time()
        programs.extend(make() for _ in range(number))
        seconds, new = time.process_time() - start, cinn.stats()
        assert len({program(x).tobytes() for program in programs}) == 1
        print(
            f"{title:22} {seconds * 1e3:8.1f} {resident_mb() - memory:6.1f}"
            f" {new.kernels_compiled - old.kernels_compiled:8} {new.plans_built - old.plans_built:6}"
            f" {new.plans_shared - old.plans_shared:7}"
        )
    print(f"each has {len(programs[0].kernels)} launches\n")


def resident_mb():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize() / 2**20


def host(graph, count):
    rng, body, results, kernels = random.Random(0), Block(), [], {}
    for at in range(count):
        alloc = loop.AllocOp("scratch", loop.BufferType.of(DType.f32, [rng.choice([256, 1024, 4096])]))
        buffers = [*(results[earlier] for earlier in graph(at, count, rng)), alloc.result]
        if (types := tuple(buffer.type for buffer in buffers)) not in kernels:
            block, zero = Block(arg_types=types), scalars.constant(0, DType.f32)
            block.add_ops([zero, loop.StoreOp(zero.result, block.args[-1], ZERO)])
            kernels[types] = loop.KernelOp(f"kernel{len(kernels)}", (), (), block)
        body.add_ops([alloc, loop.LaunchOp(kernels[types].label, buffers)])
        results.append(alloc.result)
    body.add_op(ReturnOp())
    return ModuleOp([*kernels.values(), FuncOp("main", ((), ()), Region(body))])


def planning_seconds(module):
    with paused_collector():
        start = time.process_time()
        for each in (LoopOverlapLaunches(), LoopPlanBuffers()):
            each.apply(Context(), module)
        return time.process_time() - start


def scaling(launches):
    print(f"{'ms to plan':22} {launches:8} {launches * 10:8} {'ratio':>6}")
    for name, graph in GRAPHS.items():
        few, many = (
            min(planning_seconds(host(graph, n)) for _ in range(3)) for n in (launches, launches * 10)
        )
        print(f"{name:22} {few * 1e3:8.1f} {many * 1e3:8.1f} {many / few:6.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for option, default in (("instances", 32), ("layers", 12), ("launches", 300)):
        parser.add_argument(f"--{option}", type=int, default=default)
    arguments = parser.parse_args()
    instances(arguments.instances, arguments.layers)
    scaling(arguments.launches)
