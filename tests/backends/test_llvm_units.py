"""A module that is compiled in units, on several threads."""

import re

import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl.backends.llvm import units
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import archives, engine

# The large angles need a routine that is never inlined, and its table.
X = np.linspace(-1e9, 1e9, 64 * 64).reshape(64, 64)


def waves(x):
    """Its kernels share `sin`."""
    return np.sin(x).sum(axis=0), np.sin(np.sort(x))


@pytest.fixture(autouse=True)
def a_unit_for_each_function(monkeypatch):
    monkeypatch.setattr(units, "_LEAST_CHARACTERS", 1)
    monkeypatch.setattr(units, "_MOST_UNITS", 10**9)


@pytest.fixture(scope="module")
def source():
    return cinn.jit(waves).compile(X[:32]).source()


def instructions(llvm_ir):
    """Those of each function, without the names of labels and constants."""
    found = re.findall(r"(?ms)^(cinn\.\S+):\n(.*?)^\.Lfunc_end", engine.assembly(llvm_ir, Target.host()))
    return {name: re.sub(r"\.L[\w.]+|@PLT", "", text) for name, text in found}


def test_a_program_of_many_units_runs_and_is_saved(tmp_path):
    program = cinn.jit(waves).compile(X)
    assert len(archives.members(program._instance.image.code)) > 4
    program.save(tmp_path / "waves.cinn")
    for each in program, cinn.load(tmp_path / "waves.cinn"):
        for actual, expected in zip(each(X), waves(X), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_a_function_has_the_same_instructions_in_its_unit(source):
    apart = [item for unit in units.units_of(source) for item in instructions(unit).items()]
    assert len(apart) >= 3 and sorted(apart) == sorted(instructions(source).items())


def test_the_code_is_the_same_for_any_number_of_threads(source):
    codes = {engine.object_code(units.units_of(source), Target.host(), 2, threads) for threads in (1, 4)}
    assert len(codes) == 1


def test_a_variable_keeps_a_module_whole(source):
    source += '\n@"count" = internal global i64 0\n'
    assert units.units_of(source) == [source]


def test_an_archive_gives_its_files_back():
    files = [b"odd", b"", b"even"]
    assert archives.members(archives.joined(files)) == files
