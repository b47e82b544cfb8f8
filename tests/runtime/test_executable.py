import gc
import itertools
import pickle
import sys
import weakref

import numpy as np
import pytest
from runtime.hosts import M, N, build, checked, copy, idle, parameter, run_script, visits

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, CinnIndexError, CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import Expr, maximum, minimum
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import executable as executable_module, memory, native
from cinn_xdsl.runtime.executable import Executable, Record

X = np.arange(8, dtype=np.float32)


class Subclass(np.ndarray):
    pass


def unaligned(array):
    result = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype)
    result[:] = array
    return result


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_each_dtype_matches_itself_and_no_other(dtype):
    x = np.arange(5).astype(dtype.numpy)
    executable = copy(dtype, "n")
    for y in (executable.direct(x), executable.boxed(x), executable.direct(pickle.loads(pickle.dumps(x)))):
        assert y.dtype == x.dtype and y.tobytes() == x.tobytes()
    others = [other.numpy for other in DType if other is not dtype] + ["V2", "S4", "O", "M8[s]", "c8"]
    for other in others:
        assert executable.direct(np.zeros(5, other)) is NotImplemented
        with pytest.raises(CinnTypeError, match="must have dtype"):
            executable(np.zeros(5, other))


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_a_rank_0_input_takes_the_numpy_scalar_of_its_dtype(dtype):
    value, executable = dtype.numpy.type(3), copy(dtype)
    y = executable.direct(value)
    assert type(y) is np.ndarray and y.shape == () and y == value
    scalar = executable.entry(scalar_outputs={0})(np.array(value))
    assert type(scalar) is type(value) and scalar == value
    for other in (np.complex64(3), 3, 3.0, True):
        assert executable.direct(other) is NotImplemented


def test_int64_matches_under_both_its_names():
    for code in "lq":
        assert copy(DType.i64, "n").direct(np.arange(3, dtype=code)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "x",
    [
        np.repeat(X, 2)[::2],
        X[::-1],
        unaligned(X),
        X.astype(">f4"),
        X.view(Subclass),
        np.broadcast_to(X[3], 8),
    ],
    ids=["strided", "reversed", "unaligned", "swapped", "subclass", "broadcast"],
)
def test_a_layout_that_kernels_cannot_read_misses_and_is_then_prepared(x):
    executable = copy(DType.f32, 8)
    assert executable.direct(x) is NotImplemented
    for y in (executable(x), executable.boxed(x)):
        assert type(y) is np.ndarray and y.tolist() == x.tolist()


@pytest.mark.parametrize(
    "arguments", [(), (X, X), (X[:7],), (X[None],), (X[0],), (list(X),), (None,), (X.astype(float),)]
)
def test_wrong_arguments_miss_and_then_raise(arguments):
    assert copy(DType.f32, 8).direct(*arguments) is NotImplemented
    with pytest.raises((CinnTypeError, CinnValueError)):
        copy(DType.f32, 8)(*arguments)


def test_a_read_only_array_is_taken_as_it_is():
    assert copy(DType.f32, 8).direct(np.frombuffer(X.tobytes(), np.float32)).tolist() == X.tolist()


def test_repeated_and_compound_extents_are_checked():
    inputs = [parameter("a", DType.f64, N * M + 1), parameter("b", DType.f64, "n", "m", "n")]
    direct = idle(inputs, [parameter("y", DType.u8, M, N + M)], symbols=("m", "n")).direct
    assert direct(np.zeros(7), np.zeros((2, 3, 2))).shape == (3, 5)
    assert direct(np.zeros(6), np.zeros((2, 3, 2))) is NotImplemented
    assert direct(np.zeros(7), np.zeros((2, 3, 3))) is NotImplemented


def test_native_extents_agree_with_expr():
    extents = [(N - 5) // M + 5, (N - 5) % M, N * N * 3 + M, minimum(N, M, 4), maximum(N - M, 0)]
    extents += [N.ceil_div(4), minimum(N // 2, M % 3) * N, Expr.of(0)]
    outputs = [parameter("y", DType.u8, extent) for extent in extents]
    executable = idle([parameter("x", DType.u8, "n", "m")], outputs, symbols=("n", "m"))
    for n, m in itertools.product(range(9), range(6)):
        sizes = [y.size for y in executable.direct(np.empty((n, m), np.uint8))]
        assert sizes == [extent.evaluate({"n": n, "m": m}) for extent in extents]


def test_symbols_reach_the_host_in_the_order_of_the_signature():
    llvm_ir = """define i32 @cinn_host(ptr %x, ptr %y, ptr %scratch, ptr %ticks, i64 %m, i64 %n) {
      %difference = sub i64 %m, %n
      store i64 %difference, ptr %y
      ret i32 0
    }"""
    x, y = parameter("x", DType.f64, "n", "m"), parameter("y", DType.i64)
    assert build(llvm_ir, [x], [y], symbols=("m", "n"))(np.zeros((2, 9))) == 7


def test_no_outputs_give_an_empty_tuple():
    executable = idle([], [])
    assert executable() == executable.boxed() == ()


def test_a_failed_requirement_misses_and_then_raises_its_error():
    assert checked().direct(np.zeros(0), np.int64(0)) is NotImplemented
    with pytest.raises(CinnValueError, match="x is empty"):
        checked()(np.zeros(0), 0)


@pytest.mark.parametrize("entry", ["direct", "boxed", "profile"])
def test_a_status_raises_its_failure(entry):
    with pytest.raises(CinnIndexError, match="index out of range"):
        getattr(checked(), entry)(np.zeros(4), np.int64(4))


def test_a_status_that_is_not_listed_is_an_error():
    with pytest.raises(CinnError, match="status 3"):
        build("define i32 @cinn_host(ptr, ptr) { ret i32 3 }", [], [])()


def test_constants_and_scalar_outputs():
    y, where = checked().entry({1: int}, {0})(np.arange(4.0), 2)
    assert type(y) is np.float64 and y == 102
    assert type(where) is np.ndarray


@pytest.mark.parametrize(
    ("dtype", "kind", "values"),
    [
        (DType.f64, float, [-2.5, float("inf")]),
        (DType.i64, int, [0, -1, 2**63 - 1, -(2**63)]),
        (DType.bool, bool, [False, True]),
    ],
)
def test_a_python_slot_takes_exactly_its_type(dtype, kind, values):
    entry = copy(dtype).entry({0: kind})
    assert [entry(value).item() for value in values] == values
    others = [other for other in (1.0, 1, True) if type(other) is not kind]
    for other in (*others, dtype.numpy.type(1), np.ones((), dtype.numpy), 2**63, -(2**63) - 1):
        assert entry(other) is NotImplemented


def test_a_python_slot_must_have_the_matching_dtype():
    with pytest.raises(CinnTypeError, match="a Python float cannot stand for input `x`"):
        copy(DType.f32).entry({0: float})


def test_calls_leave_reference_counts_alone():
    x, index, bad = np.arange(4.0), np.int64(1), np.int64(9)
    direct, scalars = checked().direct, checked().entry(scalar_outputs={0, 1})
    watched = [x, index, bad, x.dtype, np.dtype(np.uint64), NotImplemented, np.ndarray, direct]

    def counts_after_calls():
        for entry in [direct, scalars] * 100:
            entry(x, index), entry(x)
            with pytest.raises(IndexError):
                entry(x, bad)
        gc.collect()
        return [sys.getrefcount(item) for item in watched]

    assert counts_after_calls() == counts_after_calls()


def test_results_are_owned_by_the_caller_alone():
    references = [weakref.ref(y) for y in checked().direct(np.zeros(3), np.int64(0))]
    references.append(weakref.ref(copy(DType.f32, 8).direct(X)))
    assert [reference() for reference in references] == [None] * 3


@pytest.mark.parametrize(("bytes_moved", "held"), [(64, 1), (1 << 24, 0)])
def test_only_long_calls_release_the_gil(bytes_moved, held):
    llvm_ir = """
    declare i32 @PyGILState_Check()
    define i32 @cinn_host(ptr %held, ptr %scratch, ptr %ticks) {
      %answer = call i32 @PyGILState_Check()
      store i32 %answer, ptr %held
      ret i32 0
    }"""
    assert build(llvm_ir, [], [parameter("held", DType.i32)], bytes_moved=Expr.of(bytes_moved))() == held


def test_profile_gives_the_seconds_of_each_launch():
    first, second = visits().profile(np.arange(1), 2_000_000)
    assert first >= 0
    # The kernel waits on the same clock, so this holds on any machine.
    assert second >= 0.002


def test_the_boxed_entry_checks_every_record():
    executable = copy(DType.f32, "n")
    y, scratch = memory.empty([8], DType.f32), memory.empty([0], DType.u8)

    def call(*arrays):
        records = (Record * len(arrays))(*(Record.of(array, DType.of(array.dtype)) for array in arrays))
        return executable_module._boxed_entry()(executable._layout.address, records, len(arrays), None)

    assert call(X, y, scratch) == 0 and y.tolist() == X.tolist()
    for arrays in [(X, y), (X, y[:7], scratch), (X[None], y, scratch), (X.view(np.int32), y, scratch)]:
        assert call(*arrays) == native.Status.MISMATCH


def test_code_lives_as_long_as_an_entry_and_no_longer():
    executable = copy.__wrapped__(DType.f32, 8)
    library, entry = weakref.ref(executable._library), executable.entry()
    del executable
    y = entry(X)
    assert library() is not None
    del entry
    assert library() is None
    assert y.tolist() == X.tolist()


def test_object_code_loads_again():
    original = copy(DType.f32, 8)
    loaded = Executable.from_object_code(original.object_code, original.signature, Target.host())
    assert loaded(X).tolist() == X.tolist()


def test_programs_outlive_those_loaded_around_them():
    original = copy(DType.f32, 8)
    arguments = original.object_code, original.signature, Target.host()
    loaded = [Executable.from_object_code(*arguments) for _ in range(150)][::70]
    assert [executable(X).tolist() for executable in (original, *loaded)] == [X.tolist()] * 4


def test_threads_may_race_to_the_first_compile():
    script = """
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(4) as callers:
        print(list(callers.map(lambda dtype: int(copy(dtype)(1)), list(DType)[1:5])))
    print("xdsl" in sys.modules)
    """
    assert run_script(script).splitlines() == ["[1, 1, 1, 1]", "False"]
