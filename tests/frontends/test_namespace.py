"""Every public function of NumPy, and every method of an array, is right or is refused with a hint.

`python tests/frontends/test_namespace.py` tries every list of arguments, and not just one.
"""

import warnings

import numpy as np
import pytest
from frontends.differential import assert_same, eager, lines

import cinn_xdsl as cinn

ARGUMENTS = """
    a
    v, i
    a, a
    v, v
    v
    i
    a, 1
    v, 2
    i, 1
    i, v
    v, v, v
    a, 0, 1
    a, i, 0
    v, i, v
    v > 0, v
    v > 0, v, v
    [a, a]
    [v > 0], [v]
    np.sum, 0, a
    a, (1, 9)
    i, (2, 2)
    a, float
    k
    s
    s, s
    s, 3
    k, k
    k, s
    v[0]
    v[0], 0
    v[0], v
    [s, 1.0]
    [s, 1.0], v[:2]
"""

# These print, use files, change settings, or give whatever is in memory. The last make text, or are aliases.
LEFT_OUT = """
    test info show_config show_runtime save savez savez_compressed savetxt load loadtxt genfromtxt fromfile
    fromregex memmap tofile dump seterr seterrcall setbufsize set_printoptions printoptions errstate empty
    empty_like ndarray recarray str_ bytes_ longlong ulonglong
"""
# It gave Python's int, where we and later releases give np.intp.
LEFT_OUT += " count_nonzero" * (np.lib.NumpyVersion(np.__version__) < "2.3.0")


def callables():
    modules = {"np": np, "np.linalg": np.linalg, "np.fft": np.fft}
    names = [
        f"{m}.{n}" for m, module in modules.items() for n in module.__all__ if callable(getattr(module, n))
    ]
    names += [f"np.ndarray.{name}" for name in dir(np.ndarray) if not name.startswith("_")]
    return sorted(name for name in names if name.rpartition(".")[2] not in LEFT_OUT.split())


def calls_of(name):
    if not name.startswith("np.ndarray."):
        return [f"{name}({arguments})" for arguments in lines(ARGUMENTS)]
    splits = (arguments.partition(", ") for arguments in lines(ARGUMENTS) if arguments[0] in "avi")
    method = name.rpartition(".")[2]
    is_method = callable(getattr(np.ndarray, method))
    return list({f"({first}).{method}" + f"({rest})" * is_method: 0 for first, _, rest in splits})


def given():
    a = np.array([[4.0, 1, 0.5], [1, 3, 0.25], [0.5, 0.25, 5]])
    return a, np.array([-0.5, 0.25, 2]), np.array([2, 0, 1]), 1.5, 3


def is_checked(text):
    """Whether NumPy takes these arguments."""
    function, ours, theirs = eval(f"lambda a, v, i, s, k: {text}"), given(), given()
    try:
        expected = eager(function, *theirs)
    except Exception:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            found = cinn.jit(function, target="reference")(*ours)
    except cinn.CinnError as error:
        assert error.hint and error.place.file == "<string>", f"{text}: {error}"
    else:
        assert_same((found, ours), (expected, theirs), text, rtol=1e-13)
    return True


@pytest.mark.parametrize("letter", "abcdefghiklmnopqrstuvwz")
def test_each_function_is_right_or_refused(letter):
    checked = 0
    for name in (name for name in callables() if name.rpartition(".")[2].startswith(letter)):
        checked += any(map(is_checked, calls_of(name)))
    assert checked


if __name__ == "__main__":
    for name in callables():
        for text in calls_of(name):
            try:
                is_checked(text)
            except Exception as error:
                print(text, " ".join(repr(error).split())[:200], flush=True)
