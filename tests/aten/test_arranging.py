"""Views, joins and padding, against eager PyTorch."""

import pytest
import torch
from torches import check, compiled

pad = torch.nn.functional.pad
REFERENCE = {"target": "reference"}


def computed(views):
    """A view of an argument is returned as a view, and no kernel would read it."""
    return [view * 2 for view in views]


def views(x):
    slices = x[1:], x[:, -3:], x[:, 1::2], x[..., :100], x[:, 50:], x[-1], x[:, 2], x.flip(0, -1)
    parts = *x.split(2, -1), *x.split([1, x.shape[1] - 1], 1)
    shapes = x.permute(2, 0, 1).reshape(-1, x.shape[1]), x[:, None].expand(-1, 2, -1, -1), x[:1].squeeze()
    return computed([*slices, *parts, *shapes, x.diagonal(0, 2, 0), x.diagonal(-1), x.unfold(1, 3, 2)])


def copies(x):
    joined = torch.cat([x, x.new_empty(0), x[:, :2].double()], -2), torch.stack([x, -x], 1)
    padded = pad(x, (1, 2, -1, 3), value=7), pad(x, (-1, -2))
    return joined, padded, x.repeat(2, 1, 2, 1), x.roll((1, -7), (0, 2)), x.roll(3), x.tril(-1), x.triu(1)


def writes(x):
    y = x.clone()
    y[1] = x[0] * 3
    y[:, 1::3] *= 2
    y[..., -2:] = 5
    y[:, 50:] = 1
    y[:, 1:].transpose(0, 2)[1, :, :2] = x[0, 1:, :2]
    y.diagonal(1, 2, 1).zero_()
    return y


@pytest.mark.parametrize("f", [views, copies, writes])
def test_values_and_gradients(f):
    check(f, torch.randn(3, 6, 4, requires_grad=True))


@pytest.mark.parametrize("f", [views, copies, writes])
def test_symbolic_shapes(f):
    check(f, torch.randn(3, 6, 4, requires_grad=True), dynamic=True, options=REFERENCE)


def test_tensors_with_no_axes_or_no_elements():
    def f(s, e):
        single = s.t(), s.transpose(0, -1), s.squeeze(0), s.flip(0), s.unfold(0, 1, 1), s.roll(1), s.repeat(2)
        empty = e.t(), e[1:], e.diagonal(), e.roll(1, 1), torch.cat([e, e]), pad(e, (1, 1)), *e.unbind()
        return computed([*single, *empty])

    check(f, torch.tensor(2.0), torch.zeros(2, 0))


def test_a_symbolic_extent_that_is_1_broadcasts():
    def f(x, y):
        one = x[: len(x) % 3]
        return one + y, one.expand(5) * 2, one.squeeze(0) * 2

    ours, _ = compiled(f, dynamic=True, **REFERENCE)
    for n in (7, 10):
        x, y = torch.randn(n), torch.randn(5)
        torch.testing.assert_close(ours(x, y), f(x, y))


def test_the_gradient_of_a_slice_is_a_pad():
    backend = check(lambda x: x[1:, 2] * 2, torch.randn(4, 5, requires_grad=True), options=REFERENCE)
    backward = backend.graphs[-1].program.ir("hlir")
    assert "hlir.pad" in backward
    assert "hlir.select" not in backward
