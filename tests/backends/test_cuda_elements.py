"""Every operation, cast and reducer in CUDA C, bit for bit against the LLVM back end.

The other tests in this folder hold that back end to NumPy's answers, on the same operands.
"""

import re
from functools import cache

import gpus
import numpy as np
import pytest
from backends.cuda_harness import Module
from backends.element_cases import (
    EVERY_16_BITS,
    arity,
    cast_operands,
    constants,
    ldexp_operands,
    operand_pairs,
    rounding_operands,
)
from backends.element_harness import HOST, Kernel, assert_identical, special_values
from backends.math_accuracy import samples

from cinn_xdsl.backends.cuda.elements import is_reserved
from cinn_xdsl.backends.elements.reducers import PLAIN_REDUCERS
from cinn_xdsl.backends.elements.table import EXPANSIONS
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.runtime.cuda.nvrtc import compile_source

HALVES = [DType.f16, DType.bf16]
WIDE_FLOATS = [DType.f32, DType.f64]
# A module for each: few enough to compile quickly, and enough for the workers to share.
GROUPS = {
    "signed": [DType.bool, DType.i8, DType.i16, DType.i32, DType.i64],
    "unsigned": [DType.u8, DType.u16, DType.u32, DType.u64],
    "halves": HALVES,
    "floats": WIDE_FLOATS,
}
RESULT_DTYPES = {
    **dict.fromkeys(("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"), DType.bool),
    **{"signbit": DType.bool, "frexp_exponent": DType.i32, "bitwise_count": DType.u8},
}


def operations(dtype):
    """The name of each output, and a kernel of three operands, an exponent and a byte."""
    names = [name for name, forms in EXPANSIONS.items() if any(dtype.kind in form.kinds for form in forms)]

    def body(elements, builder, values):
        x, y, z, exponent, byte = values
        flag = elements.from_memory(builder, byte, DType.bool)
        unusual = {"where": [flag, x, y], "ldexp": [x, exponent], "multiply_add": [x, y, z]}
        return [elements.apply(builder, n, dtype, unusual.get(n) or values[: arity(n)]) for n in names]

    return names, (body, [dtype] * 3 + [DType.i64, DType.u8], [RESULT_DTYPES.get(n, dtype) for n in names])


def operation_operands(dtype):
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        families = [operand_pairs(dtype)]
        if dtype.kind == "f":
            families += [samples("power", dtype, 100), samples("sin", dtype, 100) * 2]
        x, y = (np.concatenate(column) for column in zip(*families))
        if dtype is DType.f16:
            # A GPU's conversion from f16 need not keep the sign of a NaN, which signbit and copysign show.
            x, y = (np.where(each != each, abs(each), each) for each in (x, y))
        z = np.where(rng.random(len(x)) < 0.5, -(x * y), y) if dtype.kind == "f" else y
    exponents = rng.choice(ldexp_operands(DType.f32)[1], len(x))
    return x, y, z, exponents, rng.choice(np.uint8([0, 0, 1, 2, 128]), len(x))


def casts(source, results=tuple(DType)):
    def body(elements, builder, values):
        return [elements.cast(builder, values[0], source, result) for result in results]

    return [f"to {result}" for result in results], (body, [source], list(results))


def reducers(dtype):
    """The name of each output, and a kernel of three pairs of `dtype` and a pair of indices."""
    states = {kind: [dtype] for kind in PLAIN_REDUCERS}
    states |= {kind: [dtype, DType.i32] for kind in ("argmin", "argmax", "argmin_next", "argmax_next")}
    states |= {"variance": [dtype] * 3} if dtype.kind == "f" else {}

    def body(elements, builder, values):
        results = []
        for kind, dtypes in states.items():
            pairs = [*values[:2], *values[6:]] if kind.startswith("arg") else values[: 2 * len(dtypes)]
            results += elements.combine(builder, kind, dtypes, pairs[::2], pairs[1::2])
        return results

    names, outputs = zip(*((kind, each) for kind, dtypes in states.items() for each in dtypes))
    return names, (body, [dtype] * 6 + [DType.i32] * 2, outputs)


def reducer_operands(dtype):
    rng, special = np.random.default_rng(0), special_values(dtype)
    x, y = np.repeat(special, 2 * len(special)), np.tile(special, 2 * len(special))
    return x, y, *rng.choice(special, (4, len(x))), *rng.integers(0, 3, (2, len(x)), np.int32)


def literals(dtype):
    numbers, _ = constants(dtype)

    def body(elements, builder, values):
        return [elements.constant(number, dtype, 1) for number in numbers]

    return numbers, (body, [dtype], [dtype] * len(numbers))


def cases(dtype):
    """By the kernel's name: the names of its outputs, the kernel, and what makes its operands."""
    found = {
        f"operations_on_{dtype}_": (*operations(dtype), lambda: operation_operands(dtype)),
        f"casts_of_{dtype}_": (*casts(dtype), lambda: [cast_operands(dtype)]),
        f"reducers_of_{dtype}_": (*reducers(dtype), lambda: reducer_operands(dtype)),
        f"constants_of_{dtype}_": (*literals(dtype), lambda: [special_values(dtype)[:1]]),
    }
    if dtype in HALVES:
        found[f"every_{dtype}_"] = (*casts(dtype, WIDE_FLOATS), lambda: [EVERY_16_BITS.view(dtype.numpy)])
        for wide in WIDE_FLOATS:
            ties = (*casts(wide, [dtype]), lambda wide=wide: [rounding_operands(wide, dtype)])
            found[f"ties_from_{wide}_to_{dtype}_"] = ties
    return found


@cache
def group(name):
    found = {kernel: case for dtype in GROUPS[name] for kernel, case in cases(dtype).items()}
    return found, Module({name: kernel for name, (_, kernel, _) in found.items()})


def compiled(name, dtype, fast_math=False, uses=1):
    def body(elements, builder, values):
        return [elements.apply(builder, name, dtype, values[n : n + arity(name)]) for n in range(uses)]

    module = Module({"kernel": (body, [dtype] * (uses + arity(name) - 1), [dtype] * uses)})
    return compile_source(module.source, "sm_90", fast_math)


@pytest.mark.parametrize("name", GROUPS)
def test_gives_the_bits_of_the_llvm_back_end(name):
    if GROUPS[name][0].kind == "f" and not HOST.has_fma:
        pytest.skip("without FMA, the LLVM back end's last bits differ")
    found, module = group(name)
    operands = {kernel: make() for kernel, (_, _, make) in found.items()}
    for kernel, results in module.run(gpus.device(), **operands).items():
        outputs, definition, _ = found[kernel]
        for output, actual, want in zip(outputs, results, Kernel(*definition, lanes=1)(*operands[kernel])):
            assert_identical(actual, want, operands[kernel], f"{kernel}: {output}")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", GROUPS)
def test_compiles_with_no_warning_spill_or_stack_frame(name, arch):
    found, module = group(name)
    result = compile_source(module.source, arch)
    assert "warning" not in result.log
    usage = {kernel: (used.spill_bytes, used.stack_bytes) for kernel, used in result.kernels.items()}
    assert usage == dict.fromkeys(found, (0, 0))


@pytest.mark.parametrize("name", GROUPS)
def test_defines_only_reserved_names_and_no_unused_local(name):
    _, module = group(name)
    assert all(map(is_reserved, module.names))
    for body in re.findall(r"^__device__[^\n]*\{$(.*?)^\}", module.source, re.MULTILINE | re.DOTALL):
        locals_ = re.findall(r"\b[tv]\d+\b", body)
        assert all(locals_.count(local) > 1 for local in locals_), body


@pytest.mark.parametrize(
    ("name", "dtype"), [("sin", DType.f32), ("tan", DType.f64), ("fmod", DType.f32)], ids=str
)
def test_a_rare_path_is_compiled_once_and_needs_no_stack(name, dtype):
    result = compiled(name, dtype, uses=8)
    assert len(re.findall(r"^\.(?:visible \.)?func", result.ptx, re.MULTILINE)) == 1
    assert result.kernels["kernel"].stack_bytes == 0


def test_fast_math_does_not_fuse_the_products_whose_errors_are_tracked():
    assert "mul.rn.f64" in compiled("power", DType.f64, fast_math=True).ptx
