"""A worker and a clock for the tuner that tell whatever story a test needs."""

import numpy as np

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.api.tuning import session
from cinn_xdsl.api.tuning.bench import Bench
from cinn_xdsl.api.tuning.worker import OutOfTime


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def matmul(m, k, n, names="ABCr", dtype=np.float32):
    a, b = lang.placeholder(names[0], (m, k), dtype), lang.placeholder(names[1], (k, n), dtype)
    r = lang.reduce_axis(names[3], k)
    return lang.lower([a, b], [lang.compute(names[2], (m, n), lambda i, j: lang.sum(a[i, r] * b[r, j], r))])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def scripts_of(program):
    text = program.ir("sched")
    return text[text.index("sched.script") : text.index("func.func")]


def default_scripts(module, monkeypatch, **options):
    with monkeypatch.context() as patch:
        patch.setenv("CINN_CACHE_DIR", "off")
        return scripts_of(cinn.compile(module, **options))


class FakeWorker:
    """The default is program 0, and `time(n)` gives the seconds of the nth program that it has met.

    Only checking a program moves the clock: by `cost(n)` seconds. With `real`, it does check.
    """

    def __init__(self, monkeypatch, time=lambda n: 0.9**n, cost=lambda n: 1.0, real=False):
        self.time, self.cost, self.real = time, cost, real
        self.now, self.programs, self.jobs, self.faults, self.is_running = 0.0, [], [], [], False
        monkeypatch.setattr(session, "Worker", lambda: self)
        monkeypatch.setattr(session, "monotonic", lambda: self.now)

    def start(self):
        self.is_running = True

    def stop(self):
        self.is_running = False

    def begin(self, job, limit):
        if job not in self.jobs:
            self.programs = [job.default]
        self.jobs.append(job)
        self.bench = Bench(job) if self.real else None

    def fault(self, program, limit):
        if program not in self.programs:
            self.programs.append(program)
        cost = self.cost(self.programs.index(program))
        self.now += min(cost, limit)
        if cost > limit:
            raise OutOfTime("too slow")
        self.faults.append(self.bench.fault(program) if self.real else None)
        return self.faults[-1]

    def seconds(self, program, limit):
        return [self.time(self.programs.index(program))] * len(self.jobs[-1].sizes)
