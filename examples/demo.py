"""Compiles a NumPy function, checks it against NumPy, and times both."""

import time
import timeit

import numpy as np

import cinn_xdsl as cinn


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def best_time(function, x):
    return min(timeit.repeat(lambda: function(x), number=1, repeat=20))


def main():
    x = np.random.default_rng(0).standard_normal((4096, 1024), np.float32)
    compiled = cinn.jit(softmax)

    start = time.perf_counter()
    y = compiled(x)
    print(f"softmax of {x.dtype}{list(x.shape)}: the first call took {time.perf_counter() - start:.2f} s\n")
    print(compiled.compile(x).explain())

    np.testing.assert_allclose(y, softmax(x), rtol=1e-5)
    print("\nThe result matches NumPy's.\n")

    theirs, ours = best_time(softmax, x), best_time(compiled, x)
    print(f"NumPy      {theirs * 1e3:7.2f} ms")
    print(f"cinn-xdsl  {ours * 1e3:7.2f} ms  ({theirs / ours:.1f} times as fast)")


if __name__ == "__main__":
    main()
