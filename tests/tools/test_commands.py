"""`cinn-opt` and `cinn-run`, and our dialects and passes in `xdsl-opt`."""

import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from modules import SOFTMAX, parse

import cinn_xdsl as cinn
from cinn_xdsl.passes.registry import pass_names
from cinn_xdsl.tools import opt, run
from cinn_xdsl.tools.comparing import differing

BIN = Path(sys.executable).parent
FILE = str(SOFTMAX)

LOOKUP = """func.func @lookup(%table: <bf16[k]>, %index: <i32[500]>) -> <bf16[500]> {
  %wide = hlir.cast %index : <i32[500]> -> <i64[500]>
  %y = hlir.gather %table, %wide axis 0 : <bf16[k]>, <i64[500]> -> <bf16[500]>
  func.return %y : <bf16[500]>
}"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lookup.mlir").write_text(str(parse(LOOKUP)))
    Path("text.npy").write_text("1, 2, 3")
    np.save("x.npy", np.zeros((2, 1024), np.float32))
    np.save("doubles.npy", np.zeros((2, 1024)))
    np.save("objects.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:1000])


@pytest.mark.parametrize(
    ("tool", "args", "message"),
    [
        (opt, ["absent.mlir"], "absent.mlir: error: cannot read the file: No such file"),
        (opt, ["."], "cannot read the file: Is a directory"),
        (opt, ["x.npy"], "x.npy:1:1: error: this is not textual IR"),
        (opt, [FILE, "-p", "hlir-fuze"], "there is no pass `hlir-fuze`\ndid you mean hlir-fuse?"),
        (opt, [FILE, "-p", "cinn-cpu{till=fused}"], "bad options for cinn-cpu"),
        (opt, [FILE, "-p", "cinn-cpu{until=3}"], "bad options for cinn-cpu"),
        (opt, [FILE, "-p", "cinn-cpu{until=done}"], "there is no stage 'done'"),
        (opt, [FILE, "-p", "cinn-cpu{until"], "Error parsing pass pipeline"),
        (opt, [FILE, "-t", "wasm"], "invalid choice: 'wasm'"),
        (opt, [FILE, "-t", "mlir{bold=true}"], "bad options for -t"),
        (opt, [FILE, "-t", "c{fast=true}"], "it is -t 'c{simd=false prefix=...}'"),
        (opt, [FILE, "-t", "h{simd=3}"], "bad options for -t h"),
        (opt, [FILE, "-t", "c,h"], "-t takes one format, not c,h"),
        (opt, [FILE, "-t", "c{simd"], "Error parsing pass pipeline"),
        (opt, [FILE, "-o", "absent/out.mlir"], "absent/out.mlir: error: cannot write the file"),
        (opt, [FILE, "--frobnicate"], "unrecognized arguments: --frobnicate\nsee cinn-opt --help"),
        (opt, [FILE, "-p", "mlir-opt{executable=absent}"], "the pass mlir-opt failed: absent is not"),
        (run, [], "no FILE was given"),
        (run, [FILE, "-o", "-"], "cannot write to standard output"),
        (run, [FILE, "--target", "tpu"], "invalid choice: 'tpu'"),
        (run, [FILE, "--input", "x.npy"], "--input takes NAME=x.npy, not 'x.npy'"),
        (run, [FILE, "--input", "x=x.npy", "x=x.npy"], "--input gives `x` twice"),
        (run, [FILE, "--input", "y=x.npy"], "there is no input `y`\nthe inputs are x"),
        (run, [FILE, "--input", "x=absent.npy"], "absent.npy: error: cannot read the file"),
        (run, [FILE, "--input", "x=text.npy"], "text.npy: error: this is not a .npy file"),
        (run, [FILE, "--input", "x=cut.npy"], "cut.npy: error: this is not a .npy file"),
        (run, [FILE, "--input", "x=objects.npy"], "objects.npy: error: this is not a .npy file"),
        (run, [FILE, "--input", "x=doubles.npy"], "must have dtype float32, got float64"),
        (run, [FILE, "--input", "x=x.npy", "--extent", "rows=3"], "--extent makes rows 3, but `x` has 2"),
        (run, [FILE, "--extent", "n=3"], "there is no symbol `n`\nthe symbols are rows"),
        (run, [FILE, "--extent", "rows=-3"], "an extent must be a whole number"),
        (
            run,
            [FILE, "--extent", f"rows={2**62}"],
            "bytes for the input `x` of shape (4611686018427387904, 1024)",
        ),
        (run, [FILE, "--profile"], "the reference target compiles no kernels"),
    ],
)
def test_a_mistake_is_one_error_and_exit_1(tool, args, message, capsys):
    assert tool.main(args if tool is opt else ["--target", "reference", *args]) == 1
    errors = capsys.readouterr().err
    assert message in errors
    assert errors.count("error: ") == 1


def test_list_passes(capsys):
    assert opt.main(["--list-passes"]) == 0
    lines = [list(pair) for pair in re.findall(r"^  ([\w-]+(?:{.*?})?) +(.*)", capsys.readouterr().out, re.M)]
    assert sorted(name.partition("{")[0] for name, _ in lines) == sorted(pass_names())
    assert [
        "cinn-cpu{until=loop passes=...}",
        "Run the rest of the CPU pipeline, from whatever stage the module is in.",
    ] in lines


@pytest.mark.parametrize("tool", [opt, run])
def test_help_is_short_and_has_examples(tool, capsys):
    with pytest.raises(SystemExit, match="0"):
        tool.main(["--help"])
    text = capsys.readouterr().out
    assert f"examples:\n  {tool.COMMAND} " in text and len(text.splitlines()) < 70


def test_code_is_the_same_from_any_route(capsys):
    assert opt.main([FILE, "-p", "hlir-fuse,cinn-cpu{until=sched}", "-o", "sched.mlir"]) == 0
    assert opt.main(["sched.mlir", "-t", "llvm"]) == 0
    assert capsys.readouterr().out == cinn.compile(FILE).source()
    assert opt.main([FILE, "-t", "asm"]) == 0
    assert "cinn_host:" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [["-p", "hlir-fuse", "-p", "cse"], ["-p", "hlir-fuse, cse"]])
def test_every_pass_that_is_named_runs(flags, capsys):
    assert opt.main([FILE, "--time-passes", *flags]) == 0
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()[:2]] == ["hlir-fuse", "cse"]


def test_run_checks_times_and_profiles(capsys):
    assert run.main(["--extent", "rows=5", FILE, "--check", "--bench", "--profile"]) == 0
    text = capsys.readouterr().out
    for expected in ("output0: f32[5, 1024]", "check passed", "us a call", "GB/s"):
        assert expected in text


def test_run_reads_and_writes_arrays():
    table, index = np.arange(7).astype(ml_dtypes.bfloat16), np.arange(500, dtype=">i4") % 7
    np.save("table.npy", table)
    np.save("index.npy", index)
    assert (
        run.main(["lookup.mlir", "--input", "table=table.npy", "--input", "index=index.npy", "-o", "out"])
        == 0
    )
    with np.load("out") as saved:
        assert saved["output0"].tobytes() == table[index].tobytes()


def test_random_inputs_follow_the_seed_and_index_in_range(capsys):
    def printed(seed):
        assert run.main(["lookup.mlir", "--extent", "k=3", "--target", "reference", "--seed", seed]) == 0
        return capsys.readouterr().out

    assert printed("1") == printed("1") != printed("2")


def test_check_fails_on_a_difference(capsys):
    text = """func.func @f(%x: <f32[64]>) -> <f32[64]> {
      %log = hlir.log %x : <f32[64]>
      %y = hlir.exp %log : <f32[64]>
      func.return %y : <f32[64]>
    }"""
    Path("round_trip.mlir").write_text(str(parse(text)))
    assert run.main(["round_trip.mlir", "--check"]) == 0
    assert run.main(["round_trip.mlir", "--check", "--fast-math"]) == 1
    assert "of 64 elements of output0 differ" in capsys.readouterr().err


def test_differences():
    expected = np.float32([1, 1, 0, np.nan, np.inf, np.inf, 1])
    actual = np.float32([1.00001, 1.01, 1e-6, np.nan, np.inf, -np.inf, np.nan])
    assert differing(actual, expected, 1e-4).tolist() == [False, True, False, False, False, True, True]
    assert differing(np.array(2**60), np.array(2**60 + 1), 1e-4)


def test_xdsl_opt_has_our_dialects_and_passes_and_pipes_into_our_tools():
    lowered = subprocess.check_output([BIN / "xdsl-opt", FILE, "-p", "hlir-simplify,cinn-cpu"])
    assert b'cinn.stage = "loop"' in lowered
    assert b"output0: f32[64, 1024]" in subprocess.check_output([BIN / "cinn-run", "-"], input=lowered)


def test_an_error_in_standard_input_quotes_its_line():
    done = subprocess.run([BIN / "cinn-opt", "-"], input="\n  nonsense\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "<stdin>:2:3: error: there is no op nonsense\n  nonsense\n  ^\n"
