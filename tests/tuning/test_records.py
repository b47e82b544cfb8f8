"""Finding, reading and writing records."""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from tunings import FakeWorker, default_scripts, matmul, normal, scripts_of, softmax

import cinn_xdsl as cinn
from cinn_xdsl.api.tuning import keys, store
from cinn_xdsl.api.tuning.records import Gain, parse_record
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import Options
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes import record_passes
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.runtime.storage import folders

STORED = Path(__file__).parent / "records"


@pytest.fixture
def record(folder, monkeypatch):
    """The file of a tuned `matmul(40, 30, 50)`."""
    FakeWorker(monkeypatch)
    cinn.compile(matmul(40, 30, 50), tune=1)
    (path,) = folder.iterdir()
    return path


def compile_with_one_warning(pattern, **options):
    with pytest.warns(RuntimeWarning, match=pattern) as caught:
        program = cinn.compile(matmul(40, 30, 50), **options)
        program.ir("sched")
    assert [warning.filename for warning in caught] == [__file__]
    a, b = normal(40, 30), normal(30, 50)
    np.testing.assert_allclose(program(a, b), a @ b, atol=1e-4)
    return program


def key_of(function, *specs, target="cpu", machine=None, **options):
    run_pipeline(module := cinn.jit(function).trace(*specs), until="sched")
    found = {
        keys.key_of(next(iter(copy.ops)), target, machine or Target(), Options(**options))
        for copy in (module, parse_module(str(module)))
    }
    assert len(found) == 1
    return found.pop()


def test_the_key_covers_what_changes_the_code():
    def scale(x):
        return (x * 2).sum(axis=1)

    x = cinn.Spec((8, 8), np.float32)
    found = [
        key_of(scale, x),
        key_of(scale, cinn.Spec((8, 9), np.float32)),
        key_of(scale, cinn.Spec((8, 8), np.float64)),
        key_of(scale, cinn.Spec(("n", "n"), np.float32)),
        key_of(scale, cinn.Spec(("n", "m"), np.float32)),
        key_of(lambda x: (x * 2.0000002).sum(axis=1), x),
        key_of(lambda x: (x + 2).sum(axis=1), x),
        key_of(lambda x: (x * 2).sum(axis=0), x),
        key_of(lambda x: (x * 2).max(axis=1), x),
        key_of(scale, x, fast_math=True),
        key_of(scale, x, opt_level=3),
        key_of(scale, x, grid_reduce=False),
        key_of(scale, x, target="c"),
        key_of(scale, x, machine=Target(cpu="znver4")),
        key_of(scale, x, target="cuda", machine=Gpu()),
        key_of(scale, x, target="cuda", machine=Gpu(arch="sm_80")),
    ]
    assert len(set(found)) == len(found)


def test_the_key_ignores_names_and_locations():
    def other(logits):
        powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)

    assert key_of(softmax, cinn.Spec(("a", "b"), "f")) == key_of(other, cinn.Spec(("z", "y"), "f"))


def test_a_record_serves_a_kernel_with_other_names(monkeypatch):
    FakeWorker(monkeypatch, time=lambda n: 0.5 if n == 1 else 1)
    tuned = cinn.compile(matmul("m", "k", "n"), tune=6)
    renamed = matmul("n", "rows", "k", names="XYZt")
    program = cinn.compile(renamed)
    assert scripts_of(program) != default_scripts(renamed, monkeypatch)

    def primitives(program):
        return [word for word in scripts_of(program).split() if word.startswith("sched.")]

    assert primitives(program) == primitives(tuned)
    for m, k, n in [(1, 1, 1), (37, 9, 70), (9, 600, 131), (5, 9000, 3), (0, 4, 4)]:
        a, b = normal(m, k), normal(k, n, seed=1)
        np.testing.assert_allclose(program(a, b), a @ b, atol=1e-3)


@pytest.mark.skipif(not Target.host().is_x86, reason="the record is for x86-64")
def test_a_version_1_record_opens(folder):
    """Neither file may ever change. The record's name is its key."""
    shutil.copytree(STORED / "tuning", folder)
    with warnings.catch_warnings(action="error"):
        program = cinn.compile(STORED / "matmul.mlir")
    assert "sched.cache_read" in scripts_of(program)
    a, b = normal(40, 300), normal(300, 50)
    np.testing.assert_allclose(program(a, b), a @ b, atol=1e-3)
    (path,) = folder.iterdir()
    read = parse_record(path.read_text(), str(path))
    assert (read.target, read.budget, read.candidates, read.gains[0].speedup) == ("cpu", 1, 1, 2)


def test_another_process_uses_the_record(record, monkeypatch):
    script = (
        "import sys, tunings, cinn_xdsl as cinn\n"
        "print(tunings.scripts_of(cinn.compile(tunings.matmul(40, 30, 50))), end='')"
    )
    path = os.pathsep.join(sys.path)
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.stdout == scripts_of(cinn.compile(matmul(40, 30, 50)))
    assert done.stdout != default_scripts(matmul(40, 30, 50), monkeypatch)


def test_the_debugging_jit_checks_the_tuned_schedule(record):
    tuned, debugged = (cinn.compile(matmul(40, 30, 50), opt_level=level) for level in (2, 0))
    assert "sched.sink" in scripts_of(tuned) == scripts_of(debugged)
    a, b = normal(40, 30), normal(30, 50)
    np.testing.assert_array_equal(tuned(a, b), debugged(a, b))


def test_trying_a_record_is_not_among_the_recorded_passes(record):
    with record_passes() as log:
        cinn.compile(matmul(40, 30, 50))
    assert [run.name for run in log.runs].count("sched-apply") == 1


def test_with_no_records_a_compile_imports_nothing_of_the_tuner(tmp_path):
    script = (
        "import sys, numpy, cinn_xdsl\ncinn_xdsl.jit(lambda x: x + 1)(numpy.ones(3))\n"
        "words = 'tuning.', '.search', 'rich', 'islpy', 'platformdirs'\n"
        "print([name for name in sys.modules if any(word in name for word in words)])"
    )
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=environment | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "[]\n"


@pytest.mark.parametrize("variable", ["HOME", "XDG_CACHE_HOME", "CINN_CACHE_DIR"])
def test_the_quick_look_agrees_with_platformdirs(variable, tmp_path, monkeypatch):
    for name in ("XDG_CACHE_HOME", "CINN_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, str(tmp_path))
    folder = folders.cache_folder("tuning")
    if variable != "CINN_CACHE_DIR":
        assert folder.parent == platformdirs.user_cache_path("cinn-xdsl", appauthor=False)
    assert tmp_path in folder.parents
    folder.mkdir(parents=True)
    (folder / "a.mlir").touch()
    assert folders.cached_names("tuning") == ["a.mlir"]


def test_off_reads_and_writes_nothing(record, tmp_path, monkeypatch):
    default, text = default_scripts(module := matmul(40, 30, 50), monkeypatch), record.read_text()
    assert scripts_of(cinn.compile(module)) != default
    monkeypatch.setenv("CINN_CACHE_DIR", "off")
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    assert scripts_of(cinn.compile(module, tune=3)) != default
    assert scripts_of(cinn.compile(module)) == default
    assert set(tmp_path.rglob("*")) == before
    assert record.read_text() == text


def test_a_program_keeps_its_scripts_when_the_record_goes(record):
    program = cinn.compile(matmul(40, 30, 50))
    before = program.ir("sched")
    record.unlink()
    assert program.ir("sched") == before != cinn.compile(matmul(40, 30, 50)).ir("sched")


DAMAGE = {
    "empty": (lambda text: "", "does not start with"),
    "binary": (lambda text: "\udcff\0" + text, "not textual IR"),
    "cut short": (lambda text: text[: text.index("  sched.script")], "no closing"),
    "notes": (lambda text: text.replace("budget: 1", "budget: ?"), r"mlir:3: its `budget` is not JSON"),
    "no notes": (lambda text: text.replace('"speedup"', '"x"'), "no valid `buckets`"),
    "NaN": (lambda text: text.replace("budget: 1.0", "budget: NaN"), "no valid `budget`"),
    "speedup": (lambda text: text.replace('"speedup": ', '"speedup": -'), "no valid `buckets`"),
    "no kernel": (lambda text: text[: text.index("builtin.")] + "builtin.module {}", "must hold one kernel"),
    "other kernel": (lambda text: text.replace("arith.mulf", "arith.addf"), "another kernel"),
    "unknown step": (lambda text: text.replace("sched.sink", "sched.swim"), "no op sched.swim"),
    "unknown loop": (lambda text: text.replace("get_loop i\n", "get_loop q\n"), "no loop `q`"),
    "refused step": (lambda text: text.replace("lanes ", "lanes 90"), "cannot vectorize"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_record_costs_one_warning(kind, record, monkeypatch):
    damage, cause = DAMAGE[kind]
    record.write_bytes(data := damage(record.read_text()).encode(errors="surrogateescape"))
    program = compile_with_one_warning(f"cannot use the tuning record .*{cause}.*Tune it again, or delete")
    assert scripts_of(program) == default_scripts(matmul(40, 30, 50), monkeypatch)
    assert record.read_bytes() == data


def test_tuning_sets_a_damaged_record_aside(record):
    good = record.read_text()
    record.write_text("junk")
    compile_with_one_warning("tuned again, and this file is kept with the suffix .old", tune=1)
    assert (record.read_text(), record.with_suffix(".old").read_text()) == (good, "junk")


@pytest.mark.parametrize("tune", [False, 5])
def test_a_newer_record_is_left_alone(tune, record, monkeypatch):
    record.write_text(text := "// cinn-xdsl tuning record, version 2\nanything")
    program = compile_with_one_warning("has version 2, and this release reads up to version 1", tune=tune)
    assert scripts_of(program) == default_scripts(matmul(40, 30, 50), monkeypatch)
    assert [path.read_text() for path in record.parent.iterdir()] == [text]


def test_a_record_may_be_edited(record):
    text = record.read_text().replace("// budget", "// mine: yes\n// budget").replace("by (4)", "by (3)")
    record.write_text(text, "utf-8-sig", newline="\r\n")
    assert "by (3)" in scripts_of(cinn.compile(matmul(40, 30, 50)))


def test_a_folder_that_cannot_be_made(tmp_path, monkeypatch):
    (tmp_path / "cache").touch()
    worker = FakeWorker(monkeypatch)
    compile_with_one_warning("cannot keep tuning records in .*Set CINN_CACHE_DIR", tune=5)
    assert not worker.jobs


def test_a_read_only_folder_still_serves(record, monkeypatch):
    # Permissions would not stop root.
    def refuse(**options):
        raise OSError(30, "Read-only file system")

    tuned = scripts_of(cinn.compile(matmul(40, 30, 50)))
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    with warnings.catch_warnings(action="error"):
        assert scripts_of(cinn.compile(matmul(40, 30, 50), tune=1)) == tuned
    assert scripts_of(compile_with_one_warning("Read-only file system", tune=5)) == tuned


def test_a_full_disk_leaves_the_old_record_whole(record, monkeypatch):
    def refuse(descriptor):
        raise OSError(28, "No space left on device")

    text = record.read_text()
    monkeypatch.setattr(os, "fsync", refuse)
    compile_with_one_warning("cannot write the tuning record .*No space left", tune=4)
    assert [path.read_text() for path in record.parent.iterdir()] == [text]


def test_of_writers_that_race_the_best_is_kept(record):
    first = parse_record(record.read_text(), "record")

    def write(speedup):
        writer = store.Store(record.parent)
        for budget in (0, 20 - speedup):
            writer.write(record.stem, replace(first, gains=[Gain(speedup)], budget=budget), {})
            parse_record(record.read_text(), "record")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [3, 9, 2, 5, 4, 7]))
    (path,) = record.parent.iterdir()
    assert parse_record(path.read_text(), "record").gains == [Gain(9)]
