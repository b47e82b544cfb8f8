"""The workloads in JAX: the very formulas on `jax.numpy`, and again with the functions of `jax.nn`."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import workloads
from jax import Array, nn


def _swiglu(x: Array) -> Array:
    gate, up = jnp.split(x, 2, axis=-1)
    return nn.silu(gate) * up


def _cross_entropy(logits: Array, labels: Array) -> Array:
    return (nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, labels[:, None], -1)[:, 0]).mean()


_LIBRARY_FORMS: dict[str, Callable[..., Any]] = {
    "softmax": nn.softmax,
    "attention_softmax": lambda scores, keep: nn.softmax(jnp.where(keep, scores * 0.125, -1e9)),
    "residual_layer_norm": lambda x, residual, gamma, beta: nn.standardize(x + residual) * gamma + beta,
    "bias_gelu": lambda x, bias: nn.gelu(x + bias),
    "swiglu": _swiglu,
    "cross_entropy": _cross_entropy,
}


def forms(name: str) -> list[Callable[..., Any]]:
    scope: dict[str, Any] = vars(workloads) | {"np": jnp}
    scope |= {each: FunctionType(scope[each].__code__, scope) for each in workloads.NAMES}
    return [jax.jit(form) for form in (scope[name], _LIBRARY_FORMS.get(name)) if form]
