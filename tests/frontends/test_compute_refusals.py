"""What the Compute DSL refuses, and how it says so."""

import math
import re

import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl import lang

A, S, M = lang.placeholder("A", "n"), lang.placeholder("S", 8), lang.placeholder("M", ("m", "n"))
IDS, BYTES = lang.placeholder("ids", 8, np.int32), lang.placeholder("bytes", 8, np.uint8)
INPUTS = [A, S, M, IDS, BYTES]
m, n = M.shape
r, q = lang.reduce_axis("r", 8), lang.reduce_axis("q", n)
COPY = lang.compute("copy", 8, lambda i: S[i])


def lower(formula, shape=8, **options):
    return lang.lower(INPUTS, [lang.compute("B", shape, formula)], **options)


def nested(depth):
    axes = [lang.reduce_axis(f"r{at}", 1) for at in range(depth)]
    return lang.sum(S[0], axes)


def leaked():
    seen = []
    lang.compute("first", 8, lambda k: seen.append(k) or 0)
    return seen[0]


def inside_out():
    return lang.sum(lang.sum(S[inner := lang.reduce_axis("inner", r)], r), inner)


OUTSIDE = {
    "B may read outside A, which is f32[n]: A[i + 1] reaches 1 on axis 0 when n = 1, i = 0": lambda: lower(
        lambda i: A[i + 1], n
    ),
    "S[i + r] reaches 8 on axis 0 when i = 1, r = 7": lambda: lower(
        lambda i: lang.sum(S[i + r], r, where=i + r < 9)
    ),
    # No sample of small sizes would find this one.
    "when n = 100001, i = 100000": lambda: lower(lambda i: S[i // 12500], n),
    "A[i - 1] reaches -1": lambda: lower(lambda i: lang.where(A[i] > 0, A[i - 1], 0), n),
    "S[i + 1] reaches 8": lambda: lower(lambda i: lang.where(i > 0, S[i - 1] + S[i + 1], 0)),
    "S[i - 1] reaches -1": lambda: lower(lambda i: lang.where((i > 0) | (i < 5), S[i - 1], 0)),
    "S[r + 1] reaches 8": lambda: lower(lambda i: lang.sum(lang.where(r < 1, lang.sum(S[r + 1], r), 0), r)),
    "S[i * i] reaches 9 on axis 0 when i = 3": lambda: lower(lambda i: S[i * i]),
    "M[i % n, i // n] reaches 1 on axis 0 when m = 1, n = 2, i = 1": lambda: lower(
        lambda i: M[i % n, i // n], m * n
    ),
    "give lang.lower require=[A.shape[0] >= 1]": lambda: lower(lambda i: A[0]),
    "write S.shape[0] - 1": lambda: lower(lambda i: S[-1]),
    "when i = 0, ids[i] = -2147483648": lambda: lower(lambda i: S[IDS[i]]),
    "or check it with lang.checked": lambda: lower(lambda i: S[lang.minimum(IDS[i], 7)]),
    # The sum wraps round.
    "cannot prove that S[...] stays within axis 0 of S, which is f32[8]": lambda: lower(
        lambda i: S[lang.minimum(lang.maximum(IDS[i], 0) + 1, 7)]
    ),
    "S is f32[8], so it takes an index of 1 position, not 2": lambda: S[0, 0],
    "an index of S must be an integer, not <a value of float64>": lambda: S[r / 2],
    "write M[tuple(index)]": lambda: M[[r, q]],
    "an index of S must be an integer, not slice(1, None, None)": lambda: S[1:],
}
TYPES = {
    "use lang.where(condition, a, b)": lambda: lower(lambda i: S[i] if i > 2 else 0),
    "as in (a < i) & (i < b)": lambda: lower(lambda i: 0 < i < 5),
    "Python needs a number here, but n is only known": lambda: range(n),
    "use lang.exp or np.exp for math.exp": lambda: math.exp(S[0]),
    "np.sum is not supported in a formula": lambda: np.sum(S[r]),
    "np.exp with out= or where= is not supported": lambda: np.exp(S[r], where=r > 0),
    "ufunc 'bitwise_and' not supported": lambda: S[0] & 1,
    "lang.minimum takes 2 operands, not 1": lambda: lang.minimum(S[0]),
    "not the tensor S": lambda: S * 2,
    "not the tensor ids": lambda: lower(lambda i: lang.where(IDS == 0, S[i], 0)),
    "not the tensor bytes": lambda: lower(lambda i: S[i] * (BYTES != IDS)),
    "not the tensor M": lambda: lower(lambda i: S[i] if M else 0),
    "not the tensor A": lambda: A // 2,
    "Python cannot look up i in a set or a dict": lambda: lower(lambda i: S[i] if i in {0, 1} else 0),
    "define a stage for each result": lambda: lower(lambda i: (S[i], S[i])),
    "join conditions with &": lambda: lang.all(r > 0, r < 3),
    "as in lang.reduce_axis('k', 0, 8)": lambda: lang.reduce_axis("k", (0, 8)),
    "pass an array in through a placeholder": lambda: S[0] * np.ones(3),
    "expected a number or a value, not None": lambda: lower(lambda i: None),
    "cannot write to the tensor S": lambda: S.__setitem__(0, 1),
    "B has rank 1, so its formula must take 1 argument, not (i, j)": lambda: lower(lambda i, j: 0),
    "the formula of B must be a function": lambda: lower(S[0]),
    "the `where` of B must be a function": lambda: lang.compute("B", 8, lambda i: 0, where=n > 0),
    "so its `otherwise` must take 1 argument, not ()": lambda: lang.compute(
        "B", 8, lambda i: 0, where=lambda i: i > 0, otherwise=lambda: 1
    ),
    "lang.sum reduces over a reduce axis, and i is not one": lambda: lower(lambda i: lang.sum(S[i], i)),
    "of two values, take lang.maximum": lambda: lang.max(S[0], 0),
    "`where` of lang.sum must be a condition": lambda: lang.sum(S[r], r, where=r),
    "the first argument is a name": lambda: lang.placeholder((3, 4), np.float32),
    "dtype complex64 is not supported": lambda: lang.placeholder("Z", 3, "complex64"),
    "an extent of Z must be an integer": lambda: lang.placeholder("Z", (2.5,)),
    "it cannot depend on data": lambda: lang.reduce_axis("k", IDS[0]),
    "an output must be a tensor": lambda: lang.lower(INPUTS, [S[0]]),
}
VALUES = {
    "the name S already stands for another tensor, defined at": lambda: lang.lower(
        [S], [lang.compute("S", 8, lambda i: S[i])]
    ),
    "in B, the name r already stands for another reduce axis": lambda: lower(
        lambda i: lang.sum(S[r], r) + lang.sum(1, lang.reduce_axis("r", 3))
    ),
    "a name must be an ASCII identifier": lambda: lang.placeholder("a b", 3),
    "a symbolic extent must be an ASCII identifier": lambda: lang.placeholder("Z", "n + 1"),
    "the extent -1 of Z is negative": lambda: lang.placeholder("Z", -1),
    "the extent r of B uses an index": lambda: lower(lambda i: 0, r),
    "the reduce axis k has the negative extent -1": lambda: lang.reduce_axis("k", -1),
    "B uses the size k, which is not a whole extent of any input": lambda: lower(lambda i: 0, "k"),
    "B uses the reduce axis r outside any reduction over it": lambda: lower(lambda i: S[r]),
    "B uses the index k of another stage": lambda: lower(lambda i: S[leaked()]),
    "the bounds of inner use r, so inner cannot be outside": inside_out,
    "lang.sum is given the axis r twice": lambda: lang.sum(S[r], (r, r)),
    "lang.sum needs at least one reduce axis": lambda: lang.sum(S[r], ()),
    "they must make a whole box from 0": lambda: lang.argmax(S[r], (r, q), where=r < q),
    "max has no value when its axis k is empty": lambda: lower(
        lambda i: lang.max(S[i], lang.reduce_axis("k", 0))
    ),
    "the index r is divided by zero": lambda: r // 0,
    "in B, the divisor i is not positive when i = 0": lambda: lower(lambda i: 8 // i),
    "does not fit in int64": lambda: lower(lambda i: 2**63),
    "loops are nested 65 deep, but the limit is 64": lambda: lower(lambda i: nested(70)),
    "the input S is listed twice": lambda: lang.lower([S, S], [COPY]),
    "the input copy is computed": lambda: lang.lower([S, COPY], [COPY]),
    "the output S is a placeholder": lambda: lang.lower([S], [S]),
    "the outputs need the placeholder S, which is not among the inputs": lambda: lang.lower([A], [COPY]),
    "there must be at least one output": lambda: lang.lower([S], []),
    "`require` takes comparisons of sizes": lambda: lower(lambda i: 0, require=[S[0] > 0]),
}
KINDS = {IndexError: OUTSIDE, TypeError: TYPES, ValueError: VALUES}


@pytest.mark.parametrize(("kind", "message"), [(kind, text) for kind in KINDS for text in KINDS[kind]])
def test_a_refusal_gives_its_cause_and_the_users_line(kind, message):
    with pytest.raises(kind, match=re.escape(message)) as caught:
        KINDS[kind][message]()
    assert isinstance(caught.value, cinn.CinnError) and caught.value.place.file == __file__


def test_the_line_is_that_of_the_access():
    def formula(i):
        fine = S[i]
        return fine + S[i + 1]

    with pytest.raises(IndexError, match=re.escape("return fine + S[i + 1]")):
        lower(formula)


def test_outside_a_formula_a_tensor_is_an_ordinary_object():
    with pytest.raises(TypeError):
        lower(lambda i: S == 0)
    assert S and INPUTS.index(M) == 2 and {A: 1, S: 2}[S] == 2


@pytest.mark.parametrize(
    ("name", "ending"),
    [("if_then_else", ": use lang.where"), ("tan", ": use np.tan, which takes values"), ("pi", "")],
)
def test_a_missing_name_says_what_to_write(name, ending):
    with pytest.raises(AttributeError, match=f"has no attribute '{name}'{ending}$"):
        getattr(lang, name)


AT_RUN_TIME = {
    "the sizes must satisfy n >= 4": lambda: lower(lambda i: A[3], require=n > 3),
    "the extent n - 5 of B is negative": lambda: lower(lambda i: A[i], n - 5),
    "max has no value when its axis k is empty": lambda: lower(
        lambda i: lang.max(S[i], lang.reduce_axis("k", 3, n))
    ),
    "the divisor n - 3 is not positive": lambda: lower(lambda i: i % (n - 3)),
    "an index is out of bounds for axis 0 of A": lambda: lower(lambda i: A[lang.checked(IDS[i])]),
    "an index or extent is out of bounds for uint8": lambda: lower(lambda i: BYTES[i] + i * 100),
    "integers to negative integer powers": lambda: lower(lambda i: IDS[i] ** IDS[i]),
}


@pytest.mark.parametrize("message", AT_RUN_TIME)
def test_a_call_checks_what_cannot_be_proved(message):
    program = cinn.compile(AT_RUN_TIME[message]())
    arrays = [
        np.full([{"m": 2, "n": 3}.get(repr(e), e) for e in t.shape], -4).astype(t.dtype) for t in INPUTS
    ]
    with pytest.raises(cinn.CinnError, match=re.escape(message)) as caught:
        program(*arrays)
    assert caught.value.place.file == __file__
