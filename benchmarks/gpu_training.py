"""Time a transformer block's forward and backward on a GPU: eager, and torch.compile with each back end.

All is in f32 with TF32 off. Each engine has a process of its own, with empty caches. They compile side by
side, and then have the card one at a time. A time is the median of whole steps by the host's clock, each with
a wait for the card. The exit status is 1 if a gradient differs from that of float64.
"""

from __future__ import annotations

import argparse
import copy
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import torch
from measure import median_seconds
from run import print_table

from cinn_xdsl.torch_backend import Backend

EAGER, DEFAULT = "eager", "default"
OPTIONS = {"ours": {}, "ours, matmuls denied": {"deny": ["aten.mm", "aten.addmm", "aten.bmm"]}}
ENGINES = [EAGER, DEFAULT, *OPTIONS]
# The batch, and the length of a sequence.
SIZES = [(8, 128), (32, 512)]
TOLERANCE = 1e-4


class Figures(NamedTuple):
    seconds: float
    first_seconds: float
    error: float
    foreign: list[str]


def step_of(block: torch.nn.Module, model: Any, x: torch.Tensor, seed: torch.Tensor) -> Callable[[], Any]:
    def step() -> Any:
        gradients = torch.autograd.grad(model(x), [*block.parameters()], seed)
        if x.is_cuda:
            torch.cuda.synchronize()
        return gradients

    return step


def prepared(engine: str, size: tuple[int, int], device: str) -> tuple[Callable[[], Any], Any, Any]:
    """The step, its gradients in float64, and its back end."""
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")
    block = torch.nn.TransformerEncoderLayer(512, 8, 2048, 0.0, "gelu", batch_first=True, norm_first=True)
    block, (x, seed) = block.to(device), torch.randn(2, *size, 512, device=device)
    exact = copy.deepcopy(block).double()
    backend = Backend(**OPTIONS[engine]) if engine in OPTIONS else "inductor"
    model = block if engine == EAGER else torch.compile(block, backend=backend, fullgraph=True)
    return step_of(block, model, x, seed), step_of(exact, exact, x.double(), seed.double())(), backend


def work(engine: str, size: tuple[int, int], device: str, seconds: float, ready: Any, card: Any) -> Figures:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ.update(CINN_CACHE_DIR=cache, TORCHINDUCTOR_CACHE_DIR=cache)
        try:
            step, expected, backend = prepared(engine, size, device)
            start = time.perf_counter()
            step()
            first = time.perf_counter() - start
        finally:
            ready.wait()
        with card:
            taken = median_seconds(step, seconds)
            errors = [(a - b).abs().max() / b.abs().max() for a, b in zip(step(), expected, strict=True)]
            error = float(torch.stack(errors).max())
    foreign = [name for graph in getattr(backend, "graphs", ()) for name in graph.program.foreign]
    return Figures(taken, first, error, foreign)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="for each engine (default: %(default)s)")
    parser.add_argument("--rehearse", action="store_true", help="run the same steps on the CPU, on one row")
    options = parser.parse_args()
    if not (options.rehearse or torch.cuda.is_available()):
        sys.exit("PyTorch has no GPU here. --rehearse goes through the steps on the CPU.")
    device, sizes = ("cpu", [(1, 8)]) if options.rehearse else ("cuda", SIZES)
    jobs = [(engine, size) for size in sizes for engine in ENGINES]
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(len(jobs), spawn) as pool:
        shared = device, options.seconds, manager.Barrier(len(jobs)), manager.Lock()
        futures = {job: pool.submit(work, *job, *shared) for job in jobs}
        found = {job: future.result() for job, future in futures.items()}
    rows = [["input", "engine", "step, ms", "vs eager", "first step, s", "error", "foreign ops"]]
    for (engine, size), each in found.items():
        gain = found[EAGER, size].seconds / each.seconds
        figures = f"{each.seconds * 1e3:.2f}", f"{gain:.2f}x", f"{each.first_seconds:.1f}"
        foreign = str(len(each.foreign)) if engine in OPTIONS else ""
        rows.append(["{}x{}".format(*size), engine, *figures, f"{each.error:.0e}", foreign])
    place = "the CPU, as a rehearsal" if options.rehearse else torch.cuda.get_device_name()
    print(f"On {place}, with PyTorch {torch.__version__}.\n")
    print_table(rows)
    print("PyTorch runs for ours:", ", ".join(dict.fromkeys(found["ours", sizes[0]].foreign)) or "nothing")
    return 0 if all(each.error <= TOLERANCE for each in found.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
