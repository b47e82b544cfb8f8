"""Time matmuls beside NumPy, and whole models beside ONNX Runtime, with their loading and peak memory.

We load a model three times: with an empty disk cache, with the cache that this leaves, and from a saved file.
Imports are timed apart from loading, for both engines.
Each engine runs each case in a process of its own, in turns. A result is checked before its time counts: a
product against float64, and a model against ONNX Runtime. The exit status is 1 if one is wrong.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from engines import cpus
from measure import PEER_ENVIRONMENT, machine, median_seconds
from model_files import GPT2, MINILM, RESNET, VIT, onnx_file
from run import print_table

MATMULS = [(1024, 1024, 1024), (128, 768, 3072), (1, 4096, 4096)]
MODELS = {
    "MiniLM": (MINILM, [(1, 16), (1, 128), (8, 128)]),
    "ResNet-50": (RESNET, [(1, 3, 224, 224)]),
    "DistilGPT2": (GPT2, [(1, 64)]),
    "ViT": (VIT, [(1, 3, 224, 224)]),
}
LOADS = "ONNX Runtime", "compiled", "cached", "saved"
TOLERANCE = 1e-4

Job = dict[str, Any]


def load_model(job: Job) -> Callable[[], Any]:
    """Imports the engine. What it returns loads the model."""
    if job["engine"] == "peer":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpus()
        return partial(onnxruntime.InferenceSession, job["path"], options)
    import cinn_xdsl as cinn

    if job["engine"] == "saved":
        return partial(cinn.load, job["saved"])
    if job["engine"] == "ours":
        # The package imports these at the first compile, and a cached or saved load needs none of them.
        for module in ("frontends.onnx.reading", "frontends.onnx.mappers", "api.instances"):
            importlib.import_module(f"cinn_xdsl.{module}")
        importlib.import_module("cinn_xdsl.passes.pipelines").load_pipeline()
    return partial(cinn.compile, job["path"])


def first_output(model: Any, shape: Sequence[int]) -> Callable[[], Any]:
    if hasattr(model, "get_inputs"):
        feed = {value.name: sample(value.name, shape) for value in model.get_inputs()}
        return lambda: model.run(None, feed)[0]
    feed = {name: sample(name, shape) for name in model.inputs}
    return lambda: next(iter(model.run(feed).values()))


def sample(name: str, shape: Sequence[int]) -> Any:
    rng = np.random.default_rng(0)
    if name == "pixel_values":
        return rng.standard_normal(shape, np.float32)
    return rng.integers(1000, 20000, shape) if name == "input_ids" else np.full(shape, int("mask" in name))


def time_model(job: Job) -> Job:
    before = time.perf_counter()
    load = load_model(job)
    start = time.perf_counter()
    model = load()
    found: Job = {"import": start - before, "load": time.perf_counter() - start, "seconds": []}
    for number, shape in enumerate(job["shapes"]):
        run = first_output(model, shape)
        np.save(f"{job['results']}{number}.npy", run())
        found["seconds"].append(median_seconds(run, job["seconds"]) if job["seconds"] else 0)
    status = Path("/proc/self/status").read_text()
    if job["engine"] == "ours" and not os.path.exists(job["saved"]):
        model.save(job["saved"])
    return found | {"peak": int(status.partition("VmHWM:")[2].split()[0]) * 1024}


def time_matmuls(job: Job) -> Job:
    multiply: Any = np.matmul
    if job["engine"] == "ours":
        import cinn_xdsl as cinn

        multiply = cinn.jit(lambda a, b: a @ b)
    seconds = []
    for number, (m, k, n) in enumerate(job["shapes"]):
        rng = np.random.default_rng(0)
        a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
        run = multiply.compile(a, b) if job["engine"] == "ours" else multiply
        np.save(
            f"{job['results']}{number}.npy", run(a, b) if job["engine"] == "ours" else a.astype(float) @ b
        )
        seconds.append(median_seconds(lambda run=run, a=a, b=b: run(a, b), job["seconds"]))
    return {"seconds": seconds}


def in_a_process(job: Job, cache: str = "off") -> Job:
    environment = os.environ | {"CINN_CACHE_DIR": cache}
    # A peer that keeps freed memory is faster, and so its peak is measured in a turn without that.
    environment |= PEER_ENVIRONMENT if job["engine"] == "peer" and job["seconds"] else {}
    command = [sys.executable, __file__, "--job", json.dumps(job)]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def turn(jobs: dict[str, Job]) -> dict[str, Job]:
    with tempfile.TemporaryDirectory() as cache:
        return {engine: in_a_process(job, cache) for engine, job in jobs.items()}


def compare(job: Job, turns: int) -> tuple[dict[str, Job], list[float]]:
    """For each engine the median of each figure over the turns, and our worst error for each shape."""
    with tempfile.TemporaryDirectory() as folder:
        changes: dict[str, Job] = {"peer": {}, "ours": {}}
        if "path" in job:
            job = job | {"saved": f"{folder}/model.cinn"}
            changes |= {"cached": {"seconds": 0}, "saved": {"seconds": 0}}
        jobs = {e: job | {"engine": e, "results": f"{folder}/{e}"} | change for e, change in changes.items()}
        runs = [turn(jobs) for _ in range(turns)]
        medians = {
            engine: {key: np.median([run[engine][key] for run in runs], axis=0) for key in runs[0][engine]}
            for engine in jobs
        }
        if "path" in job:
            medians["peer"]["peak"] = in_a_process(jobs["peer"] | {"seconds": 0})["peak"]
        results = ([np.load(f"{folder}/{e}{n}.npy") for e in jobs] for n in range(len(job["shapes"])))
        return medians, [float(np.abs(ours - right).max() / np.abs(right).max()) for right, *ours in results]


def speed_rows(name: str, job: Job, medians: dict[str, Job], errors: list[float]) -> list[list[str]]:
    figures = zip(job["shapes"], medians["peer"]["seconds"], medians["ours"]["seconds"], errors)
    return [
        [
            f"{name} {'x'.join(map(str, shape))}",
            f"{peer * 1e3:.2f}",
            f"{ours * 1e3:.2f}",
            f"{peer / ours:.2f}" if error <= TOLERANCE else "wrong",
            f"{error:.0e}",
        ]
        for shape, peer, ours, error in figures
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["matmul", *MODELS], help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each shape (default: %(default)s)")
    parser.add_argument("--turns", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--dynamo", action="store_true", help="export with PyTorch's newer exporter")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        print(json.dumps((time_model if "path" in options.job else time_matmuls)(options.job)))
        return
    if unknown := set(options.names) - {"matmul", *MODELS}:
        parser.error(f"there is no {unknown.pop()}: choose from matmul, {', '.join(MODELS)}")
    products, speeds, loads = [], [], []
    for name in options.names:
        job = {"seconds": options.seconds, "shapes": MATMULS}
        if name == "matmul":
            products = speed_rows("f32", job, *compare(job, options.turns))
            continue
        job |= {"path": str(onnx_file(MODELS[name][0], options.dynamo)), "shapes": MODELS[name][1]}
        medians, errors = compare(job, options.turns)
        speeds += speed_rows(name, job, medians, errors)
        for title, found in zip(LOADS, medians.values(), strict=True):
            times = f"{found['import']:.2f}", f"{found['load']:.2f}"
            loads.append([f"{name}, {title}", *times, f"{found['peak'] / 2**20:.0f}"])
    if any(row[3] == "wrong" for row in products + speeds):
        print_table([["case", "peer, ms", "ours, ms", "ratio", "error"], *products, *speeds])
        sys.exit(1)
    print(f"On {machine()}.\n")
    if products:
        print_table([["matmul", "NumPy, ms", "ours, ms", "ratio", "error"], *products])
    if speeds:
        mean = statistics.geometric_mean(float(row[3]) for row in speeds)
        speeds.append(["geometric mean", "", "", f"{mean:.2f}", ""])
        print_table([["model", "ONNX Runtime, ms", "ours, ms", "ratio", "error"], *speeds])
        print_table([["loading", "import, s", "load, s", "peak MiB"], *loads])


if __name__ == "__main__":
    main()
