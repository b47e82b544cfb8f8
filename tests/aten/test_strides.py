"""Tensors are read where they lie, and results have PyTorch's strides and share what PyTorch's would."""

import random

import pytest
import torch
from torches import assert_same, check, compiled

from cinn_xdsl.api import torch_graphs

LAYOUTS = {
    "transposed": lambda: torch.randn(3, 4, 5, 6).permute(2, 0, 3, 1),
    "channels last": lambda: torch.randn(3, 4, 5, 6).contiguous(memory_format=torch.channels_last),
    "offset": lambda: torch.randn(5, 4, 5, 6)[2:],
    # As the weights of a safetensors file may be.
    "unaligned": lambda: torch.frombuffer(
        bytearray(b"\0" + torch.randn(360).numpy().tobytes()), dtype=torch.float32, offset=1
    ).view(3, 4, 5, 6),
    "sliced": lambda: torch.randn(3, 9, 7, 20)[:, 1::2, 2:, 1:19:3],
    "sliced and transposed": lambda: torch.randn(7, 4, 5, 6)[::3, :, 1:].transpose(0, 3),
    "expanded": lambda: torch.randn(3, 1, 5, 1).expand(3, 4, 5, 6),
    "units": lambda: torch.randn(1, 4, 1, 6).contiguous(memory_format=torch.channels_last),
    "overlapping": lambda: torch.randn(3, 4, 20).unfold(2, 6, 2),
    "empty": lambda: torch.randn(3, 0, 5, 6).transpose(0, 2),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_results_match_for_every_layout(layout, dynamic):
    def function(x):
        return x * 2, x.sum(2), x.contiguous() + 1, x.lgamma().neg(), x[1:, :, ::2].lgamma()

    x = LAYOUTS[layout]().abs_() if layout not in ("expanded", "overlapping") else LAYOUTS[layout]()
    check(function, x, dynamic=dynamic, foreign=["aten.lgamma.default"])


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name not in ("overlapping", "empty")])
def test_kernels_read_the_tensors_own_memory(layout, monkeypatch):
    addresses, execute = [], torch_graphs.TorchGraph._execute

    def watched(self, inputs, symbols):
        outputs, symbols = execute(self, inputs, symbols)
        addresses.extend(array.ctypes.data for array in (*inputs, *outputs))
        return outputs, symbols

    monkeypatch.setattr(torch_graphs.TorchGraph, "_execute", watched)
    ours, backend = compiled(lambda x: x * 2)
    result = ours(x := LAYOUTS[layout]())
    assert addresses == [x.data_ptr(), result.data_ptr()]
    assert len(backend.graphs[0].program.kernels) == 1


def test_random_strided_views():
    rng, memory = random.Random(0), torch.randn(4000)
    views = []
    for _ in range(24):
        sizes = [rng.randint(1, 5) for _ in range(rng.randint(1, 4))]
        strides = [rng.choice([0, 1, 2, 3, 7, 11, 40, 200]) for _ in sizes]
        views.append((sizes, strides, rng.randint(0, 9)))
    check(lambda xs: [x + 1 for x in xs], [memory.as_strided(*view) for view in views])
    check(lambda x: [(x * 2).as_strided(*view) + 1 for view in views], memory.view(40, 100).t())


def test_views_among_the_results_share_memory_as_in_eager():
    def function(x):
        y = x.exp()
        return y, y.t(), y[1:, ::2], y[0].expand(2, 6), x.t()[1], x.clone(), y.clone(), y.view(torch.int32)

    def sharing(x, results):
        starts = [tensor.untyped_storage().data_ptr() for tensor in (x, *results)]
        return [starts.index(start) for start in starts], [result.storage_offset() for result in results]

    x = torch.randn(5, 6)[1:]
    found, expected = compiled(function)[0](x), function(x)
    assert_same(found[:-1], expected[:-1])
    assert sharing(x, found) == sharing(x, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_result_can_be_written_to_under_autograd(dtype):
    x = torch.randn(4, 6, dtype=dtype).t().requires_grad_()
    compiled(lambda x: x * 2)[0](x).mul_(3).sum().backward()
    assert torch.equal(x.grad, torch.full_like(x, 6))


def test_an_argument_can_still_be_resized():
    compiled(lambda x: x * 2)[0](x := torch.ones(4))
    assert x.resize_(4000).shape == (4000,)


def test_a_gradient_may_arrive_with_any_strides():
    ours, _ = compiled(lambda x: x.sin())
    x = torch.randn(4, 6, requires_grad=True)
    for seed in (torch.randn(6, 4).t(), torch.randn(()).expand(4, 6), torch.randn(4, 12)[:, ::2]):
        torch.testing.assert_close(torch.autograd.grad(ours(x), x, seed)[0], x.cos() * seed)
