"""The two suites of formulas, by name."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import awkward
import workloads
from numpy.typing import NDArray

Arrays: TypeAlias = Sequence[NDArray[Any]]

SUITES = {"workloads": workloads, "awkward": awkward}
NAMES = [name for suite in SUITES.values() for name in suite.NAMES]


def suite_of(name: str) -> ModuleType:
    return next(suite for suite in SUITES.values() if name in suite.NAMES)


def formula(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(suite_of(name), name)
    return function


def inputs(name: str) -> Arrays:
    arrays: Arrays = suite_of(name).inputs(name)
    return arrays


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", nargs="?", choices=SUITES, default="workloads", help="default: %(default)s")
    add("-w", "--workloads", nargs="+", choices=NAMES, metavar="NAME", help="only these, of either suite")


def chosen(options: argparse.Namespace) -> list[str]:
    names: list[str] = options.workloads or SUITES[options.suite].NAMES
    return names
