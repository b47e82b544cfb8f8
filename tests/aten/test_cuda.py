"""CUDA tensors choose the CUDA target, and PyTorch's current stream. These need a card."""

import copy
import gc

import pytest
import torch
from torches import assert_same, check, compiled, foreign_of

import cinn_xdsl as cinn

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU here")


def randn(*shape, **settings):
    return torch.randn(*shape, device="cuda", **settings)


@pytest.fixture(autouse=True)
def without_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_results_stay_on_the_card_with_their_strides(dtype, dynamic):
    def function(x, y, z):
        total = x * 2 + y
        return total, total.t()[1:], total.softmax(0), z.exp(), z > 0, x.clone(), x[:0] + 1

    arguments = randn(33, 20, dtype=dtype).t(), randn(20, 70, dtype=dtype)[:, 3:36], randn(9)[1:]
    backend = check(function, *arguments, dynamic=dynamic)
    assert "__global__" in backend.graphs[0].program.source()


def test_foreign_ops_random_ops_and_host_tensors():
    def function(x, scale):
        y = torch.nn.functional.dropout(x.exp().lgamma() * scale, 0.3)
        made = torch.arange(6, device="cuda").float().lgamma(), torch.ones(3, device="cuda").digamma()
        return (
            y + torch.rand_like(y),
            (y * 2).cpu() + 1,
            x[x > 0] * 2,
            torch.arange(4, device="cuda") * 2,
            made,
        )

    backend = check(function, randn(5, 6), torch.tensor(2.0), foreign=None)
    assert "aten.exp.default" not in foreign_of(backend)


def test_kernels_read_scalars_on_the_host():
    backend = check(
        lambda x, s: (x * (s + 1) + s, s * 2, s.cuda()), randn(5), torch.tensor(2.0), foreign=None
    )
    assert foreign_of(backend) == ["aten.add.Tensor", "aten.mul.Tensor"]


def test_a_scalar_goes_to_the_host_and_back():
    check(lambda x: (x.sum().cpu().cuda(), x.max().cpu().cuda().lgamma()), randn(5).abs(), foreign=None)


def test_attention_keeps_its_seed_on_the_host():
    attend = torch.nn.functional.scaled_dot_product_attention
    check(lambda x: attend(x * 2, x, x, dropout_p=0.2), randn(2, 2, 16, 8, requires_grad=True), foreign=None)


def test_results_come_from_pytorchs_allocator():
    ours, _ = compiled(lambda x: x * 2)
    ours(x := randn(1 << 10))
    gc.collect()
    before = torch.cuda.memory_allocated()
    found = ours(x)
    assert torch.cuda.memory_allocated() == before + found.nbytes
    assert_same(found.resize_(1 << 11)[: 1 << 10], x * 2)


def test_a_denied_op_of_hlir_runs_on_the_host():
    check(lambda x: (x * 2).exp(), randn(5, 6), options={"deny": ["hlir.exp"]}, foreign=["hlir.exp"])


def test_it_runs_on_the_current_stream():
    ours, _ = compiled(lambda x: (x * 2).lgamma() + 1)
    x = torch.ones(1 << 20, device="cuda")
    ours(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(400_000_000)
        x.fill_(3)
        found = ours(x)
        assert not side.query()
        x.fill_(9)
        assert_same(found, torch.full_like(x, 6).lgamma() + 1)


def test_an_index_out_of_range_raises():
    ours, _ = compiled(torch.nn.functional.embedding)
    with pytest.raises(IndexError):
        ours(torch.tensor([9], device="cuda"), randn(4, 3))


def test_another_target_is_refused():
    with pytest.raises(Exception, match="the target cpu cannot read them") as caught:
        compiled(lambda x: x * 2, target="cpu")[0](randn(3))
    assert isinstance(caught.value.inner_exception, cinn.CinnError)


MODELS = {
    "mlp": lambda nn: (nn.Sequential(nn.Linear(20, 50), nn.GELU(), nn.Linear(50, 7)), (32, 20)),
    "convolutions": lambda nn: (
        nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        (4, 3, 14, 14),
    ),
    "block": lambda nn: (nn.TransformerEncoderLayer(32, 4, 64, 0.1, batch_first=True), (4, 16, 32)),
}


@pytest.mark.parametrize("name", MODELS)
def test_twenty_steps_follow_eager(name):
    torch.manual_seed(0)
    model, shape = MODELS[name](torch.nn)
    models, x = (model.cuda(), copy.deepcopy(model)), randn(*shape)
    histories = []
    for model, call in zip(models, (compiled(models[0])[0], models[1])):
        torch.manual_seed(1)
        optimiser, losses = torch.optim.SGD(model.parameters(), lr=0.02), []
        for _ in range(20):
            optimiser.zero_grad()
            losses.append(loss := (call(x) - 1).square().mean())
            loss.backward()
            optimiser.step()
        histories.append((torch.stack(losses), model.state_dict()))
    torch.testing.assert_close(*histories, rtol=1e-3, atol=1e-4)
