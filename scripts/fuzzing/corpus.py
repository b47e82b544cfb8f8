"""The IR that is mutated: that of the FileCheck tests, the docs and the generators, at each stage."""

from __future__ import annotations

import io
import re
from contextlib import suppress
from functools import cache, lru_cache
from random import Random

import numpy as np
import random_branches
import random_graphs
import random_loops
import random_updates
from xdsl.printer import Printer

import cinn_xdsl as cinn
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.dialects.weight_files import weights_of
from cinn_xdsl.passes.pipelines import compile_for
from fuzzing import TESTS

# Each stage, with what shows that a text has reached it.
STAGES = {"hlir": "", "fused": r"hlir\.fusion", "sched": r"sched\.", "loop": r"loop\.(?!buffer)"}

# Lowering a text costs more than trying a mutant of it, so this many seeds in a row share one.
_SEEDS_FOR_A_TEXT = 64
_LONGEST = 8000


def sample(stage: str, seed: int) -> str:
    """A text of that stage: as someone wrote it, or as the compiler prints it."""
    if (random := Random(f"sample {seed}")).random() < 0.3:
        return random.choice(written(stage))
    # The generic form can say what an op's own syntax cannot.
    return _lowered(stage, seed // _SEEDS_FOR_A_TEXT)[random.random() < 0.2]


@lru_cache(len(STAGES))
def _lowered(stage: str, seed: int) -> tuple[str, str]:
    random = Random(f"{stage} {seed}")
    while True:
        source = (
            random.choice(written("hlir")) if random.random() < 0.7 else _generated(random.getrandbits(32))
        )
        if forms := _printed(source, stage, stage in ("sched", "loop") and random.random() < 0.3):
            return forms


@cache
def written(stage: str) -> list[str]:
    files = sorted([*TESTS.glob("filecheck/**/*.mlir"), *TESTS.parent.glob("examples/*.mlir")])
    texts = [part for file in files for part in re.split(r"(?m)^// -----$", file.read_text())]
    for page in sorted(TESTS.parent.glob("docs/*.md")):
        texts += re.findall(r"(?s)```mlir\n(.*?)```", page.read_text())
    texts = [re.sub(r"(?m)^ *(//.*)?\n", "", text) for text in texts]
    return [text for text in texts if text and _stage_of(text) == stage]


def _stage_of(text: str) -> str:
    return [stage for stage, sign in STAGES.items() if re.search(sign, text)][-1]


def _generated(seed: int) -> str:
    if seed % 8 == 0:
        return str(random_branches.Network(seed).module)
    if seed % 8 < 3:
        return str((random_loops if seed % 2 else random_updates).Generator(seed).module())
    graph, names = random_graphs.Graph(seed), {"np": np}
    exec(graph.source, names)
    return str(cinn.jit(names["graph"]).trace(*(value.array for value in graph.inputs)))


def _printed(source: str, stage: str, for_gpu: bool) -> tuple[str, str] | None:
    """In the ops' own syntax and in the generic one, unless it is invalid, long or has weights."""
    with suppress(cinn.CinnError):
        module, generic = parse_module(source), io.StringIO()
        if weights_of(module) or len(source) > _LONGEST / 2:
            return None
        # A fixed machine, so that a seed makes the same text on every host.
        compile_for(Gpu() if for_gpu else Target(), module, until=stage)
        Printer(generic, print_generic_format=True).print_op(module)
        if len(text := str(module)) <= _LONGEST:
            return text, generic.getvalue()
    return None
