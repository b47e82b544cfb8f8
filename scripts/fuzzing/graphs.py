"""Valid programs from the generators of `tests/random_*.py`, which compare with NumPy or the reference."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import random_branches
import random_formulas
import random_graphs
import random_loops
import random_networks
import random_python_loops
import random_schedules
import random_updates
import random_writes

import cinn_xdsl as cinn
from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.dialects.reading import parse_module
from fuzzing.cases import Kind

# The other targets run a C compiler, which costs several times as much.
_TARGET_SHARES = {"cpu": 1, "c": 0.02, "cuda-sim": 0.01}


def _graph(target: str, seed: int, folder: Path) -> bool:
    graph = random_graphs.Graph(seed)
    inputs = "".join(f"# {each.name}: {each.array.dtype}{list(each.array.shape)}\n" for each in graph.inputs)
    (folder / "graph.py").write_text(inputs + graph.source)
    return bool(random_graphs.check(seed, thorough=seed % 20 == 1, target=target))


def _writes(target: str, seed: int, folder: Path) -> bool:
    (folder / "writes.py").write_text(random_writes.program(seed))
    return bool(random_writes.check(seed, target))


def _updates(target: str, seed: int, folder: Path) -> bool:
    (folder / "updates.mlir").write_text(str(random_updates.Generator(seed).module()))
    return _stages_verify(random_updates.check(seed, target), seed)


def _loops(target: str, seed: int, folder: Path) -> bool:
    (folder / "loops.mlir").write_text(str(random_loops.Generator(seed).module()))
    return _stages_verify(random_loops.check(seed, target), seed)


def _stages_verify(program: cinn.Program, seed: int) -> bool:
    stage = ("fused", "sched", "loop")[seed % 3]
    verify_program(parse_module(program.ir(stage), f"{stage}.mlir"))
    return True


def _python_loop(target: str, seed: int, folder: Path) -> bool:
    (folder / "loop.py").write_text(random_python_loops.source_of(seed, budget=100))
    random_python_loops.check(seed, target, budget=100)
    return True


def _network(target: str, seed: int, folder: Path) -> bool:
    random_networks.check(seed, target)
    return True


def _branches(seed: int, folder: Path) -> bool:
    (folder / "branches.mlir").write_text(str(random_branches.Network(seed).module))
    random_branches.check(seed)
    return True


def _formula(target: str, seed: int, folder: Path) -> bool:
    return bool(random_formulas.check(seed, target))


def _schedule(target: str, seed: int, folder: Path) -> bool:
    names, counts = sorted(random_schedules.REFERENCES), Counter[str]()
    random_schedules.try_schedule(names[seed % len(names)], seed, [target], counts)
    return bool(counts["compiled"])


_GENERATORS: dict[str, tuple[Callable[[str, int, Path], bool], float]] = {
    "numpy": (_graph, 70),
    "writes": (_writes, 10),
    "networks": (_network, 5),
    "formulas": (_formula, 4),
    "updates": (_updates, 3),
    "loops": (_loops, 1.5),
    "python-loops": (_python_loop, 1),
    "schedules": (_schedule, 1),
}

KINDS = {
    name if target == "cpu" else f"{name}:{target}": Kind(partial(check, target), share * target_share)
    for name, (check, share) in _GENERATORS.items()
    for target, target_share in _TARGET_SHARES.items()
} | {"branches": Kind(_branches, 1.5)}
