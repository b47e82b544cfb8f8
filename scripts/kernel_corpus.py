"""The programs of `diff_kernels.py`, which runs this with each version of the package to get their texts.

So it may use only those parts of `cinn_xdsl` that older commits have too.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import suites
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import cinn_xdsl as cinn
from cinn_xdsl.api.building import source_of
from cinn_xdsl.api.models import format_of, import_model, read_model
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import choose_target
from cinn_xdsl.dialects.reading import read_module
from cinn_xdsl.frontends.builder import Builder
from cinn_xdsl.passes.pipelines import run_pipeline

ROOT = Path(__file__).resolve().parent.parent

TARGETS = {"llvm": "cpu", "c": "c", "cuda": "cuda"}

Shape = tuple[int | str, ...]


def weights(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def traced(function: Callable[..., Any], *shapes: Shape) -> ModuleOp:
    return cinn.jit(function).trace(*(cinn.Spec(shape, np.float32) for shape in shapes))


@lru_cache(maxsize=1)
def inputs_of(name: str) -> Sequence[Any]:
    return suites.inputs(name)


def workload(name: str, is_symbolic: bool) -> ModuleOp:
    """If symbolic, the first input's leading extent is a symbol, there and wherever else it occurs."""
    inputs = inputs_of(name)
    if is_symbolic:
        symbols = {len(inputs[0]): "n"}
        inputs = [cinn.Spec(map(symbols.get, x.shape, x.shape), x.dtype) if np.ndim(x) else x for x in inputs]
    return cinn.jit(suites.formula(name)).trace(*inputs)


def matmul(rows: int | str, depth: int, columns: int) -> ModuleOp:
    return traced(lambda a, b: a @ b, (rows, depth), (depth, columns))


def convolution(batch: int | str) -> ModuleOp:
    """Layers with windows of 3, 1 and 3, of which the last has a stride."""
    block = Block(arg_types=[hlir.TensorType.of(DType.f32, (batch, 64, 28, 28))])
    builder, x = Builder(block.add_op), block.args[0]
    for outputs, inputs, window, stride in ((64, 64, 3, 1), (128, 64, 1, 1), (128, 128, 3, 2)):
        shape, padding = (outputs, inputs, window, window), [window // 2] * 2
        kernel = builder.constant(Weight.of(weights(*shape)), DType.f32, shape)
        x = builder.conv(x, kernel, strides=[stride] * 2, low=padding, high=padding)
        x = builder.apply(hlir.MaxOp, x, 0)
    block.add_op(end := ReturnOp(x))
    return ModuleOp([FuncOp("main", (block.arg_types, end.operand_types), Region(block))])


def transformer(length: int | str, width: int = 256, heads: int = 4) -> ModuleOp:
    query, key, value, out = weights(4, width, width)
    up, down = weights(width, 4 * width), weights(4 * width, width)

    def normalised(x: Any) -> Any:
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    def block(x: Any) -> Any:
        q, k, v = ((x @ w).reshape(-1, heads, width // heads).transpose(1, 0, 2) for w in (query, key, value))
        scores = q @ k.transpose(0, 2, 1) * 0.125
        e = np.exp(scores - scores.max(-1, keepdims=True))
        attended = (e / e.sum(-1, keepdims=True) @ v).transpose(1, 0, 2).reshape(-1, width)
        x = normalised(x + attended @ out)
        return normalised(x + np.maximum(x @ up, 0) @ down)

    return traced(block, (length, width))


def from_file(path: str | Path) -> ModuleOp:
    return import_model(read_model(path), {}, CompileOptions())[0] if format_of(path) else read_module(path)


def corpus() -> dict[str, Callable[[], ModuleOp]]:
    cases: dict[str, Callable[[], ModuleOp]] = {}
    for name in suites.NAMES:
        cases[name] = partial(workload, name, False)
        cases[f"{name}.symbolic"] = partial(workload, name, True)
    return cases | {
        "matmul": partial(matmul, 1024, 1024, 1024),
        "matmul.row": partial(matmul, 1, 4096, 4096),
        "matmul.symbolic": partial(matmul, "n", 768, 3072),
        "convolution": partial(convolution, 1),
        "convolution.symbolic": partial(convolution, "n"),
        "transformer": partial(transformer, 128),
        "transformer.symbolic": partial(transformer, "n"),
        **{path.name: partial(from_file, path) for path in sorted(ROOT.glob("examples/*.mlir"))},
    }


def chosen(patterns: Sequence[str]) -> dict[str, Callable[[], ModuleOp]]:
    known, cases = corpus(), {}
    for pattern in patterns:
        found = {name: make for name, make in known.items() if fnmatchcase(name, pattern)}
        if not found and not os.path.isfile(pattern):
            sys.exit(f"{pattern} is no file, and matches none of the cases: {', '.join(known)}")
        cases |= found or {pattern: partial(from_file, pattern)}
    return cases


def texts(make: Callable[[], ModuleOp], forms: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A refusal stands for the text, since the other version may not refuse."""
    modules: dict[bool, ModuleOp] = {}
    for form in sorted(forms, key=["fused", "sched", "loop", *TARGETS].index):
        try:
            if (is_for_gpu := form == "cuda") not in modules:
                choose_target(modules.setdefault(is_for_gpu, make()), Gpu() if is_for_gpu else Target.host())
            run_pipeline(module := modules[is_for_gpu], until="loop" if form in TARGETS else form)
            yield form, source_of(module, CompileOptions(TARGETS[form])) if form in TARGETS else str(module)
        except cinn.CinnError as error:
            modules.clear()
            yield form, f"refused: {error.message}"


if __name__ == "__main__":
    patterns, forms = json.loads(sys.argv[1])
    cases = chosen(patterns).items()
    print(json.dumps({f"{name}.{form}": text for name, make in cases for form, text in texts(make, forms)}))
