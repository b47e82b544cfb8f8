"""Gathers and scatters, against eager PyTorch."""

import pytest
import torch
from torches import check, compiled

REFERENCE = {"target": "reference"}


def gathers(x, i):
    subscripts = x[i - 2], x[:, i[:, None], i - 3], x[i, :, -i], x[..., i.int()]
    return subscripts, x.index_select(1, i), x.gather(2, i.expand(2, 2, -1))


def scatters(x, i):
    index, source = i.expand(2, 2, -1), x.flip(0) * 2
    part = source[:2, :2, : len(i)]
    along = (
        x.scatter(2, index[..., :2], part[..., :2]),
        x.scatter(1, index, 3.0),
        x.scatter_add(-1, index, part),
    )
    rows = x.index_add(1, i, source[:, : len(i)], alpha=2), x.index_fill(0, i - 2, 1.0)
    return along, rows, x.index_put((i, -i), source[0, 0], accumulate=True)


@pytest.mark.parametrize("options", [{}, {"dynamic": True, "options": REFERENCE}], ids=["static", "symbolic"])
@pytest.mark.parametrize("f", [gathers, scatters])
def test_values_and_gradients(f, options):
    check(f, torch.randn(4, 6, 5, requires_grad=True), torch.tensor([2, 0, 2]), **options)


def test_scatters_that_reduce():
    def f(x, i, source):
        return [
            x.scatter_reduce(0, i, source, how, include_self=own)
            for how in ("sum", "prod", "mean", "amin", "amax")
            for own in (True, False)
        ]

    check(f, torch.tensor([5, -7, 2]), torch.tensor([1, 0, 1]), torch.tensor([3, 9, -4]), options=REFERENCE)


def test_masks_that_need_no_count():
    def f(x, source):
        y = x.clone()
        y[x > 0] = 2
        y[:, x[0, :, 0] < 0] = source[:5]
        return y, x.index_put((x < 0,), source[0], accumulate=True), x.masked_scatter(x[0] > 0, source)

    check(f, torch.randn(3, 4, 5), torch.randn(60))


def test_a_mask_with_a_value_for_each_element_is_foreign():
    def f(x, values):
        return x.index_put((x > 1,), values)

    check(f, torch.arange(4.0), torch.randn(2), foreign=["aten.index_put.default"], options=REFERENCE)


@pytest.mark.parametrize(
    ("f", "index"),
    [
        (lambda x, i: x.index_select(0, i), -1),
        (lambda x, i: x.gather(0, i[None]), -1),
        (lambda x, i: x.scatter(0, i[None], 1.0), -1),
        # The flat position is in range.
        (lambda x, i: x[i * 0, i], 4),
        (lambda x, i: x.index_put((i * 0 + 1, i), x[0, 0]), -5),
    ],
)
def test_an_index_out_of_range_raises(f, index):
    x, i = torch.randn(3, 4), torch.tensor([index])
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        f(x, i)
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(f)[0](x, i)
