"""How each engine runs a workload. An engine's library is imported only in the process that measures it."""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from suites import Arrays, formula


@dataclass(frozen=True)
class Form:
    """One way to run a workload. Its inputs are in the engine's own type, and it has not yet been called."""

    call: Callable[[], Any]
    count_kernels: Callable[[], int] | None = None


def cinn(name: str, inputs: Arrays) -> list[Form]:
    function = import_cinn().jit(formula(name))
    return [Form(partial(function, *inputs), lambda: len(function.compile(*inputs).kernels))]


def cinn_symbolic(name: str, inputs: Arrays) -> list[Form]:
    """The first input's leading extent is a symbol, there and wherever else it occurs."""
    library = import_cinn()
    shapes = [("n", *x.shape[1:]) if len(x) == len(inputs[0]) else x.shape for x in inputs]
    if name == "transpose_add":
        shapes[1] = shapes[0][::-1]
    specs = [library.Spec(shape, x.dtype) for shape, x in zip(shapes, inputs)]
    program = library.jit(formula(name)).compile(*specs)
    return [Form(partial(program, *inputs), lambda: len(program.kernels))]


def numpy(name: str, inputs: Arrays) -> list[Form]:
    return [Form(partial(formula(name), *inputs))]


def torch_eager(name: str, inputs: Arrays) -> list[Form]:
    from peers import torch_forms

    return [Form(partial(torch_forms.eager_form(name), *_tensors(inputs)))]


def torch_compile(name: str, inputs: Arrays) -> list[Form]:
    import torch
    from peers import torch_forms

    function = torch.compile(torch_forms.compiler_form(name), dynamic=False, fullgraph=True)
    return [Form(partial(function, *_tensors(inputs)))]


def jax_jit(name: str, inputs: Arrays) -> list[Form]:
    import jax
    from peers import jax_forms

    def call(function: Callable[..., Any]) -> Any:
        return jax.block_until_ready(function(*on_device))  # type: ignore[no-untyped-call]

    jax.config.update("jax_enable_x64", any(x.dtype == np.float64 for x in inputs))  # type: ignore[no-untyped-call]
    on_device = [jax.device_put(x).block_until_ready() for x in inputs]
    return [Form(partial(call, function)) for function in jax_forms.forms(name)]


def onnx_runtime(name: str, inputs: Arrays) -> list[Form]:
    import onnxruntime
    from peers import onnx_forms

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpus()
    options.log_severity_level = 4
    feed = {f"input{i}": x for i, x in enumerate(inputs)}
    sessions = [
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        for model in onnx_forms.models(name, feed)
    ]
    return [Form(partial(session.run, None, feed)) for session in sessions]


def is_ours(engine: str) -> bool:
    return engine.startswith("cinn")


def cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _tensors(inputs: Arrays) -> list[Any]:
    import torch

    torch.set_grad_enabled(False)
    # A copy has the alignment of PyTorch's own allocator.
    return [torch.from_numpy(x).clone() for x in inputs]


def import_cinn() -> Any:
    """The package with all its modules, so that a first call does not pay for those it imports lazily."""
    package = importlib.import_module("cinn_xdsl")
    for module in pkgutil.walk_packages(package.__path__, "cinn_xdsl."):
        importlib.import_module(module.name)
    return package


Engine: TypeAlias = Callable[[str, Arrays], list[Form]]

PEERS: dict[str, Engine] = {
    "numpy": numpy,
    "torch": torch_eager,
    "torch.compile": torch_compile,
    "jax": jax_jit,
    "onnxruntime": onnx_runtime,
}
ENGINES: dict[str, Engine] = {**PEERS, "cinn": cinn, "cinn-symbolic": cinn_symbolic}
