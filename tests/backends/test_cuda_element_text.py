"""How the expressions of CUDA C read."""

import math
import re

import numpy as np
import pytest
from backends.element_cases import arity

from cinn_xdsl.backends.cfamily.syntax import Precedence, precedence_of
from cinn_xdsl.backends.cuda.elements import Elements, is_reserved
from cinn_xdsl.backends.elements.table import EXPANSIONS
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError


def written(tree, dtype=DType.f32, elements=None):
    """The text of nested tuples of an operation's name and its operands."""
    elements = elements or Elements()
    if isinstance(tree, str):
        return tree
    return elements.apply(tree[0], dtype, [written(operand, dtype, elements) for operand in tree[1:]])


@pytest.mark.parametrize(
    ("tree", "dtype", "text"),
    [
        (("add", ("multiply", "a", "b"), "c"), DType.f32, "a * b + c"),
        (("multiply", ("add", "a", "b"), "c"), DType.f32, "(a + b) * c"),
        (("add", ("add", "a", "b"), ("add", "c", "d")), DType.f32, "a + b + (c + d)"),
        (("negative", ("negative", "a")), DType.f32, "-(-a)"),
        (("subtract", "x[i + 1]", "-1e-05f"), DType.f32, "x[i + 1] - -1e-05f"),
        (("divide", "a + b", "f(a + b)"), DType.f64, "(a + b) / f(a + b)"),
        (("where", ("less", "a", "b"), "a", ("where", "p", "b", "c")), DType.f32, "a < b ? a : p ? b : c"),
        (("sqrt", ("where", "p", "a", "b")), DType.f32, "sqrtf(p ? a : b)"),
        (("multiply_add", "a", "b", "c"), DType.f64, "fma(a, b, c)"),
        (("bitwise_and", ("bitwise_or", "p", "q"), ("invert", "r")), DType.bool, "(p || q) && !r"),
        (("equal", ("bitwise_and", "a", "b"), "c"), DType.u32, "(a & b) == c"),
        (("add", "a", "b"), DType.i32, "add_i32(a, b)"),
        (("exp", ("add", "a", "b")), DType.f16, "round_f16(exp_f32(round_f16(a + b)))"),
    ],
)
def test_expressions_have_only_the_parentheses_that_they_need(tree, dtype, text):
    assert written(tree, dtype) == text


@pytest.mark.parametrize(
    ("precedence", "texts"),
    [
        (Precedence.PRIMARY, ["a", "1e-05f", "0.5", "v.x", "a[i][j + 1].y", "f(a - b, g(c))", "(a + b)"]),
        (Precedence.PREFIX, ["-1.0f", "!p", "*p", "(float)i", "(int)(a + b)", "-f(x)"]),
        (Precedence.CONDITIONAL, ["a+b", "e-1", "(a) - (b)", "f(a) * g(b)", "p ? a : b", "-a + b"]),
    ],
)
def test_the_precedence_of_plain_strings(precedence, texts):
    assert {text: precedence_of(text) for text in texts} == dict.fromkeys(texts, precedence)


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_each_operand_appears_once(dtype):
    elements, operands = Elements(), ["FIRST", "SECOND", "THIRD"]
    for name, forms in EXPANSIONS.items():
        if any(dtype.kind in form.kinds for form in forms):
            given = operands if name in ("where", "multiply_add") else operands[: arity(name)]
            assert sorted(re.findall("[A-Z]{5,}", elements.apply(name, dtype, given))) == given, name
    for result in DType:
        assert elements.cast("FIRST", dtype, result).count("FIRST") == 1


@pytest.mark.parametrize(
    ("value", "dtype", "text"),
    [
        (0.5, DType.f32, "0.5f"),
        (1e-5, DType.f32, "1e-05f"),
        (-0.0, DType.f32, "-0.0f"),
        (2**31, DType.f32, "2147483648.0f"),
        # Read as a double and then rounded, the shortest digits of this float give its neighbour.
        (np.uint32(0x15AE43FD).view(np.float32), DType.f32, "7.038530691851209e-26f"),
        (0.1, DType.f16, "0.099975586f"),
        (0.1, DType.f64, "0.1"),
        (-1e300, DType.f32, "-infinity_f32()"),
        (math.nan, DType.f64, "nan_f64()"),
        (2, DType.bool, "true"),
        (255, DType.u8, "(signed char)-1"),
        (2**63, DType.u64, "-9223372036854775807LL - 1"),
    ],
)
def test_constants(value, dtype, text):
    assert Elements().constant(value, dtype) == text


def test_a_store_does_not_round_again():
    elements = Elements()
    total = written(("add", "a", "b"), DType.f16, elements)
    assert elements.to_memory(total, DType.f16) == "__float2half_rn(a + b)"
    assert elements.to_memory(total, DType.bf16) == f"__float2bfloat16_rn({total})"
    assert elements.to_memory(f"{total} * {total}", DType.f16) == f"__float2half_rn({total} * {total})"


def test_defines_only_what_is_used_and_each_once():
    elements = Elements()
    written(("add", "a", ("sqrt", "b")), DType.f32, elements)
    assert elements.definitions() == ""
    for dtype in (DType.f32, DType.f16):
        written(("exp", ("exp", "a")), dtype, elements)
    assert elements.names == {"exp_f32", "round_f16"}
    assert re.findall(r"#include <(.*)>|(\w+)\(float x\)", elements.definitions()) == [
        ("cuda_fp16.h", ""),
        ("", "exp_f32"),
        ("", "round_f16"),
    ]


def test_reserved_names():
    assert all(map(is_reserved, ["exp_f32", "anything_bool", "sqrtf", "floor", "__popc"]))
    assert not any(map(is_reserved, ["exp", "x", "f32", "exp_f32_", "floors"]))


def test_an_operation_refuses_a_dtype_that_it_lacks():
    with pytest.raises(CinnTypeError, match="no elementwise operation exp for i32"):
        Elements().apply("exp", DType.i32, ["a"])
