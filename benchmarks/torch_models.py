"""Time torch.compile with our back end, beside eager PyTorch and the default back end.

Each engine runs each case in a process of its own, in turns, with empty caches. Results are checked against
eager's before a time counts, and the exit status is 1 if one is wrong.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from measure import PEER_ENVIRONMENT, machine, median_seconds
from run import print_table

BERT, GPT2 = "distilbert/distilbert-base-uncased", "distilbert/distilgpt2"
EAGER, DEFAULT, OURS, OWN_POOL = "eager", "default", "ours", "own pool"
TOLERANCE = 1e-4

Compiler = Callable[[Any], Any]
Call = Callable[[], list[torch.Tensor]]


def language_model(name: str, shape: tuple[int, int], compile: Compiler, is_dynamic: bool = False) -> Call:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = transformers.AutoModel if name == BERT else transformers.AutoModelForCausalLM
    model = compile(kind.from_pretrained(name).eval())
    feed = {"input_ids": torch.randint(1000, 20000, shape), "attention_mask": torch.ones(shape).long()}
    for tensor in feed.values() if is_dynamic else ():
        torch._dynamo.maybe_mark_dynamic(tensor, [0, 1])
    return torch.no_grad()(lambda: [model(**feed)[0]])


def training_step(compile: Compiler) -> Call:
    """Forward, backward and an update. The update is PyTorch's own in every engine."""
    block = torch.nn.TransformerEncoderLayer(512, 8, 2048, 0.0, "gelu", batch_first=True, norm_first=True)
    optimiser, model = torch.optim.SGD(block.parameters(), lr=1e-3), compile(block)
    x, y = torch.randn(2, 8, 128, 512)

    def step() -> list[torch.Tensor]:
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimiser.step()
        return [loss.detach(), *(parameter.grad for parameter in block.parameters())]

    return step


def alternating(compile: Compiler) -> Call:
    """Forty short ops, of which PyTorch runs every other one."""

    def layers(x: torch.Tensor, weights: list[torch.Tensor]) -> torch.Tensor:
        for weight in weights:
            x = torch.tanh(x @ weight) * 0.9 + x * 0.1
        return x

    function, x, weights = compile(layers), torch.randn(2048, 64), list(torch.randn(20, 64, 64) / 8)
    return lambda: [function(x, weights)]


CASES: dict[str, Callable[[Compiler], Call]] = {
    "DistilBERT 1x16": partial(language_model, BERT, (1, 16)),
    "DistilBERT 1x128": partial(language_model, BERT, (1, 128)),
    "DistilBERT 8x128": partial(language_model, BERT, (8, 128)),
    "DistilBERT 4x64, dynamic": partial(language_model, BERT, (4, 64), is_dynamic=True),
    "DistilGPT2 1x64": partial(language_model, GPT2, (1, 64)),
    "DistilGPT2 4x64, dynamic": partial(language_model, GPT2, (4, 64), is_dynamic=True),
    "training step 8x128": training_step,
}
POOLS = "alternating"


def work(case: str, engine: str, seconds: float, results: str) -> dict[str, float]:
    backend: Any = {EAGER: None, DEFAULT: "inductor"}.get(engine)
    if engine in (OURS, OWN_POOL):
        from cinn_xdsl.runtime.foreign import pools
        from cinn_xdsl.torch_backend import Backend

        backend = Backend(deny=["aten.mm"] if case == POOLS else [])
        if engine == OWN_POOL:
            pools._guest = ctypes.c_int64
    elif engine == DEFAULT:
        import torch._inductor.compile_fx as _  # noqa: F401
    torch.manual_seed(0)
    make = alternating if case == POOLS else CASES[case]
    call = make(lambda model: torch.compile(model, backend=backend) if backend else model)
    start = time.perf_counter()
    outputs = call()
    found = {"first": time.perf_counter() - start}
    torch.save(outputs, results)
    del outputs
    if engine == OURS:
        ops = sum(graph.ops for graph in backend.graphs)
        found |= {"ops": ops, "foreign": sum(len(graph.program.foreign) for graph in backend.graphs)}
    return found | {"seconds": median_seconds(call, seconds)}


def in_a_process(case: str, engine: str, seconds: float, folder: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"CINN_CACHE_DIR": "off", "TORCHINDUCTOR_CACHE_DIR": cache}
        environment |= PEER_ENVIRONMENT if engine in (EAGER, DEFAULT) else {}
        job = {"case": case, "engine": engine, "seconds": seconds, "results": f"{folder}/{engine}.pt"}
        command = [sys.executable, __file__, "--job", json.dumps(job)]
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def compare(case: str, engines: list[str], options: argparse.Namespace) -> dict[str, dict[str, float]]:
    """For each engine, the median of each figure over the turns, and its error."""
    with tempfile.TemporaryDirectory() as folder:
        turns = [
            {engine: in_a_process(case, engine, options.seconds, folder) for engine in engines}
            for _ in range(options.turns)
        ]
        results = {engine: torch.load(f"{folder}/{engine}.pt") for engine in engines}
    figures = {}
    for engine in engines:
        pairs = zip(results[engine], results[EAGER], strict=True)
        error = torch.stack([(found - right).abs().max() / right.abs().max() for found, right in pairs]).max()
        if not error <= TOLERANCE:
            sys.exit(f"{case}: {engine} is off by {error:.1e}")
        medians = {key: statistics.median(turn[engine][key] for turn in turns) for key in turns[0][engine]}
        figures[engine] = medians | {"error": float(error)}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"parts of names among: {'; '.join([*CASES, POOLS])}")
    parser.add_argument("--seconds", type=float, default=2, help="for each case (default: %(default)s)")
    parser.add_argument("--turns", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--no-default", action="store_true", help="leave out the default back end")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        print(json.dumps(work(**options.job)))
        return
    cases = [case for case in (*CASES, POOLS) if any(name in case for name in options.names or [""])]
    if not cases:
        parser.error(f"no case has such a name: they are {'; '.join([*CASES, POOLS])}")
    engines, runs, compiles = [EAGER, OURS] if options.no_default else [EAGER, DEFAULT, OURS], [], []
    for case in (case for case in cases if case != POOLS):
        figures = compare(case, engines, options)
        ours, default = figures[OURS], figures.get(DEFAULT, {"seconds": float("nan"), "first": float("nan")})
        peers = figures[EAGER]["seconds"], default["seconds"]
        times = (f"{seconds * 1e3:.1f}" for seconds in (*peers, ours["seconds"]))
        runs.append(
            [case, *times, *(f"{peer / ours['seconds']:.2f}" for peer in peers), f"{ours['error']:.0e}"]
        )
        firsts = f"{default['first']:.1f}", f"{ours['first']:.1f}", f"{default['first'] / ours['first']:.2f}"
        compiles.append([case, *firsts, f"{ours['ops']:.0f}", f"{1 - ours['foreign'] / ours['ops']:.1%}"])
        print(f"measured {case}", file=sys.stderr)
    print(f"On {machine()}, with PyTorch {torch.__version__}.\n")
    if runs:
        heads = ["eager, ms", "default, ms", "ours, ms", "against eager", "against default", "error"]
        print_table([["run", *heads], *runs])
        print_table([["first call", "default, s", "ours, s", "ratio", "ops", "compiled"], *compiles])
    if POOLS in cases:
        figures = compare(POOLS, [EAGER, OWN_POOL, OURS], options)
        rows = zip(["eager", "ours, on our own pool", "ours, on PyTorch's threads"], figures.values())
        print_table([["alternating ops", "ms"], *([name, f"{f['seconds'] * 1e3:.2f}"] for name, f in rows)])


if __name__ == "__main__":
    main()
