"""Forks, spawns and exits while other threads are busy. It prints the status of each check."""

import atexit
import faulthandler
import gc
import itertools
import multiprocessing
import os
import sys
import threading
import time
from concurrent import futures
from importlib import import_module

import numpy as np

X = np.linspace(0, 1, 1 << 18, dtype=np.float32)
FACTORS = itertools.count(2)
TRACER = "cinn_xdsl.frontends.tracer"


def compile_and_call(**options):
    import cinn_xdsl as cinn

    factor = next(FACTORS)
    result = cinn.jit(lambda x: x * factor, **options)(X)
    np.testing.assert_array_equal(result, X * factor)
    return result


def save_load_and_call():
    import cinn_xdsl as cinn

    cinn.jit(lambda x: -x).compile(X).save(path := os.path.join(sys.argv[1], "saved.cinn"))
    np.testing.assert_array_equal(cinn.load(path)(X), -X)


def in_background(function):
    (thread := threading.Thread(target=function, daemon=True)).start()
    return thread


def in_a_child(title, function, then=lambda: None):
    """The child leaves by the usual exit, with all of its handlers."""
    if not (child := os.fork()):
        in_background(lambda: (time.sleep(100), faulthandler.dump_traceback(), os._exit(1)))
        atexit.unregister(last_words)
        assert gc.isenabled()
        function()
        sys.exit()
    then()
    print(title, os.waitpid(child, 0)[1], flush=True)


def import_beside(first, second):
    """Another thread imports `second`, once the import of `first` is at a module of the tracer."""
    others = []

    def on_event(event, arguments):
        if event == "import" and arguments[0].startswith(f"{TRACER}.") and not others:
            others.append(futures.ThreadPoolExecutor(1).submit(import_module, second))
            futures.wait(others, timeout=1)

    sys.addaudithook(on_event)
    import_module(first)
    others[0].result()


def import_a_package_and_a_module_in_it():
    """With a lock for each, one thread would hold the package and the other the module, and need both."""
    import_module("cinn_xdsl.base.errors")
    import_beside(TRACER, f"{TRACER}.array")


def begin_with_an_inner_module():
    """As unpickling does. That import has a lock of its own, which the other thread needs."""
    import_beside(TRACER, "cinn_xdsl.api.jit.jitted")


def fork_while_writing():
    """The child neither spoils the parent's entry nor minds it. The cache is on from here on."""
    import cinn_xdsl as cinn
    from cinn_xdsl.runtime.storage.container import Writer

    def stuck_writing(wait):
        Writer.finish = lambda *arguments: (wait(), finish(*arguments))
        return cinn.jit(lambda x: np.abs(x) + 1)

    finish, os.environ["CINN_CACHE_DIR"] = Writer.finish, sys.argv[1]
    fork_while_stuck("writing", stuck_writing)
    Writer.finish, hits = finish, cinn.stats().cache_hits
    gc.collect()
    np.testing.assert_array_equal(cinn.jit(lambda x: np.abs(x) + 1)(X), X + 1)
    print("entry", cinn.stats().cache_hits - hits - 1, flush=True)


def fork_during_the_first_imports():
    first = in_background(compile_and_call)
    while "xdsl" not in sys.modules:
        time.sleep(0.001)
    in_a_child("importing", compile_and_call)
    first.join()


def fork_while_stuck(title, jitted):
    """The function that `jitted` makes waits, in the parent, at some point of its first call."""
    parent, reached, released = os.getpid(), threading.Event(), threading.Event()

    def wait(*_):
        if os.getpid() == parent:
            reached.set()
            released.wait()

    function = jitted(wait)
    stuck = in_background(lambda: function(X))
    reached.wait()
    in_a_child(title, lambda: np.testing.assert_array_equal(function(X), X + 1), released.set)
    stuck.join()


def stuck_tracing(wait):
    import cinn_xdsl as cinn

    return cinn.jit(lambda x: (wait(), x + 1)[1])


def stuck_in_a_pass(wait):
    import cinn_xdsl as cinn
    from cinn_xdsl.dialects import hlir
    from cinn_xdsl.passes import rewrite_pass

    def waiting(op, rewriter):
        wait()

    waiting.__annotations__["op"] = hlir.AddOp
    return cinn.jit(lambda x: x + 1, passes=[rewrite_pass("waiting", stage="hlir")(waiting)])


def model_with_a_foreign_op():
    import onnx

    import cinn_xdsl as cinn

    header = '<ir_version: 10, opset_import: ["": 18]>'
    model = onnx.parser.parse_model(f"{header} g (float[n] x) => (float[n] y) {{ t = Tanh(x) y = Neg(t) }}")
    program = cinn.compile(model, deny=["Tanh"])
    assert program.foreign
    return lambda: np.testing.assert_allclose(program(X), -np.tanh(X), atol=1e-6)


def endless_call():
    import cinn_xdsl as cinn

    function = cinn.jit(lambda x, count: cinn.fori_loop(0, count, lambda _, x: 1 - x, x))
    function(X, 1)
    return lambda: function(X, 1 << 40)


def repeating(function):
    def repeat():
        while True:
            function()

    in_background(repeat)


def start_workers():
    for method in "spawn", "forkserver":
        worker = multiprocessing.get_context(method).Process(target=compile_and_call)
        worker.start()
        worker.join()
        print(method, worker.exitcode, flush=True)


def last_words():
    """Registered before the package is imported, so it runs after the package's own handlers."""
    in_background(compile_and_call).join() if sys.version_info < (3, 12) else compile_and_call()
    print("atexit 0")


if __name__ == "__main__":
    atexit.register(last_words)
    in_a_child("imports", import_a_package_and_a_module_in_it)
    in_a_child("inner", begin_with_an_inner_module)
    fork_during_the_first_imports()
    fork_while_stuck("tracing", stuck_tracing)
    fork_while_stuck("pass", stuck_in_a_pass)
    fork_while_writing()
    start_workers()
    kept, call_model, endless = compile_and_call(), model_with_a_foreign_op(), endless_call()
    for activity in call_model, endless, compile_and_call, lambda: compile_and_call(target="c"):
        repeating(activity)
    repeating(save_load_and_call)
    in_a_child("busy", lambda: (call_model(), save_load_and_call(), compile_and_call(target="c")))
