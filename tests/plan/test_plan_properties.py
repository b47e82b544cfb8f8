"""Plans of random graphs, against an oracle that compares every pair of steps at real sizes."""

import itertools
import random

import pytest
from xdsl.context import Context

from cinn_xdsl.analysis.planning.packing import Block, extent, pack
from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes.loop_overlap_launches import LoopOverlapLaunches
from cinn_xdsl.passes.loop_plan_buffers import LoopPlanBuffers

STATIC = ["1", "16", "17", "100", "1000", "4096", "3000000"]
SYMBOLIC = ["1", "100", "n", "m", "n, 16", "n, 48", "n, 1001", "n, m", "n, m, 32", "n + 3, 16", "n, n"]


def random_host(rng, shapes):
    """A launch reads up to three buffers, and writes a new one or one that was written before."""
    types, kernels, body, touched = {"%x": "n, m"}, [], [], []
    for number in range(rng.randint(2, 30)):
        pool = list(types)[-rng.choice([2, 5, 99]) :]
        reads = rng.sample(pool, rng.randint(0, min(3, len(pool))))
        old = [name for name in types if name != "%x" and name not in reads]
        written = rng.choice(old) if old and rng.random() < 0.2 else f"%b{number}x"
        if written not in types:
            types[written] = rng.choice(shapes)
            body.append(f"{written} = loop.alloc scratch : !loop.buffer<f32[{types[written]}]>")
        arguments = ", ".join(f"{name}: !loop.buffer<f32[{types[name]}]>" for name in (*reads, written))
        size = " * ".join(f"({extent})" for extent in types[written].split(","))
        store = f"%v = arith.constant 0.0 : f32\nloop.store %v, {written}[i]"
        kernels.append(f"loop.kernel @k{number}({arguments}) blocks [i < {size}] {{\n{store}\n}}")
        launch = f"loop.launch @k{number}({', '.join([*reads, written])})"
        body.append(
            rng.choice(
                [launch] * 4 + [f"loop.buckets {{ {launch} }}", f"loop.for t in 0 to 2 {{ {launch} }}"]
            )
        )
        touched.append((set(reads), written))
    host = ["func.func @main(%x: !loop.buffer<f32[n, m]>) {", *body, "func.return", "}"]
    return "\n".join([*kernels, *host]), touched


def planned(text):
    module = parse_module(text, "random.mlir")
    for each in (LoopOverlapLaunches(), LoopPlanBuffers()):
        each.apply(Context(), module)
    return module


def places_in(ops, sizes):
    allocs = (op for op in ops if isinstance(op, loop.AllocOp))
    starts = {op.result: op.offset.data.evaluate(sizes) for op in allocs}
    return {f"%{b.name_hint}": range(at, at + b.type.bytes.evaluate(sizes)) for b, at in starts.items()}


def overlap(a, b):
    return max(a.start, b.start) < min(a.stop, b.stop)


@pytest.mark.parametrize("shapes", [STATIC, SYMBOLIC], ids=["static", "symbolic"])
@pytest.mark.parametrize("seed", range(25))
def test_random_plans(seed, shapes):
    rng = random.Random(seed)
    text, touched = random_host(rng, shapes)
    ops = list(entry_function(module := planned(text)).body.block.ops)
    steps = {}
    for op in (op for op in ops if loop.STEP in op.attributes):
        (launch,) = (inner for inner in op.walk() if isinstance(inner, loop.LaunchOp))
        steps[int(launch.callee[1:])] = op.attributes[loop.STEP].data
    assert sorted(steps) == list(range(len(touched)))

    # Launches go by their positions in the text, which is the order that gives the program its meaning.
    by_number, before = {step.number: at for at, step in steps.items()}, {}
    for at, step in steps.items():
        direct = [by_number[number] for number in step.after]
        implied = set().union(*(before[earlier] for earlier in direct))
        assert not implied & set(direct), "an edge is implied"
        assert all(steps[earlier].wave < step.wave for earlier in direct)
        before[at] = implied | set(direct)
    for (i, (reads_i, write_i)), (j, (reads_j, write_j)) in itertools.combinations(enumerate(touched), 2):
        if write_i in reads_j or write_j in reads_i or write_i == write_j:
            assert i in before[j], "a hazard is not ordered"

    users = {}
    for at, (reads, written) in enumerate(touched):
        for name in {*reads, written} - {"%x"}:
            users.setdefault(name, set()).add(at)
    for n, m in [(0, 5), (1, 1), (3, 700), (1000, 2), (rng.randrange(99), rng.randrange(99))]:
        places = places_in(ops, {"n": n, "m": m})
        assert all(place.start >= 0 and place.start % 64 == 0 for place in places.values())
        for a, b in itertools.combinations(places, 2):
            if overlap(places[a], places[b]):
                orders = itertools.permutations([users[a], users[b]])
                assert any(all(first <= before[at] for at in then) for first, then in orders), (a, b)

    if shapes is STATIC:
        spans = {name: {places[name] for name in {*r, w} - {"%x"}} for name, (r, w) in enumerate(touched)}
        for at, step in steps.items():
            for number in step.after:
                pairs = itertools.product(spans[at], spans[by_number[number]])
                assert any(overlap(*pair) for pair in pairs), "an edge orders nothing"
    if seed < 4:
        verify_program(parse_module(str(module), "planned.mlir"))


@pytest.mark.parametrize("reach", [3, 20, 400])
def test_packing_is_tight(reach):
    rng = random.Random(reach)
    blocks = [Block(rng.choice([1, 4, 16, 50, 64]), t, t + rng.randint(1, reach)) for t in range(300)]
    offsets = pack(blocks)
    for (a, at), (b, other) in itertools.combinations(zip(blocks, offsets), 2):
        assert a.last < b.first or not overlap(range(at, at + a.size), range(other, other + b.size))
    least = max(sum(b.size for b in blocks if b.first <= time <= b.last) for time in range(300))
    assert extent(blocks, offsets) <= 1.2 * least


CHAIN = """
!row = !loop.buffer<f32[n]>
loop.kernel @copy(%x: !row, %y: !row) blocks [i < n] {
  %v = loop.load %x[i] : f32
  loop.store %v, %y[i]
}
func.func @main(%x: !row) -> (!row, !row) {
  %a = loop.alloc scratch at (0) : !row
  %y = loop.alloc output : !row
  %z = loop.alloc output : !row
  loop.launch @copy(%x, %a) {step = #loop.step<0 wave 0>}
  loop.launch @copy(%a, %y) {step = #loop.step<1 wave 1 after [0]>}
  %b = loop.alloc scratch at (0) : !row
  loop.launch @copy(%x, %b) {step = #loop.step<2 wave 2 after [1]>}
  loop.launch @copy(%b, %z) {step = #loop.step<3 wave 3 after [2]>}
  func.return %y, %z : !row, !row
}
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1 wave 1 after [0]", "1 wave 1", "step 1 does not wait for step 0"),
        ("2 wave 2 after [1]", "2 wave 2 after [0]", "step 2 does not wait for step 1"),
        ("1 wave 1 after", "1 wave 0 after", "not in an earlier wave"),
        ("after [2]", "after [7]", "waits for step 7"),
        ("2 wave 2 after [1]", "2 wave 0", "wave 0 has ended"),
        ("2 wave 2 after [1]", "2 wave 1 after [0]", "nothing between them"),
        ("<3 wave", "<2 wave", "already a step 2"),
        ("#loop.step<0 wave 0>", '"first"', "must be a #loop.step"),
    ],
)
def test_the_verifier_refuses_a_wrong_plan(old, new, message):
    verify_program(parse_module(CHAIN, "chain.mlir"))
    with pytest.raises(CinnError, match=message):
        verify_program(parse_module(CHAIN.replace(old, new), "chain.mlir"))
