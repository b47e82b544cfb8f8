"""`cinn-run`: compiles textual IR or a model, runs it, and checks or times it."""

from __future__ import annotations

import argparse
import statistics
import sys
import timeit
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.api.compiling import compile
from cinn_xdsl.api.models import format_of
from cinn_xdsl.api.modules import checked_module, pin_shapes
from cinn_xdsl.api.options import TARGETS, CompileOptions
from cinn_xdsl.api.program import Program
from cinn_xdsl.api.progress import showing_progress
from cinn_xdsl.api.tuning import DEFAULT_SECONDS
from cinn_xdsl.api.tuning.progress import collect_outcomes
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.tools.common import exit_status, load_file, pairs_of, read_input, usage_error
from cinn_xdsl.tools.comparing import tolerance_for
from cinn_xdsl.tools.inputs import DEFAULT_EXTENT, make_inputs
from cinn_xdsl.tools.models import add_model_flags, model_with_inputs, partition_options, pinned_shapes
from cinn_xdsl.tools.outputs import check, save, show

COMMAND = "cinn-run"

Arrays = Mapping[str, NDArray[Any]]

_BENCH_ROUNDS, _BENCH_ROUND_SECONDS = 9, 0.02

_DESCRIPTION = """\
Compile a model, or textual IR at any stage, run it, and print its outputs.
Inputs that are not given are random: normal floats, and integers that are small enough to be indices."""

_EXAMPLES = """\
examples:
  cinn-run softmax.mlir --check                        compare with NumPy on random inputs
  cinn-run softmax.mlir --extent rows=4096 --bench     time it at one size
  cinn-run softmax.mlir --tune 30 --bench              search for a faster schedule, and keep it
  cinn-run softmax.mlir --input x=x.npy -o out.npz     run it on your own data
  cinn-run model.onnx --extent batch_size=8 --bench    time an ONNX or Paddle model
  cinn-run model.onnx --deny Softmax -o out.npz        leave those nodes to ONNX Runtime"""

_TARGET_HELP = (
    "`cuda-sim` runs the CUDA kernels without a GPU; `reference` runs each op in NumPy (default: cpu)"
)
_TUNE_HELP = (
    f"search for faster schedules, and record them for later compiles (default: {DEFAULT_SECONDS:g} s)"
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        COMMAND,
        usage="%(prog)s FILE [--input NAME=x.npy ...] [--check] [--bench] [--profile] [-o OUT.npz] [options]",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.error = usage_error(COMMAND)  # type: ignore[method-assign, assignment]
    add = parser.add_argument
    pairs: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    add("file", metavar="FILE", nargs="?", help="textual IR or a model; `-` reads standard input")
    add("--input", **pairs, metavar="NAME=x.npy", help="read an input from a file")
    add("--extent", **pairs, metavar="SYMBOL=N", help=f"for random inputs (default: {DEFAULT_EXTENT})")
    add_model_flags(parser)
    add("--seed", type=int, default=0, help="for random inputs (default: 0)")
    add("--target", choices=TARGETS, default="cpu", help=_TARGET_HELP)
    add("--opt-level", type=int, choices=range(4), help="LLVM's effort (default: the module's, or 2)")
    add("--fast-math", action="store_true", default=None, help="allow rewrites that change results")
    off: dict[str, Any] = {"dest": "grid_reduce", "action": "store_false", "default": None}
    add("--no-grid-reduce", **off, help="never split a reduction across the blocks of one launch")
    add("--load", action="append", default=[], metavar="FILE.py", help="run a file of kernels or passes")
    add("-p", "--passes", action="append", help="run these passes of your own too, each at its stage")
    add("--tune", nargs="?", const=True, default=False, metavar="SECONDS", help=_TUNE_HELP)
    add("--check", action="store_true", help="compare with the reference evaluator; exit 1 on a difference")
    add("--bench", action="store_true", help="time the whole call")
    add("--profile", action="store_true", help="give each kernel's time, GB/s and GFLOP/s")
    add("-o", "--output", metavar="OUT.npz", help="save the outputs by name, instead of printing them")
    return parser


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    args = parser.parse_args(argv)
    # A flag that takes several pairs also swallows a FILE that comes right after them.
    for words in (args.input, args.extent):
        if args.file is None and (strays := [word for word in words[1:] if "=" not in word]):
            args.file = strays[0]
            words.remove(args.file)
    if isinstance(word := args.tune, str):
        try:
            args.tune = float(word)
        except ValueError:
            if args.file is not None:
                parser.error(f"--tune takes a number of seconds, not {word!r}")
            args.file, args.tune = word, True
    if args.file is None:
        parser.error("no FILE was given")
    if args.output == "-":
        parser.error("-o takes the name of a file, and cannot write to standard output")
    if args.profile and args.target == "reference":
        parser.error("the reference target compiles no kernels, so --profile needs --target cpu")
    if args.seed < 0:
        parser.error(f"--seed must not be negative, but is {args.seed}")
    args.input = pairs_of(args.input, "--input", "NAME=x.npy")
    extents = pairs_of(args.extent, "--extent", "SYMBOL=N")
    if bad := [value for value in extents.values() if not value.isdecimal()]:
        parser.error(f"an extent must be a whole number, not {bad[0]!r}")
    args.extent = {symbol: int(value) for symbol, value in extents.items()}
    return args


def _run(argv: Sequence[str] | None) -> int:
    args = _parse_arguments(argv)
    for path in args.load:
        load_file(path)
    names = "target", "opt_level", "fast_math", "grid_reduce", "passes"
    options = {name: value for name in names if (value := getattr(args, name)) is not None}
    shapes, inputs = pinned_shapes(args.shape), None
    lists = partition_options(args)
    with showing_progress():
        if format_of(args.file) is not None:
            module, inputs = model_with_inputs(args.file, shapes, args.input, args.extent, args.seed, lists)
            lists = lists.after_import()
        else:
            module = parse_module(*read_input(args.file))
            if shapes:
                pin_shapes(module := checked_module(module), shapes)
        options.update(allow=lists.allow, deny=lists.deny)
        program = compile(module, **options)
    if args.check and (op := next((op for op in module.walk() if "ordered" in op.properties), None)):
        message = "--check cannot compare two runs of a program with a random op, or another that is ordered"
        raise CinnValueError(message, place=place_of(op))
    reference = compile(module, target="reference") if args.check else None
    if inputs is None:
        inputs = make_inputs(module, program._signature.inputs, args.input, args.extent, args.seed)
    # Only now, so that no mistake in the arguments waits for the search to end.
    if args.tune is not False:
        program = _tuned(module, args.tune, options)
    try:
        outputs = program.run(_spared(program, inputs))
    except CinnError as error:
        made_up = [f"{name}{list(array.shape)}" for name, array in inputs.items() if name not in args.input]
        if made_up and format_of(args.file) is not None and error.hint is None:
            error.hint = f"these inputs are made up: {', '.join(made_up)}; choose with --extent or --input"
        raise
    if args.output is not None:
        save(outputs, args.output)
    show(outputs, with_values=not (args.output or args.check or args.bench or args.profile))
    if reference is not None and not check(
        outputs, reference.run(_spared(reference, inputs)), tolerance_for(module)
    ):
        return 1
    if args.bench:
        print(_bench(program, _spared(program, inputs), args.target))
    if args.profile:
        print(program.profile(**inputs))
    return 0


def _spared(program: Program, inputs: Arrays) -> Arrays:
    """The inputs, with copies of those that the program writes to."""
    written = [program._signature.inputs[at].name for at in program._write_backs.values()]
    return {name: array.copy() if name in written else array for name, array in inputs.items()}


def _tuned(module: ModuleOp, budget: bool | float, options: Mapping[str, Any]) -> Program:
    with collect_outcomes() as outcomes:
        program = compile(module, tune=budget, **options)
    for outcome in outcomes:
        print(f"tuned {outcome}")
    if not outcomes:
        print("tuned nothing: a kernel is left alone if it has a schedule already, or if a warning names it")
    return program


def _bench(program: Program, inputs: Arrays, target: str) -> str:
    timer = timeit.Timer(_whole_call(program, list(inputs.values()), target))
    calls = max(1, int(_BENCH_ROUND_SECONDS / timer.timeit(1)))
    times = [seconds / calls * 1e6 for seconds in timer.repeat(_BENCH_ROUNDS, calls)]
    return (
        f"time: {statistics.median(times):.2f} us a call "
        f"(the median of {_BENCH_ROUNDS} rounds of {calls} calls; the best was {min(times):.2f} us)"
    )


def _whole_call(program: Program, arrays: Sequence[NDArray[Any]], target: str) -> Callable[[], object]:
    """On a GPU, the arrays stay there, and the call lasts until its kernels have finished."""
    tensors = [at for at, spec in enumerate(program.inputs.values()) if spec is not None]
    if not CompileOptions(target).is_for_gpu or not tensors:
        return lambda: program(*arrays)
    from cinn_xdsl.runtime.cuda.array import DeviceArray

    on_device = {at: DeviceArray.from_numpy(arrays[at], target) for at in tensors}
    given = [on_device.get(at, array) for at, array in enumerate(arrays)]

    def call() -> None:
        program(*given)
        # The kernels run on the stream of their inputs.
        on_device[tensors[0]].synchronize()

    return call


def _show_warning(shown: set[str], message: Warning | str, *details: object) -> None:
    """Each once, and without our own line of source."""
    if str(message) not in shown:
        shown.add(str(message))
        print(f"{COMMAND}: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    with warnings.catch_warnings():
        warnings.showwarning = partial(_show_warning, set())
        return exit_status(COMMAND, lambda: _run(argv))


if __name__ == "__main__":
    sys.exit(main())
