"""The operands on which every back end's exact operations and casts are tested."""

import numpy as np
from backends.element_harness import all_tuples, random_bits, special_values

from cinn_xdsl.base.dtypes import DType

EVERY_16_BITS = np.arange(2**16, dtype=np.uint16)


def arity(name):
    return 1 if name.startswith(("frexp", "erf")) else getattr(np, name).nin


def operand_pairs(dtype):
    rng = np.random.default_rng(0)
    families = [all_tuples(special_values(dtype), special_values(dtype))]
    families.append([random_bits(rng, dtype, 3000) for _ in range(2)])
    if dtype.kind == "f":
        # Quotients on both sides of what one step of fmod can take, and many of them nearly whole.
        y = rng.uniform(-2, 2, 3000).astype(dtype.numpy)
        ratios = 2 ** rng.uniform(-2, 8 * dtype.bytes, 3000)
        families += [[(y * r).astype(dtype.numpy), y] for r in (ratios, np.rint(ratios))]
    pairs = [np.concatenate(column) for column in zip(*families)]
    # fmin and fmax treat a signalling NaN differently from one C library to the next.
    return [np.where(x != x, np.array(np.nan).astype(x.dtype), x) if dtype.kind == "f" else x for x in pairs]


def ldexp_operands(dtype):
    rng = np.random.default_rng(0)
    powers = np.int64([*rng.integers(-2200, 2200, 60), *rng.integers(-300, 300, 60), *range(-30, 30)])
    powers = np.concatenate([powers, special_values(DType.i64)])
    return all_tuples(np.concatenate([special_values(dtype), random_bits(rng, dtype, 200)]), powers)


def constants(dtype):
    """Numbers, and an array of what each becomes as a constant of `dtype`."""
    numbers = list(special_values(dtype))
    wanted = np.array(numbers, dtype.numpy)
    with np.errstate(over="ignore"):
        # Python's numbers are wrapped or rounded to the dtype.
        for extra in [-1, 2] if dtype.kind != "f" else [0.1, 1e300, -1e-300, 3]:
            numbers.append(extra)
            wanted = np.append(wanted, np.array(extra).astype(dtype.numpy))
    return numbers, wanted


def with_neighbours(x):
    return np.concatenate([x, np.nextafter(x, x + x), np.nextafter(x, x - x)])


def cast_operands(source):
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        x = np.concatenate([special_values(source), random_bits(rng, source, 500)])
        if source.kind == "f":
            limits = np.outer([-1, 1], 2.0 ** np.array([7, 8, 15, 16, 31, 32, 63, 64])).ravel()
            x = np.concatenate([x, with_neighbours(limits.astype(source.numpy))])
        elif source.kind != "b":
            x = np.concatenate([x, x >> rng.integers(0, 8 * source.bytes, len(x)).astype(x.dtype)])
            # Next to a tie between two bf16 values, where rounding twice goes wrong.
            ties = [(tie << shift) + side for tie in (257, 259) for shift in range(56) for side in (-1, 0, 1)]
            ties = np.array(ties, np.uint64).astype(x.dtype)
            x = np.concatenate([x, ties, -ties])
    return x


def rounding_operands(wide, narrow):
    """Every 16-bit float, every tie between two, and the neighbours of both."""
    with np.errstate(all="ignore"):
        every = EVERY_16_BITS.view(narrow.numpy).astype(wide.numpy)
        ties = every[:-1] / 2 + every[1:] / 2
        return with_neighbours(np.concatenate([every, ties, np.array([65520, -65520], wide.numpy)]))
