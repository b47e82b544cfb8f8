"""The flags of `cinn-opt` that show what each pass did."""

from __future__ import annotations

import argparse
import sys

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.passes.watching import PassRun, text_of, timings


class PassPrinter:
    """Prints as the passes run, so that a failure loses nothing.

    Our flags write to standard error, and xDSL's to standard output, as they do in `xdsl-opt`.
    """

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._times: list[tuple[str, float]] = []
        self._before = ""

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--print-ir-after", action="append", default=[], metavar="PASS", help="to stderr; repeatable")
        add("--print-ir-after-all", action="store_true", help="print the IR after each pass, to stderr")
        add("--print-ir-diff", action="store_true", help="print only what each of those passes changed")
        add("--timing", action="store_true", help="print a table of the time in each pass, to stderr")

    @staticmethod
    def is_printing(args: argparse.Namespace) -> bool:
        flags = "print_ir_after", "print_ir_after_all", "print_ir_diff", "print_between_passes", "time_passes"
        return any(getattr(args, flag) for flag in (*flags, "timing"))

    def before(self, name: str, module: ModuleOp) -> None:
        if self._args.print_between_passes and self._times:
            print(f"IR after {self._times[-1][0]}:\n{self._text(module)}")
        if self._args.print_ir_diff and self._is_shown(name):
            self._before = self._text(module)

    def after(self, name: str, module: ModuleOp, seconds: float) -> None:
        self._times.append((name, seconds))
        if self._args.time_passes:
            print(f"Pass {name} took {seconds} seconds")
        if self._is_shown(name):
            text = self._text(module)
            if self._args.print_ir_diff:
                sys.stderr.write(PassRun(name, seconds, self._before, text).diff or f"// {name}: no change\n")
            else:
                sys.stderr.write(f"// IR after {name}\n{text}")

    def never_shown(self) -> list[str]:
        """The passes that `--print-ir-after` names, but that have not run."""
        ran = {name for name, _ in self._times}
        return [name for name in self._args.print_ir_after if name not in ran]

    def finish(self) -> None:
        if self._args.timing:
            print(timings(self._times), file=sys.stderr)

    def _is_shown(self, name: str) -> bool:
        chosen = self._args.print_ir_after
        return bool(
            self._args.print_ir_after_all or name in chosen or (self._args.print_ir_diff and not chosen)
        )

    def _text(self, module: ModuleOp) -> str:
        return text_of(module, self._args.print_op_generic, self._args.print_debuginfo)
