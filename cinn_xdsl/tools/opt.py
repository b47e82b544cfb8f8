"""`cinn-opt`: runs passes on textual IR or a model, and prints IR or code."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib.metadata import version
from io import BytesIO
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.universe import Universe
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

from cinn_xdsl.analysis.verification import verify_module
from cinn_xdsl.api.models import format_of
from cinn_xdsl.api.progress import showing_progress
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.dialects.weight_files import write_weights
from cinn_xdsl.passes import lookup
from cinn_xdsl.passes.joining import run_where_named
from cinn_xdsl.passes.pipelines import PIPELINE, CinnCpu, CinnCuda
from cinn_xdsl.passes.registry import load_pass, pass_names
from cinn_xdsl.passes.running import watched_by
from cinn_xdsl.tools.c_formats import FORMATS as C_FORMATS
from cinn_xdsl.tools.common import describe, exit_status, load_file, open_output, read_input, usage_error
from cinn_xdsl.tools.formats import FORMATS
from cinn_xdsl.tools.models import add_model_flags, model_module, partition_options, pinned_shapes
from cinn_xdsl.tools.watching import PassPrinter
from cinn_xdsl.universe import UNIVERSE

COMMAND = "cinn-opt"
_SEPARATOR = "// -----"

_DESCRIPTION = """\
Run passes on textual IR or a model, and print the result. The IR is verified before and after each pass.
It goes through the stages hlir, fused, sched and loop, and the input may be at any of them."""

_EXAMPLES = """\
examples:
  cinn-opt softmax.mlir                                check it, and print it back
  cinn-opt softmax.mlir -p hlir-decompose,cse          run two passes
  cinn-opt softmax.mlir -p 'cinn-cpu{until=fused}'     see what fuses
  cinn-opt softmax.mlir -p cinn-cpu --print-ir-diff    see what each pass changes
  cinn-opt softmax.mlir --load mine.py -p my-pass      run a pass of your own
  cinn-opt softmax.mlir -t 'c{simd=true}'              print C with vectors; -t h prints its header
  cinn-opt softmax.mlir -t cuda                        print the CUDA C, which needs no GPU
  cinn-opt model.onnx -o model.mlir                    import it; the weights go to model.mlir.npz
  cinn-opt softmax.mlir -p cinn-cpu | cinn-opt -t asm  print the loops, and resume from them"""

# For the flags whose help in xDSL is missing, or lists every pass that it has.
_HELP = {
    "input_file": ("FILE", "textual IR or a model; `-` or nothing reads standard input"),
    "passes": ("PIPELINE", "passes, with commas between and options in braces; see --list-passes"),
    "target": ("FORMAT", "mlir (the default), dot for the fusions, or code, after the rest of the pipeline"),
    "output_file": ("OUT", "write here instead of to standard output"),
    "frontend": ("NAME", "read FILE with this xDSL front end instead of as textual IR"),
    "disable_verify": (None, "do not verify the IR; a pass may then crash"),
    "shrink": (None, argparse.SUPPRESS),
}


@cache
def _installed() -> Universe:
    return Universe.get_multiverse()


class _Store(argparse.Action):
    """argparse's usual action, except that pipelines add up."""

    def __call__(self, parser: object, args: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if self.dest == "passes" and args.passes:
            value = f"{args.passes},{value}"
        setattr(args, self.dest, value)


class CinnOpt(xDSLOptMain):
    """xDSL's driver, with our reader and verifier, which report a line instead of a traceback."""

    version_format = f"{COMMAND} {version('cinn-xdsl')}, on xDSL {{xdsl_version}}"

    def register_all_dialects(self) -> None:
        for name, load in (_installed().all_dialects | UNIVERSE.all_dialects).items():
            self.ctx.register_dialect(name, load)

    def register_all_frontends(self) -> None:
        self.available_frontends.update(_installed().all_frontends)

    def register_all_passes(self) -> None:
        self.available_passes.update(_installed().all_passes | UNIVERSE.all_passes)

    def register_all_targets(self) -> None:
        self.available_targets.update(mlir=_installed().all_targets["mlir"], **FORMATS)

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        add = arg_parser.add_argument
        add("--list-passes", action="store_true", help="describe each pass, and exit")
        add("--load", action="append", default=[], metavar="FILE.py", help="make its passes known to -p")
        add_model_flags(arg_parser)
        PassPrinter.add_flags(arg_parser)
        # With xDSL's own definition, a second -p silently replaces the first.
        arg_parser.register("action", None, _Store)
        super().register_all_arguments(arg_parser)
        for action in arg_parser._actions:
            action.metavar, action.help = _HELP.get(action.dest, (action.metavar, action.help))
        arg_parser.prog, arg_parser.epilog = COMMAND, _EXAMPLES
        formats = "|".join(self.available_targets)
        arg_parser.usage = f"%(prog)s FILE [-p PIPELINE] [-t {formats}] [-o OUT] [options]"
        arg_parser.formatter_class = argparse.RawDescriptionHelpFormatter
        arg_parser.error = usage_error(COMMAND)  # type: ignore[method-assign, assignment]

    def setup_pipeline(self) -> None:
        for file in self.args.load:
            load_file(file)
        self.pipeline = PassPipeline(tuple(lookup.parse_passes(self.args.passes, self.available_passes)))
        for name in self.args.print_ir_after:
            if issubclass(lookup.find_pass(name, self.available_passes), CinnCpu | CinnCuda):
                hint = "name a pass within it, from --list-passes, or use --print-ir-after-all"
                raise CinnValueError(f"--print-ir-after takes a pass, and {name} is a pipeline", hint=hint)
        _check_format(self.args.target)

    def run(self) -> None:
        if self.args.list_passes:
            print(_pass_list())
            return
        file = self.args.input_file or "-"
        options = partition_options(self.args)
        readers: list[Callable[[], ModuleOp]]
        if format_of(file) is not None and self.args.frontend is None:
            readers = [partial(model_module, file, pinned_shapes(self.args.shape), options)]
            options = options.after_import()
        else:
            text, file = read_input(file)
            chunks = _chunks(text) if self.args.split_input_file else [text]
            readers = [partial(self._parse, chunk, file) for chunk in chunks]
        modules, outputs = [], []
        for read in readers:
            try:
                with showing_progress(not PassPrinter.is_printing(self.args)):
                    module = read()
                    if options.selection:
                        # Importing it would slow the start of every other command.
                        from cinn_xdsl.passes.hlir_partition import partition_module

                        partition_module(module, options.selection)
                    outputs.append(self._process(module))
                modules.append(module)
            except CinnError as error:
                if not (self.args.verify_diagnostics or self.args.parsing_diagnostics):
                    raise
                outputs.append(describe(COMMAND, error) + "\n")
        result = f"{_SEPARATOR}\n".join(outputs)
        if self.args.output_file in (None, "-"):
            sys.stdout.write(result)
            return
        with open_output(self.args.output_file, "w") as stream:
            stream.write(result)
        if self.args.target == "mlir" and os.path.isfile(self.args.output_file):
            write_weights(ModuleOp(modules), self.args.output_file)

    def _parse(self, text: str, file: str) -> ModuleOp:
        if self.args.frontend in (None, "mlir"):
            module = parse_module(text, file, self.ctx, implicit_module=not self.args.no_implicit_module)
        else:
            module = self.parse_chunk(BytesIO(text.encode()), self.args.frontend) or ModuleOp([])
        if not self.args.disable_verify:
            verify_module(module)
        if self.args.shape:
            # It imports the whole compiler, which single passes do not need.
            from cinn_xdsl.api.modules import pin_shapes

            pin_shapes(module, pinned_shapes(self.args.shape))
        return module

    def _process(self, module: ModuleOp) -> str:
        with watched_by(printer := PassPrinter(self.args)):
            try:
                self.apply_passes(module)
                result = self.output_resulting_program(module)
            except DiagnosticException as error:
                raise CinnValueError(str(error)) from None
        printer.finish()
        for name in printer.never_shown():
            print(f"{COMMAND}: warning: --print-ir-after names {name}, which did not run", file=sys.stderr)
        return result

    def apply_passes(self, prog: ModuleOp) -> None:
        for each in self.pipeline.passes:
            if isinstance(each, CinnCpu | CinnCuda):
                # The passes within it are verified and shown, each by itself.
                each.apply(self.ctx, prog)
            else:
                run_where_named(each, self.ctx, prog, verify=not self.args.disable_verify)


def _check_format(text: str) -> None:
    spec, *others = parse_pipeline(text)
    if others:
        raise CinnValueError(f"-t takes one format, not {text}", hint="run the command once for each")
    if spec.name in C_FORMATS:
        kind = C_FORMATS[spec.name]()
        try:
            kind.from_spec(spec)
        except ValueError as error:
            hint = f"with the defaults, it is -t '{lookup.usage_of(kind)}'"
            raise CinnValueError(f"bad options for -t {spec.name}: {error}", hint=hint) from None
    elif spec.parameters:
        raise CinnValueError(f"bad options for -t: {text}", hint=f"{spec.name} takes none")


def _chunks(text: str) -> Iterator[str]:
    """The parts between separators, each after enough empty lines to keep its line numbers."""
    line = 0
    for chunk in text.split(_SEPARATOR):
        yield "\n" * line + chunk
        line += chunk.count("\n")


def _summary(kind: type[ModulePass]) -> str:
    stage = getattr(kind, "stage", None)
    return f"{lookup.usage_of(kind):35} {f'({stage}) ' if stage else ''}{lookup.help_of(kind)}".rstrip()


def _working_plug_ins() -> Iterator[type[ModulePass]]:
    for name, entries in sorted(lookup.plug_ins().items()):
        try:
            yield lookup.load_plug_in(name, entries)
        except CinnError as error:
            print(describe(COMMAND, error).replace("error:", "warning:", 1), file=sys.stderr)


def _pass_list() -> str:
    staged = {name for names in PIPELINE.values() for name in names}
    groups = {
        "pipelines and other passes": [load_pass(name) for name in pass_names() if name not in staged],
        **{f"to the {stage} stage": list(map(load_pass, names)) for stage, names in PIPELINE.items()},
        "from plug-ins": list(_working_plug_ins()),
        "from --load": list(lookup.LOADED.values()),
    }
    sections = (
        "\n".join([f"{title}:", *(f"  {_summary(kind)}" for kind in kinds)])
        for title, kinds in groups.items()
        if kinds
    )
    return "\n\n".join([*sections, "xDSL's other passes work too: see xdsl-opt --help."])


def main(argv: Sequence[str] | None = None) -> int:
    def job() -> int:
        try:
            tool = CinnOpt(_DESCRIPTION, argv)
        except ArgSpecParseError as error:
            raise CinnValueError(str(error).rstrip(), hint=f"see {COMMAND} --help") from None
        tool.run()
        return 0

    return exit_status(COMMAND, job)


if __name__ == "__main__":
    sys.exit(main())
