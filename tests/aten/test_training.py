"""Whole networks follow eager: outputs, gradients, running statistics, and the loss over twenty steps."""

import copy

import pytest
import torch
from torch import nn
from torches import assert_same, compiled, foreign_of

STEPS = 20


class Residual(nn.Sequential):
    def forward(self, x):
        return super().forward(x).add_(x).relu_()


def mlp():
    layers = nn.Linear(19, 40), nn.ReLU(), nn.Linear(40, 33), nn.GELU(), nn.Linear(33, 5)
    return nn.Sequential(*layers), torch.randn(STEPS, 16, 19)


def convolutional():
    network = nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        Residual(nn.Conv2d(8, 8, 3, padding=1, groups=2, bias=False), nn.BatchNorm2d(8, momentum=0.3)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 5),
    )
    return network, torch.randn(STEPS, 6, 3, 15, 17)


def channels_last():
    network, batches = convolutional()
    images = [batch.contiguous(memory_format=torch.channels_last) for batch in batches]
    return network.to(memory_format=torch.channels_last), images


def transformer(dropout=0.0):
    block = nn.TransformerEncoderLayer(24, 4, 48, dropout, "gelu", batch_first=True)
    network = nn.Sequential(nn.Embedding(30, 24), block, nn.Flatten(), nn.Linear(7 * 24, 5))
    return network, torch.randint(30, (STEPS, 4, 7))


def transformer_with_dropout():
    return transformer(0.2)


def train(network, call, batches, labels):
    """The first step's outputs and gradients, and every loss."""
    optimiser, first, losses = torch.optim.SGD(network.parameters(), 0.02, momentum=0.9), None, []
    torch.manual_seed(1)
    for x, y in zip(batches, labels, strict=True):
        optimiser.zero_grad()
        losses.append(nn.functional.cross_entropy(outputs := call(x), y))
        losses[-1].backward()
        gradients = {name: parameter.grad.clone() for name, parameter in network.named_parameters()}
        first = first or (outputs, gradients, copy.deepcopy(dict(network.named_buffers())))
        optimiser.step()
    return first, torch.stack(losses)


FOREIGN = {
    mlp: set(),
    convolutional: set(),
    # PyTorch gives a global pool's result its strides in place.
    channels_last: {"aten.as_strided_scatter.default"},
    transformer: set(),
    transformer_with_dropout: {"aten.bernoulli.p"},
}


@pytest.mark.parametrize("make", FOREIGN)
def test_training_follows_eager(make):
    torch.manual_seed(0)
    theirs, batches = make()
    ours, labels = copy.deepcopy(theirs), torch.randint(5, (STEPS, len(batches[0])))
    call, backend = compiled(ours)
    (first, losses), expected = train(ours, call, batches, labels), train(theirs, theirs, batches, labels)
    assert_same(first, expected[0], rtol=1e-4, atol=1e-6)
    torch.testing.assert_close(losses, expected[1], rtol=1e-4, atol=0)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-3, atol=1e-5)
    assert [graph.kind for graph in backend.graphs] == ["forward", "backward"]
    assert set(foreign_of(backend)) <= FOREIGN[make]
    with torch.no_grad():
        assert_same(call.eval()(batches[0]), theirs.eval()(batches[0]), rtol=1e-3, atol=1e-4)


@pytest.mark.filterwarnings(
    "ignore:`torch.jit.script_method` is deprecated"
)  # PyTorch warns of its own code.
def test_a_compiled_optimiser_step_follows_eager():
    torch.manual_seed(0)
    theirs, batches = mlp()
    ours = copy.deepcopy(theirs)
    optimisers = [torch.optim.AdamW(network.parameters(), 1e-2) for network in (ours, theirs)]
    step, backend = compiled(optimisers[0].step, fullgraph=False)
    for x in batches[:5]:
        for network, update in [(ours, step), (theirs, optimisers[1].step)]:
            network.zero_grad()
            network(x).square().mean().backward()
            update()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-5)
    assert any(graph.program.kernels for graph in backend.graphs)
