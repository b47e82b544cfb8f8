"""Textual IR of version 1 still gives NumPy's answers, and that of a later version is refused."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from modules import ROOT
from numpy.lib.stride_tricks import sliding_window_view
from storing import softmax
from xdsl.dialects.builtin import IntegerAttr

import cinn_xdsl as cinn
from cinn_xdsl.api.tuning.records import parse_record
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import set_target, target_of
from cinn_xdsl.dialects.partitions import subgraphs_of
from cinn_xdsl.dialects.reading import parse_module, read_module

FOLDER = Path(__file__).parent / "v1/ir"


def ramp(*shape):
    """Unlike random numbers, it is the same in every release of NumPy."""
    return (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) * 7 % 23 - 11) / 16


def compiled(name, target="cpu"):
    """A file that names a CPU names the plainest x86-64, which another architecture must replace."""
    here = Target.host()
    if here.is_x86 or "x86_64" not in (FOLDER / name).read_text():
        return cinn.compile(FOLDER / name, target=target)
    module = read_module(FOLDER / name)
    for each in (module, *subgraphs_of(module).values()):
        set_target(each, replace(target_of(each), triple=here.triple, cpu=here.cpu, features=here.features))
    return cinn.compile(module, target=target)


def assert_gives(program, inputs, expected):
    found = program.run(dict(zip(program.inputs, inputs, strict=True)))
    assert found.keys() == expected.keys()
    for name, wanted in expected.items():
        np.testing.assert_allclose(found[name], wanted, rtol=2e-5, atol=1e-6, err_msg=name, strict=True)


@pytest.mark.parametrize(
    ("stage", "target"),
    [("hlir", "cpu"), ("hlir", "cuda-sim")]
    + [(f"{stage}.cpu", "cpu") for stage in ("fused", "sched", "loop")]
    + [(f"{stage}.cuda", "cuda-sim") for stage in ("fused", "sched", "loop")],
)
def test_each_stage(stage, target):
    program, w = compiled(f"program.{stage}.mlir", target), ramp(8, 8)
    for n in (3, 5000):
        x, picks = ramp(n, 8), np.arange(n)[:, None] % 16 - 8
        first = np.array([[0, 1, 2, 3, 0, 1e-5, 0.1, 7]], np.float32)
        halved = np.float32(n * 8 + n // 2 - n % 3)
        while halved > 0.5:
            halved /= 2
        expected = {
            "soft": softmax(x @ w),
            "best": x.argmax(1),
            "spread": x.var(ddof=1),
            "picked": np.take_along_axis(x, picks, 1),
            "decayed": np.hypot.reduce([first[0], *x[:-6:-1, ::-1]], keepdims=True),
            "halved": halved,
        }
        assert_gives(program, (x, w, picks), expected)
    with pytest.raises(ValueError, match="n is out of range"):
        program(x[:1], w, picks[:1])
    with pytest.raises(IndexError):
        program(x, w, picks + 1)


def test_elementwise_ops():
    x, y = np.array([-0.75, -0.125, 0.375, 0.875], np.float32), np.array([1.25, 2, 3.5, 9], np.float32)
    i, j = np.array([12, -7, 3, 0]), np.array([8, 2, 3, 5])
    erf, sigmoid = np.vectorize(math.erf, [np.float32]), 1 / (1 + np.exp(-x))
    alike = {
        "abs sign acos asin asinh atan atanh cbrt ceil cos cosh exp exp2 expm1 floor log1p rint": [x],
        "sin sinh spacing tan tanh trunc signbit": [x],
        "acosh log log2 log10 sqrt": [y],
        "add fmax fmin fmod mod pow atan2 copysign hypot logaddexp logaddexp2 nextafter": [y, x],
        "gcd lcm equal not_equal less less_equal greater greater_equal": [i, j],
    }
    expected = {name: getattr(np, name)(*args) for names, args in alike.items() for name in names.split()}
    expected |= {"neg": -x, "sub": y - x, "mul": y * x, "div": y / x, "floor_div": y // x, "max": y, "min": x}
    expected |= {"and": i & j, "or": i | j, "xor": i ^ j, "not": ~i, "popcount": np.bitwise_count(i)}
    expected |= {"shift_left": i << j, "shift_right": i >> j, "select": np.where(i < j, x, y)}
    expected |= {"mantissa": np.frexp(x)[0], "exponent": np.frexp(x)[1], "ldexp": np.ldexp(x, j)}
    expected |= {"erf": erf(x), "erfc": 1 - erf(x), "cast": x.astype(np.float16), "relu": np.maximum(x, 0)}
    expected |= {"sigmoid": sigmoid, "silu": x * sigmoid, "gelu": x * (1 + erf(x / 2**0.5)) / 2}
    expected["gelu_tanh"] = x * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
    assert_gives(compiled("elements.hlir.mlir"), (x, y, i, j), expected)


def test_ops_on_whole_arrays():
    x, w = ramp(4, 6), ramp(6) + 1

    def normalised(mean, variance):
        return (x - mean) / np.sqrt(variance + 1e-3) * w

    updated, scattered = x.copy(), x.copy()
    updated[1::2, 1::2] = x[:2, :3]
    np.add.at(scattered, [3, 0, -1, 1], x)
    patches, weights = x.reshape(2, 2, 3, 2)[:, :, ::2], np.arange(1, 9, dtype=np.float32).reshape(2, 2, 2)
    expected = {f"reduce_{name}": getattr(x, name)(1) for name in ("sum", "prod", "min", "max")} | {
        "reduce_all": (x > 0).all(1),
        "reduce_any": (x > 0).any(1),
        "mean": x.mean(1),
        "check": x.mean(1),
        "argmin": x.argmin(1),
        "log_softmax": np.log(softmax(x.T).T),
        "layer_norm": normalised(x.mean(1, keepdims=True), x.var(1, keepdims=True)) + w * w,
        "rms_norm": normalised(0, (x * x).mean(1, keepdims=True)),
        "batch_norm": normalised(w, w * w) + w * w,
        "batch_norm_training": normalised(x.mean(0), x.var(0)) + w * w,
        "transpose": x.T,
        "concat": np.concatenate([x, x * 0]),
        "pad": np.pad(x, [(1, 0), (2, 1)]),
        "windows": sliding_window_view(x, 3, 1)[:, ::3, ::2],
        "update_slice": updated,
        "conv": (patches * weights).sum((1, 2)).reshape(1, 2, 1, 2),
        "scan": np.cumsum(x[:, ::-1], 1)[:, ::-1] - x,
        "sort": np.sort(x, 0),
        "argsort": np.argsort(-x, 1)[:, :2],
        "iota": np.arange(4),
        "scatter": scattered,
    }
    assert_gives(compiled("layers.hlir.mlir"), (x, w), expected)


def test_weights():
    x = ramp(5, 64)
    assert_gives(compiled("weights.hlir.mlir"), [x], {"y": np.maximum(x @ ramp(64, 66) + ramp(66), 0)})


def test_a_script():
    a, b = ramp(7, 12), ramp(12, 10)
    assert_gives(compiled("script.sched.mlir"), (a, b), {"G": np.abs(a * 2 @ (b + 1) - 1), "H": b * 3})


def test_foreign_ops_in_the_generic_form():
    x = ramp(7, 6).astype(np.float64)
    expected = np.tanh(np.percentile(np.exp(x), [25, 75], axis=0)) * 2
    assert_gives(compiled("foreign.generic.mlir"), [x], {"output0": expected})


def test_a_written_argument():
    position = np.ones(4)
    assert compiled("written.hlir.mlir")(position=position, velocity=np.arange(4.0)) is position
    assert position.tolist() == [1, 2, 3, 4]


def test_a_tuning_record():
    """Its key names an x86-64, but its kernel and script suit any CPU."""
    (path,) = (ROOT / "tests/tuning/records/tuning").iterdir()
    record = parse_record(path.read_text(), str(path))
    a, b, c = (f"!hlir.tensor<f32{shape}>" for shape in ([40, 300], [300, 50], [40, 50]))
    main = (
        f"func.func @main(%a: {a}, %b: {b}) -> {c} {{ %c = sched.call [@C](%a, %b) : {c} return %c : {c} }}"
    )
    program = cinn.compile(parse_module("\n".join([str(record.kernel), *map(str, record.scripts), main])))
    assert "sched.cache_read" in program.ir("sched")
    assert_gives(program, (a := ramp(40, 300), b := ramp(300, 50)), {"output0": a @ b})


def test_a_later_version_is_refused_before_its_syntax():
    text = "// cinn.version = 9\nbuiltin.module attributes {cinn.version = 2} { later syntax"
    with pytest.raises(
        cinn.CinnError, match=r"new\.mlir:2:28: error: this IR has version 2, and this release"
    ):
        parse_module(text, "new.mlir")


@pytest.mark.parametrize(("version", "message"), [(2, "this IR has version 2"), (0, "an integer from 1")])
def test_the_version_of_a_module(version, message):
    module = read_module(FOLDER / "written.hlir.mlir")
    module.attributes["cinn.version"] = IntegerAttr(version, 64)
    with pytest.raises(cinn.CinnError, match=message):
        cinn.compile(module)
