"""Reductions, scans and sorts, against eager PyTorch."""

import math

import pytest
import torch
from torches import check

REFERENCE = {"target": "reference"}
ROWS = torch.tensor([[1, math.inf, math.nan, 3, -math.inf, 2], [2, 5, 5, -0.0, 0.0, 2]])


@pytest.mark.parametrize("options", [{}, {"dynamic": True, "options": REFERENCE}], ids=["static", "symbolic"])
def test_values_and_gradients(options):
    def f(x):
        sums = x.sum(), x.sum((0, -1), keepdim=True), x.mean(1), x.cumsum(1)
        moments = x.var(-1), torch.var_mean(x, (0, 1), correction=0), x.std(1, correction=0.5)
        norms = [torch.linalg.vector_norm(x, order, 2) for order in (1, 2, 3, math.inf)]
        return sums, moments, norms, x.amax((0, 2)), x.min(1), x.topk(2).values

    torch.manual_seed(0)
    check(f, torch.randn(3, 5, 4, requires_grad=True), **options)


def test_result_dtypes():
    def f(u, p, h):
        integers = u.sum(), u.sum(dtype=torch.uint8), u.prod(0), u.cumprod(0), u.any(), u.mean(dtype=h.dtype)
        return integers, p.sum(), p.sum(dtype=torch.bool), p.max(0), p.cumsum(0), p.all(), h.sum(), h.mean()

    u = torch.tensor([200, 100, 3], dtype=torch.uint8)
    check(f, u, torch.tensor([False, True, True]), torch.full((5000,), 0.1).half(), options=REFERENCE)


def test_tensors_with_no_axes_or_no_elements():
    def f(s, e):
        single = s.sum(0), s.mean(-1), s.max(0), s.argmin(), s.cumsum(0), s.sort(), s.topk(1), s.any(0)
        return single, e.sum(1), e.prod(1), e.mean(1), e.all(1), e.amax(0), e.sort(), e.any(()), e.sum(())

    check(f, torch.tensor(2.0), torch.zeros(2, 0))


def test_nan_is_the_largest_and_ties_go_to_the_first():
    def f(x):
        extremes = x.max(1), x.min(1), x.argmax(), x.argmin(1, keepdim=True)
        return extremes, x.sort(stable=True), x.sort(stable=True, descending=True)

    check(f, ROWS)


def test_top_k_puts_nan_before_infinity():
    def f(x):
        return [x.to(dtype).topk(3) for dtype in (torch.bfloat16, torch.float32, torch.float64)], x.topk(
            5, largest=False
        )

    check(f, ROWS[0], options=REFERENCE)


def test_a_long_running_sum_does_not_drift():
    check(lambda x: x.cumsum(0), torch.full((100_000,), 0.1), rtol=2e-7, atol=0)
