"""Compare our results with Paddle's on its vision models and transformers.

    python scripts/check_paddle.py FOLDER [MODEL ...] [--paddle PYTHON] [--target reference] [--size 64]

Paddle runs in a process of its own, so it may be in another environment. It saves each model in FOLDER, with
inputs and outputs, unless they are there already. Paddle 3 writes JSON, and Paddle 2 writes `.pdmodel`.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

DEFAULT_MODELS = ["resnet18", "mobilenet_v2", "encoder"]
TOLERANCE = 1e-4
WIDTH, HEADS = 256, 8


def build(name, size):
    """The layer, and the shapes of its inputs, with a letter for a dynamic extent."""
    from paddle import nn, vision

    if name == "encoder":
        layer = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH), 4)
        return layer, {"src": ["n", "s", WIDTH]}
    if name == "transformer":
        layer = nn.Transformer(WIDTH, HEADS, 2, 2, 4 * WIDTH, activation="gelu", normalize_before=True)
        return layer, {"src": ["n", "s", WIDTH], "tgt": ["n", "t", WIDTH]}
    image = [1, 28, 28] if name == "LeNet" else [3, size, size]
    return getattr(vision.models, name)(), {"image": ["n", *image]}


def randomise(layer, feed, rng):
    """An untrained network's output hardly depends on its input, which would hide mistakes."""
    import paddle

    def uniform(low, high, like):
        return rng.uniform(low, high, like.shape).astype(np.float32)

    def calibrate(norm, inputs):
        x = inputs[0].numpy()
        norm._mean.set_value(x.mean((0, 2, 3)) + uniform(-0.1, 0.1, norm._mean) * x.std())
        norm._variance.set_value(x.var() * uniform(0.5, 2, norm._mean))

    for name, parameter in layer.named_parameters():
        if len(shape := parameter.shape) > 1:
            variance = 2 / np.prod(shape[1:]) if len(shape) > 2 else 1 / shape[0]
            parameter.set_value(uniform(-1, 1, parameter) * np.float32(np.sqrt(3 * variance)))
        else:
            parameter.set_value(uniform(-0.2, 0.2, parameter) + name.endswith("weight"))
    norms = [each for each in layer.sublayers() if hasattr(each, "_variance")]
    hooks = [norm.register_forward_pre_hook(calibrate) for norm in norms]
    layer(*map(paddle.to_tensor, feed.values()))
    for hook in hooks:
        hook.remove()


def export(folder, name, size):
    import paddle

    rng, (layer, shapes) = np.random.default_rng(0), build(name, size)
    sizes = {"n": 2, "s": 128, "t": 37}
    feed = {k: rng.standard_normal([sizes.get(n, n) for n in s], np.float32) for k, s in shapes.items()}
    layer.eval()
    with paddle.no_grad():
        randomise(layer, feed, rng)
        outputs = [y.numpy() for y in paddle.utils.flatten(layer(*map(paddle.to_tensor, feed.values())))]
    for y in outputs:
        assert np.abs(y[0] - y[1]).max() > 20 * TOLERANCE * np.abs(y).max(), f"{name} ignores its input"
    specs = [
        paddle.static.InputSpec([None if n in sizes else n for n in shape], "float32", input)
        for input, shape in shapes.items()
    ]
    paddle.jit.save(layer, str(folder / name), specs)
    np.savez(folder / f"{name}.inputs.npz", **feed)
    np.savez(folder / f"{name}.outputs.npz", *outputs)


def check(folder, name, target):
    import cinn_xdsl as cinn

    start = time.perf_counter()
    path = next(path for suffix in ("json", "pdmodel") if (path := folder / f"{name}.{suffix}").exists())
    results = cinn.compile(path, target=target).run(dict(np.load(folder / f"{name}.inputs.npz")))
    pairs = list(zip(results.values(), np.load(folder / f"{name}.outputs.npz").values(), strict=True))
    error = max(np.abs(a - b).max() / np.abs(b).max() if a.shape == b.shape else np.inf for a, b in pairs)
    print(f"{path.name:32} relative error {error:.1e}  {time.perf_counter() - start:5.1f} s", flush=True)
    return error <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help="encoder, transformer, or any of paddle.vision.models")
    parser.add_argument("--paddle", default=sys.executable, help="a Python that has paddlepaddle")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--size", type=int, default=224, help="of the images")
    parser.add_argument("--export", action="store_true", help="only save the models, with this Python")
    arguments = parser.parse_args()
    folder, models = arguments.folder, arguments.models or DEFAULT_MODELS
    missing = [name for name in models if not (folder / f"{name}.outputs.npz").exists()]
    if arguments.export:
        for name in missing:
            export(folder, name, arguments.size)
        return 0
    if missing:
        command = [arguments.paddle, __file__, folder, *missing, "--export", f"--size={arguments.size}"]
        subprocess.run(command, check=True)
    failed = [name for name in models if not check(folder, name, arguments.target)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
