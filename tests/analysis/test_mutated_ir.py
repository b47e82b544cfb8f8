"""Hand-edited IR of any stage either runs or gets an error that names a line.

The mutants run in a child process, so that a crash fails one test. For a longer search:

    python tests/analysis/test_mutated_ir.py STAGE SEED COUNT FILE
"""

import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import set_target

CASES = [
    (lambda x: np.exp(x - x.max(1, keepdims=True)).sum(1), [("n", 13)]),
    (lambda x: (x.sum(), x.argmax()), [(70001,)]),
    (lambda x: x.var(0), [(9001, 11)]),
    (lambda x, y: x.T + y, [(19, 21), (21, 19)]),
    (lambda x: np.concatenate([np.pad(x, 2), x[::-2]]), [("n",)]),
    (lambda x: x[x.argmin(1) % 5] * np.array([1, 2, 3], np.float32), [(5, 3)]),
    (lambda x: x[1:].ravel() * 2, [("n", "m")]),
]
NUMBER, WORD = r"(?<![\w.%])\d+\b", r"[%@]?[A-Za-z_][\w.]*|%\d+"


def mutated(text, generator):
    lines = text.splitlines()
    at, other = (generator.randrange(1, len(lines) - 1) for _ in range(2))
    edit = generator.choice(["delete", "swap", "repeat", "number", "number", "word", "word", "word"])
    if edit == "delete":
        del lines[at]
    elif edit == "swap":
        other = generator.choice([other, at + 1])
        lines[at], lines[other] = lines[other], lines[at]
    elif edit == "repeat":
        lines.insert(other, lines[at])
    else:
        old = generator.choice(list(re.finditer(NUMBER if edit == "number" else WORD, text)))
        if edit == "number":
            value = int(old[0])
            new = generator.choice([0, -1, value + 1, value - 1, value * 2, value * 1000, "n"])
        else:
            alike = [word for word in re.findall(WORD, text) if word[0].isalpha() == old[0][0].isalpha()]
            new = generator.choice([word for word in alike if ("." in word) == ("." in old[0])])
        return f"{text[: old.start()]}{new}{text[old.end() :]}"
    return "\n".join(lines)


def outcome(path, generator):
    try:
        program = cinn.compile(path, opt_level=0)
    except cinn.CinnError as error:
        assert re.match(rf"{re.escape(str(path))}:\d+:\d+: error: \S", str(error)), error
        return "refused"
    sizes = {"n": generator.choice([0, 1, 5, 37]), "m": generator.choice([1, 3, 41])}
    try:
        program(*(np.ones([sizes.get(n, n) for n in s.shape], s.dtype) for s in program.inputs.values()))
    except cinn.CinnError:
        return "raised"
    return "ran"


def text_of(function, shapes, stage):
    module = cinn.jit(function).trace(*(cinn.Spec(shape, np.float32) for shape in shapes))
    if Target.host().has("avx2"):
        # So that a seed makes the same mutants on every such machine.
        set_target(module, Target())
    return cinn.compile(module, opt_level=0).ir(stage)


def search(stage, seed, count, path):
    """Each mutant is written to `path` before it is tried, so that the one which fails is left there."""
    generator = random.Random(seed)
    texts = [text_of(function, shapes, stage) for function, shapes in CASES]
    for _ in range(count):
        path.write_text(mutated(generator.choice(texts), generator))
        print(outcome(path, generator), flush=True)


@pytest.mark.parametrize("stage", ["fused", "sched", "loop"])
def test_mutants_run_or_get_a_located_error(stage, tmp_path):
    path, count = tmp_path / "mutant.mlir", 80
    done = subprocess.run(
        [sys.executable, __file__, stage, "0", str(count), path], capture_output=True, text=True
    )
    assert done.returncode == 0, f"{done.stderr}\n{path.read_text()}"
    outcomes = done.stdout.split()
    assert len(outcomes) == count and {"refused", "ran"} <= set(outcomes)


if __name__ == "__main__":
    search(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
