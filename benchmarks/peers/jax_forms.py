"""The suites in JAX: the very formulas on `jax.numpy`, and again with the functions of `jax.nn`."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import suites
from jax import Array, lax, nn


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
    "prime_log_softmax": nn.log_softmax,
    "channel_softmax": lambda x: nn.softmax(x, 1),
    "masked_mean_pool": lambda tokens, mask: jnp.einsum("btc,bt->bc", tokens, mask) / mask.sum(1)[:, None],
    "max_pool": lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
}
# An array of JAX is always contiguous.
_NUMPY = SimpleNamespace(**vars(jnp), ascontiguousarray=jnp.asarray)


def forms(name: str) -> list[Callable[..., Any]]:
    suite = suites.suite_of(name)
    scope: dict[str, Any] = vars(suite) | {"np": _NUMPY}
    scope |= {each: FunctionType(scope[each].__code__, scope) for each in suite.NAMES}
    return [jax.jit(form) for form in (scope[name], _LIBRARY_FORMS.get(name)) if form]
