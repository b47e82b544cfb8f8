"""Save the models of `cases.py` in both formats, with inputs and Paddle's outputs, as `models.tar.xz`.

    PADDLE3_PYTHON tests/paddle/export.py PADDLE2_PYTHON

Paddle 3.3 can no longer write most ops to a `.pdmodel`, so Paddle 2.6 saves those. Paddle 3.3 runs them all.
"""

import inspect
import subprocess
import sys
import tarfile
import tempfile
import warnings
import zlib
from pathlib import Path

import cases
import numpy as np
import paddle
from paddle import inference

FUNCTIONS = cases.FUNCTIONS | cases.REFUSED
MODELS = {name: (f, list(inspect.signature(f).parameters)) for name, f in FUNCTIONS.items()} | {
    name: (layer, inputs.split()) for name, (layer, inputs) in cases.LAYERS.items()
}


class Model(paddle.nn.Layer):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, inputs):
        return self.body(*inputs)


def generator(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def save(name, folder):
    body, inputs = MODELS[name]
    if name in FUNCTIONS:
        paddle.jit.not_to_static(body)
    model, rng, specs = Model(body), generator(name), []
    # Paddle starts with zero biases and unit variances, which would hide mistakes.
    for key, parameter in model.state_dict().items():
        values = rng.integers(-16, 17, parameter.shape) / 32
        parameter.set_value((values + key.endswith("_variance")).astype("float32"))
    model.eval()
    for each in inputs:
        dtype, shape, _ = cases.INPUTS[each]
        specs.append(paddle.static.InputSpec([None if isinstance(n, str) else n for n in shape], dtype, each))
    paddle.jit.save(model, str(folder / name), [specs])


def sample(rng, dtype, shape, limits, sizes):
    shape = [sizes.get(extent, extent) for extent in shape]
    if dtype == "bool":
        return rng.random(shape) < 0.7
    if dtype.startswith("int"):
        return rng.integers(*limits, shape, dtype)
    if limits:
        return rng.uniform(*limits, shape).astype(dtype)
    # Few bits keep the archive small, and distinct values leave no ties to break.
    count = int(np.prod(shape))
    values = (rng.permutation(count) - count // 2 + 0.25) * 4 / 2 ** count.bit_length()
    return values.reshape(shape).astype(dtype)


def record(path):
    """Run a saved model at each of the sizes."""
    parameters = path.with_suffix(".pdiparams")
    config = inference.Config(str(path), str(parameters) if parameters.exists() else "")
    config.switch_ir_optim(False)
    config.disable_onednn()
    config.disable_glog_info()
    predictor, rng, arrays = inference.create_predictor(config), generator(path.stem), {}
    for run, sizes in enumerate(cases.SIZES):
        for name in MODELS[path.stem][1]:
            array = arrays[f"{run}/in/{name}"] = sample(rng, *cases.INPUTS[name], sizes)
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        for name in predictor.get_output_names():
            arrays[f"{run}/out/{name}"] = predictor.get_output_handle(name).copy_to_cpu()
    np.savez(path.with_suffix(".npz"), **arrays)


def main():
    warnings.simplefilter("ignore")
    if sys.argv[1] == "--save":
        for name in MODELS:
            save(name, Path(sys.argv[2]))
        return
    with tempfile.TemporaryDirectory() as folder:
        for suffix, python in {"json": sys.executable, "pdmodel": sys.argv[1]}.items():
            subprocess.run([python, __file__, "--save", Path(folder, suffix)], check=True)
            for name in MODELS.keys() - cases.REFUSED:
                record(Path(folder, suffix, f"{name}.{suffix}"))
        with tarfile.open(Path(__file__).with_name("models.tar.xz"), "w:xz") as archive:
            # Twins compress best side by side.
            for path in sorted(Path(folder).glob("*/*"), key=lambda path: (path.suffix, path.name, path)):
                if path.suffix != ".info":
                    member = tarfile.TarInfo(path.relative_to(folder).as_posix())
                    member.size = path.stat().st_size
                    with path.open("rb") as file:
                        archive.addfile(member, file)


if __name__ == "__main__":
    main()
