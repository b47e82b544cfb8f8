"""`loop` IR that no schedule would make runs on the GPU, and gives NumPy's answer."""

import gpus
import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.runtime.cuda.nvrtc import compile_source

RANDOM = np.random.default_rng(0)


def compiled(text, stage="loop"):
    """No target is recorded. From the `sched` stage, grid reduces are fenced and memory is planned."""
    module = parse_module(f'builtin.module attributes {{cinn.stage = "{stage}"}} {{\n{text}\n}}', "test.mlir")
    program = cinn.compile(module, target=gpus.TARGET)
    compile_source(program.source(), "sm_90")
    return program


def buffer(array):
    return f"!loop.buffer<{DType.of(array.dtype)}[{', '.join(map(str, array.shape))}]>"


def check(grid, body, x, expected, scratch=None, **others):
    """Runs one kernel from %x and `others` to %y. With `scratch`, it also has that as %partials."""
    inputs, y = {"x": x, **others}, buffer(expected)
    parameters = ", ".join(f"%{name}: {buffer(array)}" for name, array in inputs.items())
    names = ", ".join(f"%{name}" for name in inputs)
    partials = f"!loop.buffer<{scratch or 'f32[0]'}>"
    text = f"""
    loop.kernel @k({parameters}, %y: {y}, %partials: {partials}) {grid} {{
      {body}
    }}
    func.func @main({parameters}) -> {y} {{
      %y = loop.alloc output : {y}
      %partials = loop.alloc scratch : {partials}
      loop.launch @k({names}, %y, %partials)
      func.return %y : {y}
    }}"""
    found = gpus.in_every_order(compiled(text, "sched"), *inputs.values())
    np.testing.assert_array_equal(found, expected, strict=True)


def numbers(*shape, dtype=np.float32):
    """Small whole numbers, so that every order of adding them gives the same bits."""
    return RANDOM.integers(-50, 50, shape).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "element", "lanes", "shift"),
    [
        (np.float32, "f32", 3, 0),
        (np.float32, "f32", 64, 0),
        (np.float32, "f32", 4, 1),
        (np.float32, "f32", 8, 2),
        (np.float16, "f16", 6, 0),
        (np.float64, "f64", 7, 0),
        (np.int8, "i8", 48, 0),
        (np.bool_, "i1", 16, 8),
    ],
)
def test_masked_vectors_of_any_width_and_alignment(dtype, element, lanes, shift):
    x, at = numbers(201 + shift, dtype=dtype), f"(b * 5 + t) * {lanes} + lane.id"
    body = f"""
      %v = loop.load %x[{at} + {shift}] where [{at} < 201] : vector<{lanes}x{element}>
      loop.store streaming %v, %y[{at}] where [{at} < 201]"""
    check(f"blocks [b < {-(-201 // (5 * lanes))}] threads [t < 5]", body, x, x[shift:])


@pytest.mark.parametrize(
    ("offset", "mask", "index"),
    [
        ("t * 8 + 7 - lane.id", "t >= 0", lambda t, lane: t * 8 + 7 - lane),
        ("t + lane.id * 3", "lane.id >= 2", lambda t, lane: np.where(lane >= 2, t + lane * 3, -1)),
        ("t * 8 + lane.id - 3", "t * 8 + lane.id >= 3", lambda t, lane: np.maximum(t * 8 + lane - 3, -1)),
        ("t * 8 + lane.id", "lane.id mod 3 < 2", lambda t, lane: np.where(lane % 3 < 2, t * 8 + lane, -1)),
        ("t * 8 + lane.id", "t < 2", lambda t, lane: np.where(t < 2, t * 8 + lane, -1)),
        ("t + lane.id floordiv 2", "t >= 0", lambda t, lane: t + lane // 2),
        ("t", "lane.id < t", lambda t, lane: np.where(lane < t, t, -1)),
    ],
    ids=["reversed", "strided", "border", "holes", "whole_vectors", "repeated", "uniform"],
)
def test_a_lane_that_is_not_read_is_zero(offset, mask, index):
    x = numbers(32)
    body = f"""
      %v = loop.load %x[{offset}] where [{mask}] : vector<8xf32>
      loop.store %v, %y[t * 8 + lane.id]"""
    check("blocks [] threads [t < 4]", body, x, np.append(x, np.float32(0))[index(*np.indices((4, 8)))])


def test_shuffles_splats_and_arithmetic():
    x = numbers(6, 4)
    body = """
      loop.prefetch %x[t * 4 + 1000]
      %v = loop.load %x[t * 4 + lane.id] : vector<4xf32>
      %sum = loop.reduce_lanes add f32 %v : f32
      %sums = loop.splat %sum : vector<4xf32>
      %w = loop.multiply_add %v, %v, %sums : vector<4xf32>
      %most = loop.combine max f32 %v, %sums : vector<4xf32>
      %picked = loop.shuffle %w, %most lanes [7, 0, 0, 5, 3] : vector<5xf32>
      %again = loop.shuffle %picked, %picked lanes [9, 3, 2, 6, 0] : vector<5xf32>
      loop.store %again, %y[t * 5 + lane.id]"""
    sums = x.sum(axis=1, keepdims=True)
    check(
        "blocks [] threads [t < 6]",
        body,
        x,
        np.hstack([x * x + sums, np.maximum(x, sums)])[:, [3, 5, 0, 0, 7]],
    )


def test_casts_selects_and_folds_of_lanes_with_a_position():
    x = numbers(3, 8, dtype=np.uint8)
    body = """
      %v = loop.load %x[t * 8 + lane.id] : vector<8xi8>
      %wide = loop.cast %v from u8 to f32 : vector<8xf32>
      %odd = loop.holds [lane.id mod 2 >= 1] : vector<8xi1>
      %negated = arith.negf %wide : vector<8xf32>
      %signed = loop.apply where f32 %odd, %negated, %wide : vector<8xf32>
      %lanes = loop.index (lane.id) : vector<8xi64>
      %least, %at = loop.reduce_lanes argmin f32 %signed, %lanes : f32, i64
      loop.store %at, %y[t]"""
    check("blocks [] threads [t < 3]", body, x, (x * (-1.0) ** np.arange(8)).argmin(axis=1))


def test_floordiv_and_mod_round_down():
    body = """
      %v = loop.index ((t - 9) floordiv 4 * 100 + (lane.id - t) mod 3 * 10 + min(t - 5, -lane.id))
          : vector<2xi64>
      loop.store %v, %y[t * 2 + lane.id]"""
    t, lane = np.indices((20, 2))
    expected = (t - 9) // 4 * 100 + (lane - t) % 3 * 10 + np.minimum(t - 5, -lane)
    check("blocks [] threads [t < 20]", body, numbers(1), expected)


def test_indices_past_32_bits():
    body = """
      %v = loop.index ((t * 1000000007 - 5000000000) floordiv 3 + t * t * 2000000000 mod 7) : i64
      loop.store %v, %y[t]"""
    t = np.arange(9)
    expected = (t * 1000000007 - 5000000000) // 3 + t * t * 2000000000 % 7
    check("blocks [] threads [t < 9]", body, numbers(1), expected)


GATHER = """
  %i = loop.load %indices[t * 4 + lane.id] : vector<4xi64>
  %size = loop.index (10) : vector<4xi64>
  %ok = loop.apply less u64 %i, %size : vector<4xi1>
  loop.check %ok where [t < 2] else IndexError "past the table"
  %safe = loop.apply remainder i64 %i, %size : vector<4xi64>
  loop.let at = %safe
  %v = loop.load %x[at] where [at >= 0, at < 10] : vector<4xf32>
  loop.store %v, %y[t * 4 + lane.id]"""


def test_a_gather_is_checked_only_where_its_conditions_hold():
    x, indices = numbers(10), np.array([9, 0, 3, 3, 1, 2, 8, 4, 5, 77, -1, 6])
    check("blocks [] threads [t < 3]", GATHER, x, x[indices % 10], indices=indices)
    with pytest.raises(IndexError, match="past the table"):
        check("blocks [] threads [t < 3]", GATHER, x, x[indices % 10], indices=indices[::-1].copy())


def test_a_let_may_be_defined_again():
    """A slow division gets a variable, which must not outlive the value that it was made from."""
    x, order = numbers(7), RANDOM.permutation(7)
    body = """
      %first = loop.load %order[t] : i64
      loop.let at = %first
      %second = loop.load %order[at] where [at >= 0, at < 7] : i64
      %v = loop.load %x[(at * 1000 + t) mod (t + 1)] : f32
      loop.for i in 0 to 1 {
        loop.let at = %second
        %w = loop.load %x[(at * 1000 + t) mod (t + 1)] : f32
        loop.store %w, %y[t * 3]
      }
      %u = loop.load %x[at] where [at >= 0, at < 7] : f32
      loop.store %u, %y[t * 3 + 1]
      loop.store %v, %y[t * 3 + 2]"""
    t = np.arange(7)
    expected = x[np.stack([(order[order] * 1000 + t) % (t + 1), order, (order * 1000 + t) % (t + 1)], axis=1)]
    check("blocks [] threads [t < 7]", body, x, expected, order=order)


def test_a_value_from_a_local_buffer_is_not_changed_by_later_stores():
    x = numbers(2, 4)
    body = """
      %row = loop.alloc local : !loop.buffer<f32[5]>
      %v = loop.load %x[t * 4 + lane.id] : vector<4xf32>
      loop.store %v, %row[lane.id]
      %first = loop.load %row[0] : f32
      %firsts = loop.splat %first : vector<4xf32>
      %old = loop.load %row[lane.id] : vector<4xf32>
      loop.store %old, %row[lane.id + 1]
      %backwards = loop.load %row[4 - lane.id] : vector<4xf32>
      loop.store %backwards, %row[lane.id]
      %second = loop.load %row[1] : f32
      %seconds = loop.splat %second : vector<4xf32>
      %now = loop.load %row[lane.id] : vector<4xf32>
      %less = arith.subf %now, %seconds : vector<4xf32>
      loop.store %less, %row[lane.id]
      %last = loop.load %row[lane.id] : vector<4xf32>
      %sum = arith.addf %last, %firsts : vector<4xf32>
      loop.store %sum, %y[t * 4 + lane.id]"""
    check("blocks [] threads [t < 2]", body, x, x[:, ::-1] - x[:, 2:3] + x[:, :1])


def test_loops_and_branches_that_differ_from_thread_to_thread():
    x = numbers(40)
    body = """
      %sum = loop.alloc local : !loop.buffer<f32[]>
      %zero = arith.constant 0.0 : f32
      loop.store %zero, %sum[0]
      loop.for i in t - 3 to t * 2 - 39 {
        loop.store %zero, %y[t]
      }
      loop.for i in -2 to t + 1 {
        loop.if [i >= 0] {
          %v = loop.load %x[i] : f32
          %positive = loop.apply greater f32 %v, %zero : i1
          loop.if %positive {
            loop.for twice in 0 to 2 unrolled {
              %old = loop.load %sum[0] : f32
              %new = arith.addf %old, %v : f32
              loop.store %new, %sum[0]
            }
          }
        }
      }
      %total = loop.load %sum[0] : f32
      loop.store %total, %y[t]"""
    check("blocks [] threads [t < 40]", body, x, 2 * np.maximum(x, 0).cumsum())


TRANSPOSE = """
  %tile = loop.alloc shared : !loop.buffer<f16[5, 9]>
  %v = loop.load %x[b * 45 + ty * 9 + tx] : f16
  loop.store %v, %tile[ty * 9 + tx]
  loop.barrier
  %w = loop.load %tile[(ty * 9 + tx) mod 5 * 9 + (ty * 9 + tx) floordiv 5] : f16
  loop.store %w, %y[b * 45 + ty * 9 + tx]"""


def test_a_barrier_lets_threads_exchange_through_shared_memory():
    x = numbers(3, 5, 9, dtype=np.float16)
    check("blocks [b < 3] threads [ty < 5, tx < 9]", TRANSPOSE, x, x.transpose(0, 2, 1))


@pytest.mark.skipif(gpus.TARGET != "cuda-sim", reason="a card does not look for races")
def test_without_its_barrier_the_exchange_is_a_race():
    x = numbers(3, 5, 9, dtype=np.float16)
    with pytest.raises(cinn.CinnError, match="data race"):
        check("blocks [b < 3] threads [ty < 5, tx < 9]", TRANSPOSE.replace("loop.barrier", ""), x, x)


def test_more_shared_memory_than_a_block_has():
    x = numbers(1)
    body = """
      %big = loop.alloc shared : !loop.buffer<f32[20000]>
      %v = loop.load %x[0] : f32
      loop.store %v, %y[0]"""
    with pytest.raises(
        cinn.CinnError, match=r"test.mlir:\d+:\d+: error: this kernel needs 80000 bytes of shared"
    ):
        check("blocks []", body, x, x)


@pytest.mark.parametrize(
    "shape",
    [(1, 1), (1, 5), (5, 1), (3, 7), (4, 8), (2, 12), (6, 16), (3, 32), (2, 48), (7, 33), (32, 32)],
    ids=str,
)
def test_reduce_threads_along_each_axis_and_both(shape):
    x, size = numbers(*shape, 2), shape[0] * shape[1] * 2
    at, body, expected = f"(ty * {shape[1]} + tx) * 2 + lane.id", "", []
    for number, (across, axes) in enumerate({"tx": 1, "ty": 0, "ty, tx": (0, 1)}.items()):
        body += f"""
          %sum{number} = loop.reduce_threads add f32 %v across [{across}] : vector<2xf32>
          %top{number}, %at{number} = loop.reduce_threads argmax f32 %v, %i across [{across}]
              : vector<2xf32>, vector<2xi64>
          %place{number} = loop.cast %at{number} from i64 to f32 : vector<2xf32>
          loop.store %sum{number}, %y[{at} + {2 * number * size}]
          loop.store %place{number}, %y[{at} + {(2 * number + 1) * size}]"""
        places = np.where(x == x.max(axes, keepdims=True), np.arange(size).reshape(x.shape), size)
        expected += [x.sum(axes, keepdims=True), places.min(axes, keepdims=True)]
    body = f"%v = loop.load %x[{at}] : vector<2xf32>\n%i = loop.index ({at}) : vector<2xi64>{body}"
    expected = np.array([np.broadcast_to(each, x.shape) for each in expected], np.float32)
    check(f"blocks [] threads [ty < {shape[0]}, tx < {shape[1]}]", body, x, expected)


@pytest.mark.parametrize(
    ("dtype", "element", "reducer"),
    [
        (np.bool_, "i1", "min"),
        (np.uint8, "i8", "max"),
        (np.int8, "i8", "add"),
        (np.uint16, "i16", "min"),
        (np.uint32, "i32", "max"),
        (np.int64, "i64", "mul"),
        (np.float16, "f16", "max"),
        (np.float64, "f64", "min"),
    ],
)
def test_reduce_threads_of_each_size_of_element(dtype, element, reducer):
    x = numbers(2, 96, dtype=np.int64).astype(dtype)
    x[0] = x[0].astype(np.int64) | 1
    body = f"""
      %v = loop.load %x[b * 96 + t] : {element}
      %all = loop.reduce_threads {reducer} {DType.of(x.dtype)} %v across [t] : {element}
      loop.store %all, %y[b] where [t >= 95]"""
    ufunc = {"min": np.minimum, "max": np.maximum, "add": np.add, "mul": np.multiply}[reducer]
    check("blocks [b < 2] threads [t < 96]", body, x, ufunc.reduce(x, axis=1, dtype=dtype))


@pytest.mark.parametrize(
    ("threads", "across"),
    [("ty < 3, tx < 5", across) for across in ("", "across [tx]", "across [ty]", "across [ty, tx]")]
    + [("ty < 2, tx < 32", "across [ty, tx]"), ("ty < 1, tx < 1", "across [tx]")],
)
def test_grid_reduce_for_several_tiles_with_a_mask(threads, across):
    x = -1 - abs(numbers(4, 11, 3))
    body = f"""
      %v = loop.load %x[tile * 33 + c * 3 + lane.id] where [lane.id < 3] : vector<4xf32>
      loop.store %v, %partials[tile * 33 + c * 3 + lane.id] where [lane.id < 3, ty + tx < 1]
      %top = loop.grid_reduce max %partials[tile * 33 + k * 3 + lane.id] over [k < 11] where [lane.id < 3]
          {across} : vector<4xf32>
      loop.store %top, %y[tile * 3 + lane.id] where [lane.id < 3, ty + tx < 1]"""
    check(f"blocks [tile < 4, c < 11] threads [{threads}]", body, x, x.max(axis=1), scratch="f32[132]")


def test_barriers_survive_on_both_sides_of_the_fence():
    x = numbers(6, 8)
    body = """
      %before = loop.alloc shared : !loop.buffer<f32[8]>
      %after = loop.alloc shared : !loop.buffer<f32[8]>
      %v = loop.load %x[c * 8 + t] : f32
      loop.store %v, %before[t]
      loop.barrier
      %w = loop.load %before[7 - t] : f32
      loop.store %w, %partials[c * 8 + t]
      %sum = loop.grid_reduce add %partials[k * 8 + t] over [k < 6] : f32
      loop.store %sum, %after[t]
      loop.barrier
      %next = loop.load %after[(t + 1) mod 8] : f32
      loop.store %next, %y[t]"""
    check("blocks [c < 6] threads [t < 8]", body, x, np.roll(x.sum(axis=0)[::-1], -1), scratch="f32[48]")


def test_a_kernel_with_no_threads_may_use_what_threads_would():
    x = numbers(5)
    body = """
      %cell = loop.alloc shared : !loop.buffer<f32[]>
      %v = loop.load %x[c] : f32
      loop.store %v, %cell[0]
      loop.barrier
      %w = loop.load %cell[0] : f32
      %alone = loop.reduce_threads add f32 %w across [] : f32
      loop.store %alone, %partials[c]
      %sum = loop.grid_reduce add %partials[k] over [k < 5] : f32
      loop.store %sum, %y[0]"""
    check("blocks [c < 5]", body, x, x.sum(keepdims=True), scratch="f32[5]")


# In the CPU's style: no threads, wide vectors, and one arena for scratch and semaphores.
SUMS = """
loop.kernel @sum(%x: !loop.buffer<f32[n]>, %y: !loop.buffer<f32[]>, %sums: !loop.buffer<f32[8]>,
                 %counter: !loop.buffer<i32[1]>) blocks [c < 8] {
  %v = loop.load %x[c * 16 + lane.id] where [c * 16 + lane.id < n] : vector<16xf32>
  %s = loop.reduce_lanes add f32 %v : f32
  loop.store %s, %sums[c]
  %last = loop.update_semaphore %counter[0] of (8)
  loop.if %last {
    %total = loop.grid_reduce add %sums[k] over [k < 8] : f32
    loop.store %total, %y[0]
  }
}
func.func @main(%a: !loop.buffer<f32[n]>, %b: !loop.buffer<f32[n]>)
    -> (!loop.buffer<f32[]>, !loop.buffer<f32[]>) {
  %y = loop.alloc output : !loop.buffer<f32[]>
  %z = loop.alloc output : !loop.buffer<f32[]>
  %sums = loop.alloc scratch at (0) : !loop.buffer<f32[8]>
  %counter = loop.alloc semaphore at (64) : !loop.buffer<i32[1]>
  loop.launch @sum(%a, %y, %sums, %counter)
  loop.launch @sum(%b, %z, %sums, %counter)
  func.return %y, %z : !loop.buffer<f32[]>, !loop.buffer<f32[]>
}"""


def test_a_kernel_for_a_cpu_is_launched_twice_with_one_semaphore():
    program = compiled(SUMS)
    for size in (128, 37, 0):
        a, b = numbers(2, size)
        assert gpus.in_every_order(program, a, b) == (a.sum(), b.sum())


def test_a_kernel_assumes_only_what_all_its_launches_do():
    program = compiled("""
    loop.kernel @add(%x: !loop.buffer<f32[n]>, %y: !loop.buffer<f32[n]>, %table: !loop.buffer<f32[2]>)
        blocks [b < n] {
      %v = loop.load %x[b] : f32
      %w = loop.load %table[min(b floordiv 4, 1)] : f32
      %sum = arith.addf %v, %w : f32
      loop.store %sum, %y[b]
    }
    func.func @main(%x: !loop.buffer<f32[n]>) -> !loop.buffer<f32[n]> {
      %y = loop.alloc output : !loop.buffer<f32[n]>
      %small = loop.constant f32[1.0, 2.0] : !loop.buffer<f32[2]>
      %large = loop.constant f32[3.0, 4.0] : !loop.buffer<f32[2]>
      loop.buckets {
        loop.launch @add(%x, %y, %small) when [n < 4]
        loop.launch @add(%x, %y, %large)
      }
      func.return %y : !loop.buffer<f32[n]>
    }""")
    assert program(np.zeros(0, np.float32)).tolist() == []
    assert program(np.zeros(3, np.float32)).tolist() == [1, 1, 1]
    assert program(np.zeros(6, np.float32)).tolist() == [3, 3, 3, 3, 4, 4]


NAMED = """
loop.kernel @{kernel}(%{buffer}: !loop.buffer<f32[{size}]>, %out: !loop.buffer<f32[{size}]>)
    blocks [{block} < ({size} + 127) floordiv 128] threads [{thread} < 64] {{
  %{local} = loop.alloc local : !loop.buffer<f32[2]>
  loop.for {loop} in 0 to min(2, {size}) {{
    %where = loop.index (min({block} * 128 + {thread} * 2 + {loop}, {size} - 1)) : i64
    loop.let {let} = %where
    %{value} = loop.load %{buffer}[{let}] : f32
    %grown = math.exp %{value} : f32
    %same = loop.apply equal f32 %grown, %grown : i1
    loop.check %same else ValueError "not a number"
    loop.store %grown, %{local}[{loop}]
  }}
  %pair = loop.load %{local}[lane.id] : vector<2xf32>
  %most = loop.reduce_threads max f32 %pair across [{thread}] : vector<2xf32>
  loop.store %most, %out[{block} * 128 + {thread} * 2 + lane.id]
      where [{block} * 128 + {thread} * 2 + lane.id < {size}]
}}
func.func @entry(%x: !loop.buffer<f32[{size}]>) -> !loop.buffer<f32[{size}]> {{
  hlir.require [{size} >= 2] else ValueError "too short"
  %y = loop.alloc output : !loop.buffer<f32[{size}]>
  loop.launch @{kernel}(%x, %y)
  func.return %y : !loop.buffer<f32[{size}]>
}}"""
ROLES = "kernel", "buffer", "size", "block", "thread", "local", "loop", "let", "value"
NAMES = (
    *("int", "exp", "expf", "min", "main", "NULL", "threadIdx", "x.y", "x_y", "_"),
    # The back end's own.
    *("lane", "tx", "status", "words", "block", "state", "FOR_LANES"),
)


@pytest.mark.parametrize("first", range(len(NAMES)), ids=NAMES)
def test_any_name_may_play_any_role(first):
    program = compiled(NAMED.format(**dict(zip(ROLES, (NAMES * 2)[first:]))))
    x = numbers(2, 64, 2) / 50
    expected = np.broadcast_to(np.exp(x).max(axis=1, keepdims=True), x.shape)
    np.testing.assert_allclose(program(x.ravel()), expected.ravel(), rtol=1e-6)
