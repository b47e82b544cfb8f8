"""Damaged IR of each stage, and index expressions."""

from __future__ import annotations

import ast
import re
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from expressions import random_expression

from cinn_xdsl.analysis.verification import verify_module, verify_program
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import set_target, stage_of, target_of
from cinn_xdsl.dialects.reading import parse_module, read_module
from fuzzing import corpus, modules
from fuzzing.cases import never_refused, refusing
from fuzzing.text_mutations import mutated

_SYMBOLS = "n", "m", "k"


def _module(stage: str, seed: int, folder: Path) -> None:
    random = Random(seed)
    text = mutated(corpus.sample(stage, seed), random, corpus.written(stage))
    (path := folder / "input.mlir").write_text(text, "utf-8")
    verify_module(module := read_module(path))
    modules.check_text(module)
    verify_program(module)
    modules.check_lowering(module, random)
    # Later stages may say what is unsafe to run, and a changed target may name another processor.
    if stage_of(module) == "hlir" and not re.search(r"sched\.|loop\.", text):
        if not isinstance(target_of(module), Gpu):
            set_target(module, Target.host())
        modules.check_answers(module, random)


def _expression(seed: int, folder: Path) -> None:
    """Python reads the same text, and must give it the same value."""
    random = Random(seed)
    text = random_expression(random, _SYMBOLS, random.randint(1, 4), _SYMBOLS[:2])[1]
    text = ast.unparse(ast.parse(text)).replace("//", "floordiv").replace("%", "mod")
    if random.random() < 0.8:
        text = mutated(text, random)
    (path := folder / "input.mlir").write_text(f"%x = hlir.extent ({text}) : !hlir.tensor<i64[]>", "utf-8")
    op: Any = (module := read_module(path)).body.block.first_op
    with never_refused("the printed expression is refused"):
        assert parse_module(str(module)).is_structurally_equivalent(module), "it reads back as another"
    try:
        tree = ast.parse(f"({text})".replace("floordiv", "//").replace("mod", "%"), mode="eval")
    except SyntaxError:
        return
    for _ in range(4):
        sizes = {symbol: random.randint(1, 50) for symbol in sorted({*_SYMBOLS, *op.value.data.symbols})}
        if (expected := _value(tree.body, sizes)) is not None:
            assert op.value.data.evaluate(sizes) == expected, f"another value than Python's at {sizes}"


def _value(tree: ast.expr, sizes: dict[str, int]) -> int | None:
    """`None` if a divisor is not positive, or if Python means something else by the text."""
    match tree:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            return number
        case ast.Name(name):
            return sizes.get(name)
        case ast.UnaryOp(ast.USub(), operand):
            return None if (value := _value(operand, sizes)) is None else -value
        case ast.BinOp(left, op, right):
            a, b = _value(left, sizes), _value(right, sizes)
            if a is None or b is None:
                return None
            divisions = {ast.FloorDiv: a // b, ast.Mod: a % b} if b > 0 else {}
            return {ast.Add: a + b, ast.Sub: a - b, ast.Mult: a * b, **divisions}.get(type(op))
        case ast.Call(ast.Name("min" | "max" as name), args):
            values = [value for arg in args if (value := _value(arg, sizes)) is not None]
            return (min if name == "min" else max)(values) if len(values) == len(args) else None
    return None


KINDS = {stage: refusing(partial(_module, stage), 12) for stage in corpus.STAGES} | {
    "expression": refusing(_expression, 10)
}
