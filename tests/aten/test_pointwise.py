"""Arithmetic, comparisons, casts and factories, against eager PyTorch."""

import math

import pytest
import torch
from torches import check, compiled

EXACT = {"rtol": 0, "atol": 0}
REFERENCE = {"target": "reference"}
SPECIAL = torch.tensor([0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.5, -3.0, 7.25, math.inf, -math.inf, math.nan])


def test_functions_of_special_values():
    names = "abs neg sqrt rsqrt reciprocal exp expm1 log log1p erf sin tanh acos floor round sign isnan isinf"

    def f(x):
        powers = [x**exponent for exponent in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 1.5)]
        return [getattr(torch, name)(x) for name in names.split()], powers, 2**x, x.round(decimals=1)

    check(f, SPECIAL)


def test_pairs_of_special_values():
    def f(x, y):
        quotients = [torch.div(x, y, rounding_mode=mode) for mode in (None, "floor", "trunc")]
        extremes = x.maximum(y), x.fmin(y), x.clamp(min=y), x.clamp(-1, math.nan), x.clamp(2, 1)
        zeros = [each.signbit() & (each == 0) for each in (x % y, x.fmod(y), x - y, x * y, x.sign())]
        return quotients, extremes, zeros, x % y, x**y, x.atan2(y), x <= y, x != y, x.logical_xor(y)

    check(f, SPECIAL[:, None], SPECIAL)


def test_numbers_and_tensors_of_rank_0_are_weak():
    def f(u, i, h, wide):
        narrow = u + 300, u == 257, u > -1, u < wide.long() + 256, u * wide.long()
        return narrow, u < i, i == 16777216.0, i == wide, i / 2, i.sqrt(), h == 0.1, h == wide, h * i, u + i

    u, i = torch.tensor([1, 255], dtype=torch.uint8), torch.tensor([16777217, 4], dtype=torch.int32)
    check(f, u, i, torch.tensor([0.1, 2]).half(), torch.tensor(0.1, dtype=torch.float64), options=REFERENCE)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats_round_as_in_eager(dtype):
    def f(x, s):
        return x + 0.1237, 0.1237 - x, x * 0.1237, x / 0.1237, x // 0.1237, x * s, s * x, x * x + x, x % 0.3

    check(f, torch.linspace(-9, 9, 256).to(dtype), torch.tensor(0.1237), **EXACT)


def test_integers_and_bools():
    def f(x, y, p, q):
        quotients = x // -3, x % -3, x.fmod(3), torch.div(x, 3, rounding_mode="trunc")
        bits = x << y, x >> y, x & y, x ^ 5, ~x
        return (
            quotients,
            bits,
            x**y,
            x**3,
            x.floor(),
            p + q,
            p * q,
            p.add(q, alpha=False),
            ~p,
            p.sign(),
            p + 1,
        )

    x, y = (
        torch.arange(-8, 9, dtype=torch.int8)[:, None],
        torch.tensor([-3, -2, 0, 1, 7, 9], dtype=torch.int8),
    )
    check(f, x, y, torch.tensor([[True], [False]]), torch.tensor([True, False]))


def test_casts_take_the_same_steps():
    def f(x):
        return [x.to(dtype) for dtype in (torch.uint8, torch.int8, torch.int64, torch.bool, torch.half)]

    # The last is just above a tie of f16, and an f32 rounds it to that tie.
    check(f, torch.tensor([-1.5, 0.25, 300.0, 1 + 2**-11 + 2**-40], dtype=torch.float64), **EXACT)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x // (x - 1),
        lambda x: x % 0,
        lambda x: x.half().masked_fill(x > 0, -1e9),
        lambda x: x.byte().clamp(max=300),
        lambda x: torch.nn.functional.hardtanh(x.char(), -1, 300),
        lambda x: x - (x > 0),
        lambda x: x[None].float() @ x[:, None].double(),
        lambda x: x.index_put((x,), x.int()),
        lambda x: x.index_add(0, x, x.int()),
        lambda x: torch.nn.functional.binary_cross_entropy(x * 1.0, x / 2),
    ],
)
def test_what_eager_refuses_is_refused(f):
    for each in (f, compiled(f, **REFERENCE)[0]):
        with pytest.raises(
            RuntimeError, match=r"ZeroDivisionError|overflow|bool tensor|dtype|scalar type|between 0 and 1"
        ):
            each(torch.arange(3))


def test_extents_as_numbers():
    def f(x):
        n = x.shape[0]
        steps = torch.arange(n)
        made = torch.full((n, 2), n), torch.arange(n, 0, -2), torch.arange(0.5, n, 0.25), x.new_ones(n + 1)
        return made, x / n, x * n**-0.5, x < n, steps < n / 2, steps * 3 % n, steps**n, x.clamp(max=n)

    check(f, torch.randn(5) * 5, dynamic=True)


def test_gradients():
    def f(x, y):
        chosen = torch.where(x > 0, x, y).masked_fill(y < 0, 2.0)
        return chosen * x.sub(y, alpha=2) / (y * y + 1), x.abs() ** y, x.clamp(-0.5, 0.5).double().exp()

    torch.manual_seed(0)
    check(f, torch.randn(3, 4, requires_grad=True), torch.randn(4, requires_grad=True))
