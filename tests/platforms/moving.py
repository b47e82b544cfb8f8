"""Programs move between this process and that of `--other-python`, in files and through one disk cache."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from execution.compare import assert_close, in_float64
from storing import counting, normal, softmax

import cinn_xdsl as cinn
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.reading import parse_module

SPEC = cinn.Spec(("rows", 37), np.float32)
STAGES = "hlir", "fused", "sched", "loop"


def layer(x):
    """Its weights are packed for the width of a vector."""
    return softmax(x @ (np.arange(37 * 70, dtype=np.float32).reshape(37, 70) % 7 / 64))


def assert_right(program):
    for rows in (1, 13, 1000):
        x = normal(rows, 37)
        assert_close((program(x),), in_float64(layer, x), ulps=64)


def compile_and_save(folder, stages):
    """Gives the changes in the counters."""
    folder.mkdir(exist_ok=True)
    with counting() as changes:
        programs = {target: cinn.jit(layer, target=target).compile(SPEC) for target in ("cpu", "c")}
    programs |= {stage: cinn.compile(parse_module(programs["cpu"].ir(stage))) for stage in stages}
    for name, program in programs.items():
        assert_right(program)
        program.save(folder / f"{name}.cinn")
    (folder / "features").write_text(" ".join(features()))
    return changes


def features():
    target = Target.host()
    return {target.triple, *(name for name in target.features.split(",") if name.startswith("+"))}


def load_all(folder):
    """A program is compiled again only where its code cannot run."""
    can_run = set((folder / "features").read_text().split()) <= features()
    for path in folder.glob("*.cinn"):
        with counting() as changes:
            program = cinn.load(path)
        is_made = bool(changes.keys() & {"kernels_compiled", "cache_hits", "plans_shared"})
        assert is_made != can_run, (path, changes)
        assert_right(program)


def test_programs_move_there_and_back(request, tmp_path):
    compile_and_save(tmp_path / "here", STAGES)
    subprocess.run([*request.config.getoption("--other-python"), __file__, tmp_path], check=True)
    load_all(tmp_path / "there")
    assert compile_and_save(tmp_path / "here", ())["cache_hits"] == 2


if __name__ == "__main__":
    assert "cache_hits" not in compile_and_save(Path(sys.argv[1], "there"), ())
    load_all(Path(sys.argv[1], "here"))
