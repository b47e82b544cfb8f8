"""From the C back end's source to an executable, which runs on our pool of threads instead of OpenMP's."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Sequence
from string import Template

from cinn_xdsl.base import natives
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import engine
from cinn_xdsl.runtime.c import NATIVE_PARAMETERS
from cinn_xdsl.runtime.compilers import work_folder
from cinn_xdsl.runtime.executable import Executable
from cinn_xdsl.runtime.signature import HOST_FUNCTION, Signature

# The object is loaded with no linker, so it may call only what this process already has.
_FLAGS = "-std=gnu11 -c -pipe -fPIC -fno-math-errno -fno-stack-protector -fno-asynchronous-unwind-tables"
_X86_FEATURES = "sse4.1 sse4.2 popcnt avx avx2 fma f16c bmi bmi2 avx512f avx512bw avx512dq avx512vl"
_HINT = "install GCC 12 or later, or Clang, or name one in $CC"

# The entry point gets two more parameters, for the hooks that time each launch and that check for signals.
_WRAPPER = Template("""\
#include <stdint.h>
void cinn_tick(int64_t *ticks, int64_t launch);
#define CINN_TICK(launch) if (cinn_ticks) cinn_tick(cinn_ticks, launch)
int cinn_interrupted(int64_t *clock, int64_t work);
#define CINN_STOPS_AFTER(work) cinn_interrupted(cinn_clock, work)
#define CINN_LAUNCH cinn_launch
#define CINN_NATIVE(name) cinn_native_##name
#define CINN_ARRAY
$array_type
$natives
#define $entry(...) $entry(__VA_ARGS__, int64_t *cinn_ticks, int64_t *cinn_clock)
#line 1 "kernels.c"
$source
#undef $entry
int $host(const int64_t *frame) {
    return $entry($arguments, (int64_t *)frame[$ticks], (int64_t[2]){0});
}
""")


def build(
    source: str, entry: str, symbols: Sequence[str], signature: Signature, target: Target, opt_level: int
) -> Executable:
    """`entry` is the source's entry point, and `symbols` are the native kernels that it calls."""
    engine.require_runnable(target)
    # The frame holds the inputs, the constants, the outputs, the scratch, the ticks and then the sizes.
    inputs, constants = len(signature.inputs), len(signature.constants)
    arrays = inputs + constants + len(signature.outputs)
    pointers = [
        f"(void *)frame[{slot}]"
        for slot in range(arrays + 1)
        if slot - inputs - constants not in signature.written
    ]
    pointers[inputs : inputs + constants] = [f"(const void *const *)frame + {inputs}"] * bool(constants)
    sizes = [f"frame[{arrays + 2 + slot}]" for slot in range(len(signature.symbols))]
    wrapped = _WRAPPER.substitute(
        source=source,
        entry=entry,
        host=HOST_FUNCTION,
        arguments=", ".join([*pointers[:-1], *sizes, pointers[-1]]),
        ticks=arrays + 1,
        array_type=natives.ARRAY_TYPE,
        natives="\n".join(
            f'int32_t CINN_NATIVE({name})({NATIVE_PARAMETERS}) __asm__("{natives.LINK_PREFIX}{name}");'
            for name in symbols
        ),
    )
    code = _object_code(wrapped, [f"-O{min(opt_level, 2)}", *machine_flags(target)])
    return Executable.from_object_code(code, signature, target, opt_level)


def machine_flags(target: Target) -> list[str]:
    """The features that `target` lists and no others, whatever the compiler's default."""
    if not target.is_x86:
        # An outlined atomic is a function of the compiler's static library.
        return ["-march=armv8-a" + "+lse" * target.has("lse"), "-mno-outline-atomics"]
    return ["-march=x86-64", *(f"-m{name}" for name in _X86_FEATURES.split() if target.has(name))]


def _object_code(source: str, flags: Sequence[str]) -> bytes:
    name = os.environ.get("CC", "").strip() or "cc"
    with work_folder() as folder:
        output = folder / "kernels.o"
        try:
            command = [*shlex.split(name), *_FLAGS.split(), *flags, "-x", "c", "-", "-o", str(output)]
            done = subprocess.run(
                command, input=source, capture_output=True, encoding="utf-8", errors="replace"
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            message = f'target="c" needs a C compiler, and cannot run `{name}`: {reason}'
            raise CinnError(message, hint=_HINT) from None
        if done.returncode or not output.exists():
            complaints = "".join(f"\n{line}" for line in done.stderr.splitlines()[:30])
            raise CinnError(
                f"`{name}` cannot compile the generated C{complaints and ':'}{complaints}", hint=_HINT
            )
        return output.read_bytes()
