"""With `CINN_CPU=x86-64-v4`, `cinn-opt`'s code goes through the system's assembler and C compiler."""

import io
import os
import re
import subprocess

from platforms.awkward import case_of

from cinn_xdsl.tools.c_formats import CSource
from cinn_xdsl.tools.formats import FORMATS


def undefined_symbols(text, language, folder):
    made, flags = folder / "code.o", ["-O2", "-march=x86-64-v4", "-fno-math-errno", "-fno-stack-protector"]
    command = [os.environ.get("CC", "cc"), *flags, "-c", "-x", language, "-", "-o", made]
    subprocess.run(command, input=text, text=True, check=True)
    names = subprocess.check_output(["nm", "--undefined-only", "--just-symbols", made], text=True).split()
    # The linker itself defines that one.
    return set(names) - {"_GLOBAL_OFFSET_TABLE_"}


def test_the_assembly_needs_no_library_of_the_compiler(sweep_seed, tmp_path):
    FORMATS["asm"](case_of(sweep_seed)[-1], output := io.StringIO())
    needed = undefined_symbols(output.getvalue(), "assembler", tmp_path)
    assert [name for name in needed if not re.fullmatch(r"cinn_\w+|mem(cpy|set|move)", name)] == []


def test_the_c_compiles_with_its_builtins(sweep_seed, tmp_path):
    CSource(simd=True).emit(None, case_of(sweep_seed)[-1], output := io.StringIO())
    assert "64-byte" in output.getvalue()
    assert [name for name in undefined_symbols(output.getvalue(), "c", tmp_path) if name[:2] == "__"] == []
