"""What the tuner keeps, and when it stops. The times are made up, so that no test depends on the machine."""

import io
import random
import sys

import numpy as np
import pytest
from tunings import FakeWorker, default_scripts, matmul, normal, scripts_of, softmax

import cinn_xdsl as cinn
from cinn_xdsl.api.tuning import racing, session
from cinn_xdsl.api.tuning.bench import Bench
from cinn_xdsl.api.tuning.progress import collect_outcomes
from cinn_xdsl.api.tuning.records import parse_record
from cinn_xdsl.api.tuning.trials import Trials
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.runtime.cuda import driver
from cinn_xdsl.tools import run


def traced(*shape):
    return cinn.jit(softmax).trace(cinn.Spec(shape or (300, 200), np.float32))


def only_record(folder):
    (path,) = folder.iterdir()
    return parse_record(path.read_text(), str(path))


def steps_of(text):
    return text[text.index("sched.script") : text.index("func.func")].strip()


def test_the_fastest_is_kept_and_used_later(folder, monkeypatch):
    worker = FakeWorker(monkeypatch, time=lambda n: {2: 0.8, 4: 0.5, 5: 0.7}.get(n, 1))
    program = cinn.jit(softmax, tune=6).compile(x := normal(300, 200))
    assert scripts_of(program).strip() == steps_of(worker.programs[4])
    assert scripts_of(cinn.jit(softmax).compile(x)) == scripts_of(program)
    np.testing.assert_allclose(program(x), softmax(x), rtol=1e-5)
    record = only_record(folder)
    assert (record.budget, record.candidates, record.gains[0].speedup) == (6, 6, 2)
    assert not worker.is_running


@pytest.mark.parametrize("time", [1.3, 1.0, 0.98])
def test_nothing_is_kept_without_a_margin(time, folder, monkeypatch):
    FakeWorker(monkeypatch, time=lambda n: time if n else 1)
    assert scripts_of(cinn.compile(traced(), tune=3)) == default_scripts(traced(), monkeypatch)
    assert not only_record(folder).scripts


@pytest.mark.parametrize("ratio, least, most", [(1.05, 0, 0), (1.0, 0, 1), (0.8, 255, 300)])
def test_races_are_not_won_by_noise(ratio, least, most):
    generator, speed = random.Random(0), [1.0]

    def timer(program):
        # The machine's speed wanders, each time is off by a few percent, and some are hit by a pause.
        speed[0] *= generator.lognormvariate(0, 0.02)
        pause = 3 if generator.random() < 0.03 else 1
        return [speed[0] * pause * generator.lognormvariate(0, 0.04) * (ratio if program == "new" else 1)]

    def is_kept():
        race = racing.Race(timer, "new", "default")
        return race.heat() and race.final(racing.LEAD) and race.final(racing.KEEP)

    assert least <= sum(is_kept() for _ in range(300)) <= most


def test_a_gain_at_one_size_does_not_excuse_a_loss_at_another():
    times = {"new": [0.3, 1.1], "default": [1, 1]}
    assert not racing.Race(times.get, "new", "default").final(racing.KEEP)


def test_only_a_larger_budget_searches_again(folder, monkeypatch):
    worker = FakeWorker(monkeypatch)
    first = scripts_of(cinn.compile(traced(), tune=2))
    for budget in (2, 1):
        assert scripts_of(cinn.compile(traced(), tune=budget)) == first
    assert len(worker.jobs) == 1
    before = only_record(folder)
    worker = FakeWorker(monkeypatch, cost=lambda n: 0.5)
    assert scripts_of(cinn.compile(traced(), tune=3)) != first
    assert steps_of(worker.programs[1]) == first.strip()
    after = only_record(folder)
    assert (after.budget, after.candidates) == (3, before.candidates + 5)


def test_a_longer_search_drops_a_script_that_the_default_now_beats(folder, monkeypatch):
    FakeWorker(monkeypatch)
    cinn.compile(traced(), tune=1)
    assert only_record(folder).scripts
    FakeWorker(monkeypatch, time=lambda n: 1.2 if n else 1)
    cinn.compile(traced(), tune=2)
    assert not only_record(folder).scripts


def test_an_interrupt_keeps_what_was_found(folder, monkeypatch):
    def time(n):
        if n == 3:
            raise KeyboardInterrupt
        return 0.5**n

    worker = FakeWorker(monkeypatch, time)
    with pytest.raises(KeyboardInterrupt):
        cinn.compile(traced(), tune=True)
    assert not worker.is_running
    assert scripts_of(cinn.compile(traced())).strip() == steps_of(worker.programs[2])
    # The search did not end, so the next one takes it up.
    assert only_record(folder).budget == 0


def test_slow_candidates_are_stopped(folder, monkeypatch):
    worker = FakeWorker(monkeypatch, cost=lambda n: 0.5 if n == 2 else 1000)
    program = cinn.compile(traced(), tune=4)
    assert 4 <= worker.now <= 5.5
    assert scripts_of(program).strip() == steps_of(worker.programs[2])


def test_a_planted_wrong_candidate_is_not_kept(folder, monkeypatch):
    honest = Trials._program

    def planted(self, script):
        text = honest(self, script)
        return text if script is self._problem.default else text.replace("init f32[0.0]", "init f32[0.001]")

    monkeypatch.setattr(Trials, "_program", planted)
    worker = FakeWorker(monkeypatch, real=True)
    cinn.compile(traced(), tune=2)
    assert len(worker.faults) == 2 and all(fault.startswith("output 0 is ") for fault in worker.faults)
    assert not only_record(folder).scripts


def test_the_budget_is_shared_by_work_and_equal_kernels_share_a_record(folder, monkeypatch):
    def three(a, b, c):
        return softmax(a), softmax(b), softmax(c)

    worker = FakeWorker(monkeypatch)
    module = cinn.jit(three).trace(normal(30, 50), normal(400, 300), normal(33, 70))
    with collect_outcomes() as outcomes:
        cinn.compile(module, tune=9)
    assert worker.now == 9
    assert outcomes[0].kernels == ["kernel1"] and outcomes[0].candidates >= 7
    assert len(list(folder.iterdir())) == 3

    def chain(x):
        return softmax(softmax(softmax(softmax(x).T).T).T)

    with collect_outcomes() as outcomes:
        program = cinn.jit(chain, tune=4).compile(x := normal(600, 600))
    assert len(outcomes) < len(program.kernels)
    np.testing.assert_allclose(program(x), chain(x), rtol=1e-5)

    def shuffled(x, rows):
        """Its kernels can raise, so they are not merged."""
        for _ in range(4):
            x = softmax(x[rows]).T
        return x

    with collect_outcomes() as outcomes:
        program = cinn.jit(shuffled, tune=4).compile(x, rows := np.arange(600) * 7 % 600)
    assert max(len(outcome.kernels) for outcome in outcomes) > 1
    np.testing.assert_allclose(program(x, rows), shuffled(x, rows), rtol=1e-5)


def test_each_bucket_is_timed_within_its_range(folder, monkeypatch):
    worker = FakeWorker(monkeypatch, real=True)
    program = cinn.compile(traced("rows", "n"), tune=6)
    lengths = sorted([sizes["n"] for sizes in job.sizes] for job in worker.jobs)
    assert [len(job) for job in lengths] == [2, 2, 2]
    assert max(lengths[0]) <= 16 < min(lengths[1]) and max(lengths[1]) <= 8192 < min(lengths[2])
    assert worker.faults == [None] * 6
    assert all(gain.speedup > 1 for gain in only_record(folder).gains)
    for shape in [(1, 1), (50, 7), (33, 301), (2, 20001)]:
        np.testing.assert_allclose(program(x := normal(*shape)), softmax(x), rtol=1e-5)


def test_a_kernel_with_a_schedule_is_left_alone(folder, monkeypatch):
    worker = FakeWorker(monkeypatch)
    cinn.compile(module := matmul(40, 30, 50), tune=1)
    (kernel,) = (op.label for op in module.ops if op.name == "sched.kernel")
    script = f"sched.script @{kernel} {{\n%i = sched.get_loop i\nsched.parallel %i\n}}\nfunc.func"
    program = cinn.compile(parse_module(str(module).replace("func.func", script)), tune=5)
    assert len(worker.jobs) == 1
    assert scripts_of(program).count("sched.") == 3


def test_a_budget_too_small_for_any_candidate_warns(monkeypatch):
    worker = FakeWorker(monkeypatch)
    monkeypatch.setattr(worker, "begin", lambda job, limit: setattr(worker, "now", 2))
    with pytest.warns(RuntimeWarning, match="tried no candidate in its 1.5 s"):
        cinn.compile(traced(), tune=1.5)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"target": "cuda-sim"}, "\"cuda-sim\": the simulator's times say nothing of a card's"),
        ({"target": "reference"}, '"reference": it compiles no kernels'),
        ({"opt_level": 0}, "at opt_level 0: that code is for debugging"),
        ({"target": "cuda"}, "this machine has no GPU"),
    ],
)
def test_refusals(options, message, folder, monkeypatch):
    monkeypatch.setattr(driver, "is_available", lambda: False)
    with pytest.raises(cinn.CinnError, match=f"cannot tune .*{message}"):
        cinn.compile(traced(), tune=True, **options)
    assert not folder.exists()


def test_the_search_for_a_card_with_the_simulator_in_its_place(folder, monkeypatch):
    worker, begin = FakeWorker(monkeypatch, real=True), Bench.__init__
    monkeypatch.setattr(session, "_require_card", lambda: None)
    monkeypatch.setattr(
        Bench, "__init__", lambda self, job: begin(self, type(job)("cuda-sim", job.default, job.sizes))
    )
    tuned = cinn.compile(module := traced(9, 300), target="cuda", tune=2)
    assert worker.faults == [None, None]
    assert worker.bench.seconds(worker.programs[2])[0] > 0
    simulated = cinn.compile(module, target="cuda-sim")
    assert scripts_of(simulated) == scripts_of(tuned) != default_scripts(module, monkeypatch, target="cuda")
    np.testing.assert_allclose(simulated(x := normal(9, 300)), softmax(x), rtol=1e-5)
    assert scripts_of(cinn.compile(module)) == default_scripts(module, monkeypatch)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_shows_the_bar(is_terminal, monkeypatch):
    FakeWorker(monkeypatch)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    stream.isatty = lambda: is_terminal
    cinn.compile(traced(), tune=2)
    assert (
        "tuning @kernel0: 2 tried, best 1.23x" in stream.getvalue() if is_terminal else not stream.getvalue()
    )


def test_cinn_run(folder, tmp_path, monkeypatch, capsys):
    FakeWorker(monkeypatch, time=lambda n: 0.5 if n else 1, cost=lambda n: 1.0)
    (file := tmp_path / "softmax.mlir").write_text(str(traced()))
    assert run.main([str(file), "--tune", "2", "--check"]) == 0
    assert (
        "tuned kernel0: 2.00x the default's speed, after 2 candidates in 2.0 s\n" in capsys.readouterr().out
    )
    assert run.main([str(file), "--tune=1", "--check"]) == 0
    assert "from a record of 2 candidates; a budget above 2 s searches on" in capsys.readouterr().out
    next(folder.iterdir()).write_text("junk")
    assert run.main(["--tune", str(file), "--check"]) == 0
    assert "// budget: 15" in next(folder.glob("*.mlir")).read_text()
    assert capsys.readouterr().err.startswith("cinn-run: warning: cannot use the tuning record")


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--tune", "soon"], "--tune takes a number of seconds, not 'soon'"),
        (["--tune", "0"], "a positive number of seconds, not 0.0"),
        (["--tune", "--target", "reference"], "it compiles no kernels"),
    ],
)
def test_cinn_run_refusals(flags, message, tmp_path, capsys):
    (file := tmp_path / "softmax.mlir").write_text(str(traced(4, 4)))
    assert run.main([str(file), *flags]) == 1
    assert message in capsys.readouterr().err


def test_kernels_in_a_loop_are_tuned_unless_they_use_its_variable(folder, monkeypatch):
    text = """
    !x = !hlir.tensor<f32[300, 200]>
    !rows = !hlir.tensor<f32[302, 200]>
    func.func @main(%x: !x, %rows: !rows) -> !x {
      %y = hlir.for t < 3 carrying(%old = %x : !x) {
        %new = hlir.softmax %old over [1] : !x
        hlir.yield %new : !x
      }
      %z = hlir.for t < 3 carrying(%old = %y : !x) reading(%all = %rows : !rows) {
        %some = hlir.slice %all from [t, 0] step [1, 1] : !rows -> !x
        %new = hlir.add %old, %some : !x
        hlir.yield %new : !x
      }
      func.return %z : !x
    }"""
    FakeWorker(monkeypatch, time=lambda n: 0.5 if n == 2 else 1)
    program = cinn.compile(parse_module(text, "loops.mlir"), tune=4)
    assert only_record(folder).scripts
    x, rows = normal(300, 200), normal(302, 200)
    expected = softmax(softmax(softmax(x))) + rows[:-2] + rows[1:-1] + rows[2:]
    np.testing.assert_allclose(program(x, rows), expected, atol=1e-5)
