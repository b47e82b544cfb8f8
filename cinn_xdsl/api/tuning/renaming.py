"""Carries scripts over to a kernel that differs only in its names."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import SymbolRefAttr

from cinn_xdsl.api.tuning.keys import Structure
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import ConditionsAttr, WordAttr, substitute_in
from cinn_xdsl.schedule.script import Interpreter, bucket_of


def carried_over(
    scripts: Sequence[sched.ScriptOp], source: sched.KernelOp, kernel: sched.KernelOp
) -> list[sched.ScriptOp]:
    """Copies of the scripts of `source` that do the same to `kernel`. It raises if a step is refused."""
    theirs, ours = Structure(source), Structure(kernel)
    if theirs.words != ours.words:
        raise CinnValueError("it holds another kernel than the one that it is named after")
    symbols, copies = dict(zip(theirs.symbols, ours.symbols)), list[sched.ScriptOp]()
    for number, script in enumerate(scripts):
        copy = script.clone()
        copy.kernel = SymbolRefAttr(kernel.label)
        copy.conditions = ConditionsAttr(tuple(c.substitute(symbols) for c in script.conditions.data))
        old = Interpreter(bucket_of(source, script.conditions.data, scripts[:number]))
        new = Interpreter(bucket_of(kernel, copy.conditions.data, copies))
        if _names(old) != _names(new) or any(name != other for name, other in symbols.items()):
            _rename_steps(script, copy, old, new, symbols)
        copies.append(copy)
    return copies


def _names(interpreter: Interpreter) -> list[str]:
    return [*interpreter.editor.loops, *interpreter.editor.blocks]


def _rename_steps(
    script: sched.ScriptOp, copy: sched.ScriptOp, old: Interpreter, new: Interpreter, symbols: dict[str, str]
) -> None:
    """Steps name what they make after what they take. So both scripts run, and what they make is paired."""
    for step, renamed in zip(script.steps, copy.steps):
        variables = dict(zip(old.editor.loops, new.editor.loops))
        labels = dict(zip(old.editor.blocks, new.editor.blocks))
        old.run(step)
        substitute_in(renamed, symbols | variables)
        if isinstance(renamed, sched.GetLoopOp | sched.GetBlockOp):
            names = variables if isinstance(renamed, sched.GetLoopOp) else labels
            renamed.title = WordAttr(names[renamed.title.data])
        new.run(renamed)
        for handle in renamed.results:
            made = new.payload[handle]
            assert isinstance(made, sched.ForOp | sched.BlockOp)
            handle.name_hint = (made.var if isinstance(made, sched.ForOp) else made.label).replace(".", "_")
