"""Every elementwise function and cast in C has the bits that it has through LLVM."""

import numpy as np
import pytest
from backends.c_harness import EVERYTHING, CProgram, some_of
from backends.element_cases import cast_operands, operand_pairs
from execution.compare import assert_identical, runnable

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.loop.values import FUNCTIONS
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.dialects.reading import parse_module

# The build, the machine, and the lanes. Portable C has no FMA, and nor has the machine `sse`.
VARIANTS = {
    "simd": ("simd", "host", 24),
    "portable": ("portable native", "sse", 3),
    "avx2": ("simd", "avx2", 16),
    "sse": ("simd plain", "sse", 5),
    "scalar": ("simd", "host", 1),
}
DTYPES = list(DType) if EVERYTHING else [DType.f32, DType.f16, DType.i8, DType.u64, DType.bool]


def module_of(dtype, lanes, results):
    """A kernel that loads `%a` and `%b`, and stores each of `results`: pairs of an op and a dtype."""
    offset = f"i * {lanes} + lane.id" if lanes > 1 else "i"
    place, source = f"[{offset}] where [{offset} < n]", f"!loop.buffer<{dtype}[n]>"
    types = [f"!loop.buffer<{result}[n]>" for _, result in results]
    outputs = [f"%out{k}" for k in range(len(results))]
    lines = [f"%{name} = loop.load %{name}s{place} : {loop.value_type(dtype, lanes)}" for name in "ab"]
    lines += [
        f"%bool = loop.apply less {dtype} %a, %b : {loop.value_type(DType.bool, lanes)}",
        f"%i64 = loop.cast %b from {dtype} to i64 : {loop.value_type(DType.i64, lanes)}",
    ]
    for k, (op, result) in enumerate(results):
        lines += [f"%r{k} = {op} : {loop.value_type(result, lanes)}", f"loop.store %r{k}, %out{k}{place}"]
    parameters = ", ".join(f"{name}: {type}" for name, type in zip(outputs, types))
    text = [
        'builtin.module attributes {cinn.stage = "loop"} {',
        f"loop.kernel @k(%as: {source}, %bs: {source}, {parameters})",
        f"blocks [i < (n + {lanes - 1}) floordiv {lanes}] {{",
        *lines,
        f"}}\nfunc.func @main(%as: {source}, %bs: {source}) -> ({', '.join(types)}) {{",
        *(f"{name} = loop.alloc output : {type}" for name, type in zip(outputs, types)),
        f"loop.launch @k(%as, %bs, {', '.join(outputs)})",
        f"func.return {', '.join(outputs)} : {', '.join(types)}\n}}\n}}",
    ]
    return parse_module("\n".join(text), "elements")


def operations(dtype):
    for name, function in FUNCTIONS.items():
        if dtype.kind in function.KINDS:
            count = len(function.operand_dtypes(dtype))
            operands = {"where": "%bool, %a, %b", "ldexp": "%a, %i64"}.get(name, "%a, %b"[: 4 * count - 2])
            yield f"loop.apply {name} {dtype} {operands}", function.RESULT or dtype
    for result in DType:
        yield f"loop.cast %a from {dtype} to {result}", result


@pytest.mark.parametrize(("dtype", "variant"), some_of(DTYPES, [(name,) for name in VARIANTS]), ids=str)
def test_it_has_the_bits_of_llvm(dtype, variant):
    build, machine, lanes = VARIANTS[variant]
    results = list(operations(dtype))
    module = module_of(dtype, lanes, results)
    set_target(module, runnable(machine))
    with np.errstate(all="ignore"):
        casts = cast_operands(dtype)
        a, b = (np.concatenate([side, casts]) for side in operand_pairs(dtype))
    found, expected = CProgram(module, build)(a, b), cinn.compile(module)(a, b)
    for (op, _), *pair in zip(results, found, expected, strict=True):
        with np.errstate(invalid="ignore"):
            assert_identical(*pair, op)
