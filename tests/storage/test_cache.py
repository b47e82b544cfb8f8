"""The disk cache: what hits, what must not, and what happens when it is in trouble."""

import errno
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from modules import ROOT
from storing import counting, entries, normal, output_of, python, softmax
from tunings import FakeWorker, matmul

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes import rewrite_pass
from cinn_xdsl.runtime import native
from cinn_xdsl.runtime.storage import cache, fingerprint
from cinn_xdsl.runtime.storage.container import Writer
from cinn_xdsl.tools import cache as command

X = normal(6, 11)
HIT, MISS = {"cache_hits": 1}, {"kernels_compiled": 1, "plans_built": 1}

SOFTMAX = """import os, numpy as np, cinn_xdsl as cinn
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)
def check():
    x = np.linspace(-3, 3, 66, dtype=np.float32).reshape(6, 11)
    np.testing.assert_allclose(cinn.jit(softmax)(x), softmax(x), rtol=1e-6)
    os.write(1, b"%d %d\\n" % (cinn.stats().kernels_compiled, cinn.stats().cache_hits))
"""


@pytest.fixture(autouse=True)
def fresh_log(monkeypatch):
    monkeypatch.setattr(cache, "_reported", set())
    # The runtime's own entry is then not among those of a test.
    with monkeypatch.context() as patch:
        patch.setenv("CINN_CACHE_DIR", "off")
        native.address("cinn_now")


def outcome(function, x=X, **options):
    """How a program of the function came to be. Its answer is checked."""
    with counting() as changes:
        np.testing.assert_allclose(cinn.jit(function, **options)(x), function(x), rtol=1e-5, strict=True)
    return changes


def scaled(factor):
    return lambda x: x * factor


@pytest.mark.parametrize("target", ["cpu", "c", "cuda-sim"])
def test_a_program_that_was_dropped_comes_from_the_disk(target, monkeypatch):
    def looks(program):
        return program.kernels, program.source(), program.ir("loop"), str(program.explain())

    first = looks(cinn.jit(softmax, target=target).compile(X))
    with monkeypatch.context() as patch:
        patch.setattr("cinn_xdsl.api.stages.run_pipeline", None)
        assert outcome(softmax, target=target) == HIT
    assert looks(cinn.jit(softmax, target=target).compile(X)) == first


def test_whatever_changes_the_code_misses(monkeypatch):
    cases = [(scaled(factor), X, {}) for factor in (0.0, -0.0, 2.0, 2.0000002)]
    cases += [(scaled(2.0), x, {}) for x in (X[:5], X.astype(np.float64), X.reshape(11, 6))]
    options = {"opt_level": 1}, {"fast_math": True}, {"grid_reduce": False}, {"target": "c"}
    cases += [(scaled(2.0), X, each) for each in options]
    for expected in MISS, HIT:
        assert [outcome(f, x, **each) for f, x, each in cases] == [expected] * len(cases)
    monkeypatch.setenv("CC", "cc -O1")
    assert outcome(scaled(2.0), target="c") == MISS
    monkeypatch.setenv("CINN_CPU", "x86-64" if os.uname().machine == "x86_64" else "aarch64")
    assert outcome(scaled(2.0)) == MISS


@pytest.mark.parametrize("count", [3, 100, 5000])
def test_a_constant_counts_by_its_bits(count):
    def bits(last):
        table = np.zeros(count, np.uint32)
        table[-1] = last
        f = cinn.jit(lambda c, t: np.where(c, t, np.float32(1)), static="t")
        return f(np.ones(count, bool), table.view(np.float32)).view(np.uint32)[-1]

    for hits in 0, 3:
        with counting() as changes:
            for last in 0x7FC00001, 0x7FC00002, 0x80000000:
                assert bits(last) == last
        assert changes.get("cache_hits", 0) == hits


def test_a_hit_has_its_own_names_and_lines():
    text = str(cinn.jit(lambda x, i: x[i]).trace(X[0, :4], np.array([0])))
    cinn.compile(parse_module(text, "first.mlir"))
    with counting() as changes:
        program = cinn.compile(parse_module("\n\n\n" + text.replace('"x"', '"table"'), "test.mlir"))
    assert changes == HIT and list(program.inputs) == ["table", "i"]
    line = 4 + next(n for n, each in enumerate(text.splitlines()) if "gather" in each)
    with pytest.raises(IndexError, match=f"test.mlir:{line}:"):
        program(X[0, :4], np.array([9]))


def test_a_changed_pass_or_kernel_of_the_users_misses():
    for new, expected, hits in (hlir.NegOp, -X, 0), (hlir.AbsOp, abs(X), 0), (hlir.NegOp, -X, 1):

        @rewrite_pass("swap", stage="hlir")
        def swap(op: hlir.ExpOp, rewriter, new=new):
            rewriter.replace(op, new(op.operands[0]))

        with counting() as changes:
            np.testing.assert_array_equal(cinn.jit(lambda x: np.exp(x), passes=[swap])(X), expected)
        assert changes.get("cache_hits", 0) == hits
    for k, expected in (2, MISS), (3, MISS), (2, HIT):
        register = cinn.register_kernel("cached_scale", replace=True)
        kernel = register(lambda x, k=k: lang.compute("y", x.shape, lambda i: x[i] * k))
        with counting() as changes:
            np.testing.assert_array_equal(cinn.jit(lambda x, kernel=kernel: kernel(x))(X[0]), X[0] * k)
        assert changes == expected


def test_a_new_tuning_record_misses(monkeypatch):
    FakeWorker(monkeypatch)
    default = cinn.compile(module := matmul(40, 30, 50)).source()
    tuned = cinn.compile(module, tune=1).source()
    for options, expected in ({}, MISS), ({}, HIT), ({"tune": 1}, HIT):
        with counting() as changes:
            assert cinn.compile(module, **options).source() == tuned != default
        assert changes == expected


def test_a_copy_of_the_folder_hits_with_its_tuning_records(tmp_path, monkeypatch):
    FakeWorker(monkeypatch)
    tuned = cinn.compile(module := matmul(40, 30, 50), tune=1).source()
    cinn.compile(module)
    copy = shutil.copytree(os.environ["CINN_CACHE_DIR"], tmp_path / "image")
    monkeypatch.setenv("CINN_CACHE_DIR", str(copy))
    with counting() as changes:
        assert cinn.compile(module).source() == tuned
    assert changes == HIT
    (record,) = copy.glob("tuning/*.mlir")
    record.write_text("damaged")
    with pytest.warns(RuntimeWarning, match="cannot use the tuning record"):
        assert cinn.compile(module).source() != tuned


def test_a_second_process_compiles_nothing_until_the_compiler_changes(tmp_path):
    copy = shutil.copytree(ROOT / "cinn_xdsl", tmp_path / "cinn_xdsl")
    script, options = f"{SOFTMAX}check()", {"cwd": tmp_path}
    assert outcome(softmax) == MISS
    assert output_of(python(script, **options)) == "0 1\n"
    with (copy / "backends/elements/exponential.py").open("a") as file:
        file.write("# changed\n")
    assert output_of(python(script, **options)) == "1 0\n"


def test_a_key_that_no_compiler_has_misses_without_the_fingerprint(monkeypatch):
    cache.keep("known", "a test", lambda writer: 1)
    monkeypatch.setattr(fingerprint, "_unchanged", set())
    assert cache.fetch("other", lambda reader, value: value) is None and not fingerprint.is_known()
    assert cache.fetch("known", lambda reader, value: value) == 1 and fingerprint.is_known()


def test_another_version_of_a_dependency_is_another_compiler(tmp_path, monkeypatch):
    ours = fingerprint._digest()
    (tmp_path / "llvmlite-99.0.dist-info").mkdir()
    assert fingerprint._digest() == ours
    monkeypatch.syspath_prepend(tmp_path)
    assert fingerprint._digest() != ours


def test_a_process_whose_files_have_changed_leaves_the_cache_alone(tmp_path, monkeypatch):
    (changed := tmp_path / "late.py").touch()
    monkeypatch.setitem(sys.modules, "cinn_xdsl.late", type("Module", (), {"__file__": str(changed)}))
    assert [outcome(scaled(3)), outcome(scaled(3))] == [MISS, MISS] and not entries()


def test_four_processes_race_on_one_entry_after_one_was_killed_while_writing_it():
    script = f"""{SOFTMAX}
import signal
from cinn_xdsl.runtime.storage.container import Writer
cinn.jit, cinn.set_num_threads(2)
def child(finish):
    if not (pid := os.fork()):
        Writer.finish = finish
        check()
        os._exit(0)
    return pid
def die(writer, contents):
    writer._stream.flush()
    os.kill(os.getpid(), signal.SIGKILL)
print(os.waitpid(child(die), 0)[1], flush=True)
(arrived, arrive), (gate, release), finish = os.pipe(), os.pipe(), Writer.finish
def together(writer, contents):
    os.write(arrive, b"."), os.read(gate, 1)
    finish(writer, contents)
racers = [child(together) for _ in range(4)]
[os.read(arrived, 1) for _ in racers], os.write(release, b"....")
print(*(os.waitpid(pid, 0)[1] for pid in racers))
check()
"""
    lines = output_of(python(script, env={**os.environ, "PYTHONWARNINGS": "ignore"})).splitlines()
    assert lines == [str(int(signal.SIGKILL)), *["1 0"] * 4, "0 0 0 0", "0 1"]
    (draft,) = entries()[0].parent.glob(".*")
    outcome(scaled(4))
    assert draft.exists()
    os.utime(draft, (time.time() - 3600,) * 2)
    outcome(scaled(5))
    assert not draft.exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, other: b"",
        lambda data, other: data[: len(data) // 2],
        lambda data, other: data[:100] + bytes([data[100] ^ 1]) + data[101:],
        lambda data, other: data[:-20] + b"0" + data[-19:],
        lambda data, other: bytes(len(data)),
        lambda data, other: other,
    ],
)
def test_a_damaged_entry_costs_one_compile(damage, caplog):
    outcome(scaled(6))
    (other,) = entries()
    outcome(scaled(7))
    (entry,) = set(entries()) - {other}
    entry.write_bytes(damage(entry.read_bytes(), other.read_bytes()))
    assert [outcome(scaled(7)), outcome(scaled(7))] == [MISS, HIT]
    assert len(caplog.messages) == 1 and "cannot use an entry" in caplog.text


@pytest.mark.parametrize("trouble", ["full", "read-only", "a file"])
def test_a_cache_that_cannot_be_written_costs_compiles_and_one_line(trouble, tmp_path, monkeypatch, caplog):
    def refuse(*_, **__):
        raise OSError(number := errno.ENOSPC if trouble == "full" else errno.EROFS, os.strerror(number))

    monkeypatch.setenv("CINN_CACHE_DIR", str(tmp_path / "cache"))
    if trouble == "a file":
        (tmp_path / "cache").touch()
    else:
        monkeypatch.setattr(*((Writer, "add") if trouble == "full" else (os, "mkdir")), refuse)
    assert [outcome(scaled(8)), outcome(scaled(8))] == [MISS, MISS]
    assert len(caplog.messages) == 1 and "cannot write to the cache" in caplog.text
    assert not list(tmp_path.glob("cache/*/*"))


def test_the_folder_is_private_and_one_that_is_not_is_never_read(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CINN_CACHE_DIR", str(tmp_path / "new folder"))
    outcome(scaled(9))
    (entry,) = entries()
    assert [path.stat().st_mode & 0o777 for path in (entry, *entry.parents[:2])] == [0o600, 0o700, 0o700]
    entry.chmod(0o666)
    assert [outcome(scaled(9)), outcome(scaled(9))] == [MISS, HIT]
    entry.parent.chmod(0o777)
    assert [outcome(scaled(9)), outcome(scaled(9))] == [MISS, MISS]
    assert "other users can write to it" in caplog.text


def test_the_entries_that_were_used_longest_ago_go_first(monkeypatch):
    outcome(scaled(10))
    (notes := entries()[0].with_name("notes.txt")).write_bytes(bytes(100_000))
    monkeypatch.setenv("CINN_CACHE_SIZE", f"{entries()[0].stat().st_size * 2.5 / 1024}K")
    assert [outcome(scaled(k)) for k in (11, 10, 12, 10, 11)] == [MISS, HIT, MISS, HIT, MISS]
    assert len(entries()) == 2 and notes.exists()
    monkeypatch.setattr(cache, "MOST_ENTRIES", 1)
    outcome(scaled(13))
    assert len(entries()) == 1
    monkeypatch.setenv("CINN_CACHE_SIZE", "lots")
    with pytest.raises(ValueError, match="CINN_CACHE_SIZE must be a size such as 500M or 10G, not 'lots'"):
        outcome(scaled(14))


def test_a_folder_relative_to_a_deleted_one_costs_a_compile(tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    monkeypatch.setenv("CINN_CACHE_DIR", "cache")
    gone.rmdir()
    assert outcome(scaled(3)) == MISS


def test_off_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CINN_CACHE_DIR", "off")
    assert [outcome(scaled(15)), outcome(scaled(15))] == [MISS, MISS]
    assert not list(tmp_path.iterdir())


def test_the_command_shows_and_clears(capsys):
    def printed(*words):
        assert command.main(words) == 0
        return capsys.readouterr().out

    assert "entries: 0" in printed()
    outcome(scaled(16)), outcome(softmax, X[0])
    folder = entries()[0].parent
    (record := Path(folder.parent, "tuning", "a.mlir")).parent.mkdir()
    record.touch()
    assert printed("info").startswith(f"folder: {folder}\nentries: 2\nsize: ")
    first, second = printed("list").splitlines()
    assert first.endswith("cpu: (x: f32[11]) -> (output0: f32[11])") and "f32[6, 11]" in second
    assert printed("clear").startswith("deleted 2 entries") and not entries() and record.exists()
    assert command.main(["purge"]) == 1 and "invalid choice" in capsys.readouterr().err
