"""Matmul, convolution and pooling against NumPy, and what the passes promise about their kernels."""

import gc
import re
import weakref

import ml_dtypes
import numpy as np
import pytest
import random_branches
import random_networks
from execution.compare import MACHINES, assert_close, assert_identical, compile_for, normal, small_integers
from execution.guard_pages import against_the_fence
from modules import build, parse

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects import hlir


def matmul(a, b):
    return a @ b


def weight(b, array):
    return b.constant(Weight.of(array), DType.of(array.dtype), array.shape)


@pytest.mark.parametrize("seed", range(24))
def test_random_networks(seed):
    random_networks.check(seed)


@pytest.mark.parametrize("target", ["c", "reference"])
@pytest.mark.parametrize("seed", range(40, 44))
def test_random_networks_on_other_targets(seed, target):
    random_networks.check(seed, target)


@pytest.mark.parametrize("seed", range(10, 22))
def test_random_networks_with_branches(seed):
    random_branches.check(seed)


@pytest.mark.parametrize("machine", MACHINES)
def test_one_symbolic_matmul_serves_every_size_and_stays_in_bounds(machine):
    program = compile_for(
        machine, matmul, cinn.Spec(("m", "k"), np.float32), cinn.Spec(("k", "n"), np.float32)
    )
    sizes = [
        (0, 3, 4),
        (3, 0, 4),
        (3, 4, 0),
        (1, 1, 1),
        (5, 129, 65),
        (300, 257, 17),
        (13, 9000, 70),
        (7, 2, 128),
    ]
    for m, k, n in [*sizes, *((m, 5, 3) for m in range(1, 14))]:
        a, b = small_integers((m, k)), small_integers((k, n), seed=1)
        fenced = (against_the_fence(x, at_end=True) for x in (a, b))
        assert_identical(program(*fenced), a @ b + 0, f"at {m, k, n}")


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint32, np.int64, np.float16, np.float64])
def test_dtypes(dtype):
    a, b = small_integers((2, 19, 37), dtype), small_integers((37, 70), dtype, seed=1)
    assert_identical(cinn.jit(matmul)(a, b), a @ b)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_multiply_and_add_in_f32(dtype):
    a, b = np.full((8, 4096), 1 + 2**-7, dtype), np.full((4096, 8), 1 + 2**-7, dtype)
    program = cinn.compile(build(lambda builder, x, y: builder.matmul(x, y), a, b))
    assert_identical(program(a, b), np.full((8, 8), 4096 * (1 + 2**-7) ** 2).astype(dtype))


@pytest.mark.parametrize("rows", [400_000, "n"])
def test_a_long_depth_is_accurate_and_has_the_same_bits_for_any_threads(rows, set_num_threads):
    x = np.full((400_000, 12), 0.1, np.float32) + (np.arange(12, dtype=np.float32) / 64)
    program = cinn.jit(lambda x: x.T @ x).compile(cinn.Spec((rows, 12), np.float32))
    results = []
    for count in (1, 3):
        set_num_threads(count)
        results.append(program(x))
    assert_identical(*results)
    assert_close(results[0], x.T.astype(np.float64) @ x, ulps=64)


def test_special_values_stay_in_their_own_rows_and_columns():
    a, w = normal(13, 200), normal(200, 70, seed=1)
    a[12, 5], a[0, 199], w[3, 69] = np.inf, np.nan, -np.inf
    found = cinn.compile(build(lambda b, x: b.matmul(x, weight(b, w)), a))(a)
    with np.errstate(invalid="ignore"):
        assert_close(found, (a[:, :, None].astype(np.float64) * w).sum(1), ulps=64, scale=15)


@pytest.mark.parametrize("transposes", ["", "a", "b", "ab"])
def test_transposed_operands(transposes):
    def product(a, b):
        return (a.T if "a" in transposes else a) @ (b.T if "b" in transposes else b)

    a, b = small_integers((260, 260)), small_integers((260, 260), seed=1)
    assert_identical(cinn.jit(product)(a, b), product(a, b) + 0)


@pytest.mark.parametrize(
    ("machine", "dtype", "rows", "depth", "columns"),
    [
        ("host", np.float32, 2, 512, 2100),
        ("avx2", np.float32, 11, 1001, 517),
        ("sse", np.float64, 5, 4500, 257),
        ("host", np.int8, 7, 2049, 2050),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_few_rows_read_a_large_matrix_where_it_lies(
    machine, dtype, rows, depth, columns, transposed, set_num_threads
):
    def layer(a, b):
        return np.maximum(a @ (b.T if transposed else b), 1)

    a = small_integers((rows, depth), dtype)
    b = small_integers((columns, depth) if transposed else (depth, columns), dtype, seed=1)
    program = compile_for(machine, layer, a, b)
    assert "sched.cache_read" not in program.ir("sched")
    for count in (1, 3):
        set_num_threads(count)
        assert_identical(program(*(against_the_fence(x, at_end=True) for x in (a, b))), layer(a, b))


@pytest.mark.parametrize("transposed", [False, True])
def test_few_rows_of_a_long_depth_are_accurate(transposed):
    a, b = np.full((3, 30_000), 0.1, np.float32), np.ones((512, 30_000), np.float32)
    found = cinn.jit(lambda a, b: a @ b.T)(a, b) if transposed else cinn.jit(matmul)(a, b.T.copy())
    assert_close(found, np.full((3, 512), 30_000 * float(a[0, 0])), ulps=32)


def test_a_left_operand_that_repeats_one_row():
    def product(a, b):
        return np.broadcast_to(a, (20, 40)) @ b.T

    args = small_integers((1, 40)), small_integers((30, 40), seed=1)
    assert_identical(cinn.jit(product)(*args), product(*args) + 0)


def test_a_layer_with_its_epilogue_is_one_kernel():
    def layer(x, w, bias, residual):
        return np.tanh(x @ w + bias) + residual

    args = normal(3, 20, 50), normal(50, 90, seed=1), normal(90), normal(3, 20, 90)
    program = cinn.jit(layer).compile(*args)
    assert len(program.kernels) == 1
    assert_close(program(*args), layer(*(x.astype(np.float64) for x in args)), ulps=64, scale=4)


def test_a_chain_of_products_with_a_vector():
    def chain(x, u, v):
        return np.maximum(np.maximum(x @ u, 0) @ v, 0) @ v.T

    args = small_integers(300), small_integers((300, 500), seed=1), small_integers((500, 40), seed=2) / 4
    assert_close(cinn.jit(chain)(*args), chain(*(x.astype(np.float64) for x in args)), ulps=64, scale=1e5)


def test_explain_says_why_a_softmax_is_a_kernel_of_its_own():
    def attend(q, k):
        e = np.exp(q @ k.T)
        return e / e.sum(-1, keepdims=True)

    program = cinn.jit(attend).compile(normal(40, 8), normal(40, 8))
    assert "reads a stored hlir.exp: hlir.matmul shares its" in str(program.explain())


def test_batch_norms_fold_and_no_transposition_is_left_between_convolutions():
    x, w, bias = normal(2, 24, 9, 9), normal(24, 24, 3, 3, seed=1) / 15, normal(24, 1, 1)
    scale, shift, mean, variance = normal(4, 24, seed=2)
    options = {"strides": [1, 1], "dilations": [1, 1], "low": [1, 1], "high": [1, 1], "groups": 1}

    def network(b, x):
        for _ in range(3):
            y = b.apply(hlir.AddOp, b.conv(x, weight(b, w), **options), b.constant(bias, DType.f32))
            statistics = (b.constant(each, DType.f32) for each in (scale, shift, mean, variance**2))
            x = b.apply(hlir.MaxOp, b.emit(hlir.BatchNormOp([y, *statistics], 1, 0.5)), 0)
        return x

    expected = x.astype(np.float64)
    for _ in range(3):
        y = np.moveaxis(random_networks.conv(expected, w, **options) + bias, 1, -1)
        expected = np.moveaxis(np.maximum((y - mean) / np.sqrt(variance**2 + 0.5) * scale + shift, 0), -1, 1)
    program = cinn.compile(build(network, x))
    assert_close(program(x), expected, ulps=64, scale=np.abs(expected).max())
    # A padding and a convolution for each layer, and one transposition of the result.
    assert len(program.kernels) == 7
    assert "hlir.sqrt" not in (fused := program.ir("fused"))
    assert "hlir.mul" not in fused


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_a_strided_depthwise_convolution_pads_as_it_reads(target):
    x, w = small_integers((2, 37, 9, 12)), small_integers((37, 1, 3, 3), seed=1)
    options = {"strides": [2, 2], "dilations": [1, 1], "low": [1, 0], "high": [1, 1], "groups": 37}

    def layer(b, x):
        y = b.conv(b.moveaxis(x, -1, 1), b.constant(w, DType.f32), **options)
        return b.moveaxis(b.apply(hlir.MaxOp, y, 1), 1, -1)

    program = cinn.compile(build(layer, cinn.Spec(("n", 9, 12, 37), np.float32)), target=target)
    assert len(program.kernels) == 1
    expected = np.maximum(random_networks.conv(x, w, **options), 1)
    assert_identical(program(np.moveaxis(x, 1, -1)), np.moveaxis(expected, 1, -1))


def test_small_images_of_any_size_have_no_vectors_across_their_batch():
    w = small_integers((37, 1, 3, 3), seed=1)
    options = {"strides": [2, 2], "dilations": [1, 1], "low": [1, 1], "high": [1, 1], "groups": 37}
    spec = cinn.Spec(("n", 37, "h", "w"), np.float32)
    program = cinn.compile(build(lambda b, x: b.conv(x, weight(b, w), **options), spec))
    assert "sched.for i < n" in program.ir("sched")
    assert not re.search(r"sched.sink %ii?\b", program.ir("sched"))
    for shape in [(1, 37, 1, 1), (2, 37, 9, 12), (1, 37, 5, 64)]:
        x = small_integers(shape)
        assert_identical(program(against_the_fence(x, at_end=True)), random_networks.conv(x, w, **options))


def test_only_the_packed_form_of_a_weight_stays_in_memory():
    w, x, reads = normal(100, 200), normal(12, 100), []

    def read():
        reads.append(weakref.ref(copy := w.copy()))
        return copy

    stored = Weight.stored(DType.f32, w.size, read)
    program = cinn.compile(build(lambda b, x: b.matmul(x, b.constant(stored, DType.f32, w.shape)), x))
    gc.collect()
    assert [alive() for alive in reads] == [None, None]
    assert_close(program(x), x.astype(np.float64) @ w, ulps=64, scale=10)


def test_a_weight_with_many_paths_to_its_result_folds_quickly():
    w, x = small_integers((5000,)), small_integers((5000,), seed=1)

    def doubled(b, x):
        value = weight(b, w)
        for _ in range(40):
            value = b.apply(hlir.AddOp, value, value)
        return b.apply(hlir.MulOp, x, value)

    assert_identical(cinn.compile(build(doubled, x))(x), x * (w * 2.0**40))


def test_a_row_of_an_outer_product_of_weights_does_not_need_the_whole():
    w, x = small_integers((1_000_000,)), small_integers((1_000_000,), seed=1)

    def row(b, x):
        outer = b.apply(hlir.MulOp, b.expand_dims(weight(b, w), 1), weight(b, w))
        return b.apply(hlir.MulOp, x, b.apply(hlir.AddOp, b.ravel(b.slice(outer, 0, 5, 6)), 1))

    assert_identical(cinn.compile(build(row, x))(x), x * (w[5] * w + 1))


@pytest.mark.parametrize("empty", "bmkn")
@pytest.mark.parametrize("batch", [2, "batch"])
def test_a_batch_of_empty_products(empty, batch):
    extents = {"b": 2, "m": 5, "k": 7, "n": 10, empty: 0}
    a, b = (small_integers([extents[axis] for axis in axes]) for axes in ("bmk", "bkn"))
    specs = (cinn.Spec((batch if len(x) else 0, *x.shape[1:]), x.dtype) for x in (a, b))
    assert_identical(cinn.jit(matmul).compile(*specs)(a, b), a @ b)


def test_a_narrow_tile_is_zeroed_one_row_at_a_time():
    a, b = small_integers((16, 50)), small_integers((50, 2), seed=1)
    program = compile_for("host", matmul, a, b)
    assert set(re.findall(r"vector<(\d+)x", program.ir("loop"))) == {"2"}
    assert_identical(program(a, b), a @ b + 0)


def test_a_weight_that_changes_before_it_is_loaded_is_refused():
    w = normal(100, 200)
    stored = Weight.stored(DType.f32, w.size, w.copy, "w.bin")
    w[0, 0] += 1
    with pytest.raises(cinn.CinnError, match=r"a weight has changed in w\.bin"):
        cinn.compile(build(lambda b, x: b.matmul(x, b.constant(stored, DType.f32, w.shape)), normal(12, 100)))


def test_a_symbolic_image_must_hold_the_window():
    w = small_integers((20, 3, 3, 3))
    options = {"strides": [2, 1], "dilations": [1, 2], "low": [0, 0], "high": [0, 0], "groups": 1}
    spec = cinn.Spec(("n", 3, "h", "w"), np.float32)
    program = cinn.compile(build(lambda b, x: b.conv(x, b.constant(w, DType.f32), **options), spec))
    for shape in [(1, 3, 3, 5), (2, 3, 12, 31), (0, 3, 4, 6)]:
        x = small_integers(shape)
        expected = (
            random_networks.conv(x, w, **options) + 0 if len(x) else np.zeros((0, 20, 1, 2), np.float32)
        )
        assert_identical(program(x), expected)
    with pytest.raises(ValueError, match="does not fit"):
        program(small_integers((1, 3, 3, 4)))


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_one_window_may_have_any_stride(target):
    x = normal(5)
    program = cinn.compile(build(lambda b, x: b.windows(x, [2], [2**62]), x), target=target)
    assert_identical(program(x), x[None, :2])


def test_written_ir_cannot_take_more_of_a_sorted_row_than_it_has():
    program = cinn.compile(
        parse("""
        func.func @main(%x: <f32[n]>) -> <f32[4]> {
          %y = hlir.sort %x axis 0 : <f32[n]> -> <f32[4]>
          func.return %y : <f32[4]>
        }""")
    )
    assert_identical(program(x := normal(9)), np.sort(x)[:4])
    with pytest.raises(ValueError, match="cannot give 4 of n elements"):
        program(normal(3))
