"""The PyTorch function of a formula, for eager mode and for `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from peers import torch_awkward, torch_workloads

_FORMS: dict[str, Callable[..., Any]] = vars(torch_workloads) | vars(torch_awkward)


def eager_form(name: str) -> Callable[..., Any]:
    return _FORMS[name]


def compiler_form(name: str) -> Callable[..., Any]:
    """The compiler decomposes most fused operators. Where it would only call one, it gets a plain formula."""
    return _FORMS.get(f"plain_{name}", _FORMS[name])
