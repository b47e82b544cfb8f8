"""What each refusal of `cinn.Schedule` says. tests/filecheck has those of the scripts' own syntax."""

import re

import gpus
import numpy as np
import pytest
from random_schedules import SHAPE, module_of

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.dialects.reading import parse_module

SYMBOLIC = "n", "m"

# The kernel, its steps, and what the last of them says.
STEPS = [
    ("matmul", "s.loops('E')", "@D has no block `E`"),
    ("matmul", "s.loops(3)", "expected the name of a block, or a tensor of `lang`, but got 3"),
    ("matmul", "s.parallel(s.loops('C'))", "expected a loop, from `loops`, or its name, but got [Loop("),
    ("matmul", "s.split('j', 4); s.unroll('j')", "@D has no loop `j`, since an earlier step replaced it"),
    ("matmul", "s.split('j')", "split takes either a factor or parts="),
    ("matmul", "s.split('j', 2.5)", "the factor must be an integer, not 2.5"),
    ("matmul", "s.split('j', parts=0)", "parts must be from 1 to 2**31 - 1, not 0"),
    ("matmul", "s.reorder('i', 'j', 'i')", "cannot reorder loops `i`, `j`, `i`: name each loop once"),
    ("matmul", "s.reorder('r', 'i1')", "neither of `i1` and `r` holds the other"),
    (
        "matmul",
        "s.tile('j', 'i', 4, 4)",
        "cannot tile loops `j` and `i`: the first must be around the second",
    ),
    ("matmul", "s.skew('j', 'i')", "cannot skew loop `i` by 1 times `j`: `j` is not around it"),
    (
        "matmul",
        "s.split('j', 4); s.fuse('jo', 'ji')",
        "the extent min(4, 13 - jo * 4) of loop `ji` depends on jo",
    ),
    (
        "matmul",
        "s.parallel('r')",
        "iterations r=0 and r=1 of block `C` both write C.sum, where i=0, j=0\nfactorise the reduction first",
    ),
    ("matmul", "s.parallel('j'); s.vectorize('i')", "it holds the parallel loop `j`"),
    ("matmul", "s.vectorize('i'); s.parallel('j')", "it is within the vector loop `i`"),
    (
        "matmul",
        "s.parallel('i'); s.vectorize('j'); s.reorder('j', 'i')",
        "would break a mark: cannot vectorize loop `j` with 16 lanes: it holds the parallel loop `i`",
    ),
    ("matmul", "s.bind('i', 'threadIdx.z')", "the axes are threadIdx.x, threadIdx.y, blockIdx.x, blockIdx.y"),
    (("matmul", SYMBOLIC), "s.bind('i', 'threadIdx.x')", "its extent n has no bound\nsplit it first"),
    (
        "stencil_in_place",
        "s.reorder('j', 'i')",
        "iteration (i=0, j=1) of block `relax` reads y[2, 1], and then "
        "iteration (i=1, j=0) of block `relax` writes it, where t=0",
    ),
    (
        "stencil_in_place",
        "s.bind('i', 'threadIdx.x')",
        "to threadIdx.x of 11 threads: iteration (i=0, j=1) of block `relax` reads y[2, 1]",
    ),
    (
        "stencil_in_place",
        "s.skew('i', 'j', 2); s.reorder('j', 'i'); s.parallel('i'); s.reorder('i', 'j')",
        "this step would break a mark: cannot run loop `i` in parallel: iteration",
    ),
    (
        ("stencil_in_place", SYMBOLIC),
        "s.skew('i', 'j', 2); s.reorder('j', 'i'); s.split('i', parts=2); s.parallel('io')",
        "that element, since an index or an extent is not affine",
    ),
    (
        ("matmul", SYMBOLIC),
        "s.split('j', parts=3); s.reorder('ji', 'jo')",
        "with `jo` inside\nreorder before fusing, and split by numbers",
    ),
    (
        "matmul",
        "s.vectorize('i'); s.skew('i', 'r'); s.split('r', 8)",
        "would break a mark: cannot vectorize loop `i` with 16 lanes: the extent",
    ),
    ("triangular_sum", "s.reorder('r', 'i'); s.rfactor('r')", "the range of loop `i` starts where it is"),
    (
        "column_variance",
        "s.split('r', 4); s.skew('i', 'ro'); s.reorder('ro', 'i'); s.two_pass('variance')",
        "cannot take two passes for block `variance`: ",
    ),
    (
        "stencil_in_place",
        "s.skew('i', 'j', 2); s.vectorize('i')",
        "cannot vectorize loop `i` with 16 lanes: iter",
    ),
    ("softmax", "s.cache_read('output0', 'exp', layout=['i', 'i1'])", "through which exp lives"),
    ("chain", "s.compute_at('A', 'i2')", "block `P` reads A outside that loop"),
    ("chain", "s.compute_at('T', 'i')", "it writes the output T, all of which must be computed"),
    ("chain", "s.fuse('i', 'j'); s.compute_at('A', 'j1')", "no plain loops visit the part of it that one"),
    (
        "chain",
        "s.compute_at('A', 'j1'); s.compute_at('A', 'i1')",
        "it is further in already, where it shares",
    ),
    ("softmax", "s.compute_at('exp', 'i1')", "block `exp` shares its loops with a write of sum"),
    ("chain", "s.reverse_compute_at('A', 'i1')", "it reads nothing that this loop has written"),
    ("chain", "s.reverse_compute_at('P', 'j')", "no iteration would run it for (i1=0, j1=0)"),
    (
        "softmax",
        "s.reverse_compute_at('exp', 'r')",
        "iterations (r=0) and (r=1) would both run it for (r1=0)\nchoose a loop in each iteration of which",
    ),
    (
        "softmax",
        "s.reverse_compute_at('output0', 'r1')",
        "iteration r1=1 of block `sum` writes sum, and then iteration i1=0 of block `output0` reads it",
    ),
    (
        "chain",
        "s.reverse_compute_inline('A')",
        "it is not the only reader of a temporary that one block stores",
    ),
    ("chain", "s.reverse_compute_inline('H')", "it does not read each element of P just once"),
    ("chain", "s.reverse_compute_inline('P')", "into the block that feeds it: no iteration would run it for"),
    ("lower_triangle", "s.compute_inline('G.result')", "its buffer has another writer"),
    ("chain", "s.cache_read('P', 'x')", "`P` does not read x\nit reads A"),
    ("chain", "s.cache_read('P', 'A', 'global')", "in `global`: the scopes are local, shared, scratch"),
    ("chain", "s.cache_read('P', 'A', layout=['i'])", "the layout must be distinct loops around the block"),
    ("chain", "s.cache_read('P', 'A', layout='j1')", "the layout must be a list of loops, not 'j1'"),
    ("chain", "s.split('j', 4); s.cache_read('A', 'x', layout=['ji', 'jo'])", "of loop `ji` depends on jo"),
    ("gather", "s.cache_read('sum', 'x', layout=s.loops('sum'))", "its index depends on loaded data"),
    ("stencil_in_place", "s.cache_read('relax', 'y')", "block `relax` writes y while the copy is in use"),
    ("stencil_in_place", "s.cache_write('relax')", "y is also used among those loops, in `relax`"),
    ("histogram", "s.cache_write('a')", "its index depends on loaded data"),
    ("chain", "s.prefetch('i1', 'A')", "cannot prefetch A: it is not an input"),
    ("matmul", "s.decompose_reduction('D', 'i1')", "it is not a reduction, or it is decomposed already"),
    ("matmul", "s.decompose_reduction('C', 'i1')", "that loop is not around it"),
    (
        "matmul",
        "s.split('r', 4); s.decompose_reduction('C', 'ri')",
        "the reduction starts before that loop does",
    ),
]


def run_all_but_last(kernel, steps):
    name, shape = kernel if isinstance(kernel, tuple) else (kernel, SHAPE)
    scope, (*first, last) = {"s": cinn.Schedule(module_of(name, shape))}, steps.split("; ")
    exec("\n".join(first), scope)
    return scope, last


@pytest.mark.parametrize(("kernel", "steps", "message"), STEPS, ids=[steps for _, steps, _ in STEPS])
def test_a_refused_step(kernel, steps, message):
    scope, last = run_all_but_last(kernel, steps)
    before = str(scope["s"])
    with pytest.raises(cinn.CinnError) as refusal:
        exec(last, scope)
    assert message in f"{refusal.value.message}\n{refusal.value.hint}"
    assert str(scope["s"]) == before


# These depend on the whole schedule and on the target, so compiling finds them.
WHOLE = [
    (
        "chain",
        "s.cache_write('T', 'local'); s.parallel('j4')",
        "T cannot be in local memory: it lives outside a parallel loop that uses it",
    ),
    (
        "chain",
        "s.cache_read('V', 'H', 'local')",
        "in local memory: a thread's part of it must have a constant size of at most 128 registers",
    ),
    (
        "chain",
        "c = s.cache_read('H', 'P', 'local'); s.compute_at(c, 'i2'); s.bind('e1', 'threadIdx.x')",
        "P cannot be in local memory: threads use each other's elements of it",
    ),
    (
        ("chain", SYMBOLIC),
        "s.cache_read('A', 'x', 'shared')",
        "x cannot be in shared memory: it has no constant size, and a block has",
    ),
]


@pytest.mark.parametrize(("kernel", "steps", "message"), WHOLE, ids=[steps for _, steps, _ in WHOLE])
def test_a_scope_that_cannot_be_had(kernel, steps, message):
    scope, last = run_all_but_last(kernel, steps)
    exec(last, scope)
    with pytest.raises(cinn.ScheduleError, match=re.escape(message)):
        cinn.compile(scope["s"].module, target=gpus.TARGET)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            lambda s: s.loops("output0"),
            "2 kernels have a block `output0`\nchoose among kernel0/output0",
        ),
        (lambda s: s.unroll("k"), "no kernel has a loop `k`"),
        (lambda s: s.loops("kernel7/sum"), "there is no kernel @kernel7\nthere are kernel0, kernel1"),
        (
            lambda s: s.compute_at("sum", "kernel1/i"),
            "one step cannot take parts of both @kernel0 and @kernel1",
        ),
    ],
)
def test_names_among_several_kernels(step, message):
    schedule = cinn.Schedule(cinn.jit(lambda x: x - x.mean()).trace(cinn.Spec((1500, 700), np.float64)))
    with pytest.raises(cinn.ScheduleError) as refusal:
        step(schedule)
    assert message in f"{refusal.value.message}\n{refusal.value.hint}"


def test_what_cannot_be_scheduled():
    function, spec = cinn.jit(lambda x: x.sum(axis=1)), cinn.Spec(SYMBOLIC, np.float32)
    program, x = function.compile(spec), lang.placeholder("x", (3,))
    for source, message in [
        (function, "not Jitted\ngive it the module that `trace` makes"),
        (cinn.Schedule(function.trace(spec)), "not Schedule\ngive it the schedule's `module`"),
        (lang.compute("y", (3,), lambda i: x[i]), "not Tensor\ngive it the module that `lang.lower` makes"),
        (parse_module(program.ir("loop"), "loop"), "the module has no kernel to schedule"),
        (parse_module(program.ir("sched"), "sched"), "@kernel0 must have just one, with no `when`"),
    ]:
        with pytest.raises(cinn.CinnError, match=re.escape(message)):
            cinn.Schedule(source)
