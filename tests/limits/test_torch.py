"""A graph of PyTorch's has the same limits."""

import pytest
import torch
from torch._dynamo.exc import BackendCompilerFailed
from torches import check, compiled

from cinn_xdsl.base import limits


def test_rank():
    x = torch.arange(3.0).reshape((1,) * 63 + (3,))
    check(lambda x: x + 1, x)
    for f, given in (lambda x: x + 1, x[None]), (lambda x: (x + 1)[None].flatten() * 2, x):
        with pytest.raises(BackendCompilerFailed, match="an array has 65 axes, but the limit is 64"):
            compiled(f)[0](given)


@pytest.mark.parametrize("limit", [limits.OPS, limits.NODES], ids=["ops", "nodes"])
def test_the_count_of_ops(limit, monkeypatch):
    monkeypatch.setitem(vars(limit), "most", 3)
    with pytest.raises(BackendCompilerFailed, match="but the limit is 3"):
        compiled(lambda x: x.sin().cos().exp().tanh())[0](torch.ones(3))
