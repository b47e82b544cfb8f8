"""Products, activations, norms, attention, embeddings and losses, against eager PyTorch."""

import math

import pytest
import torch
from torch.nn import functional as F
from torches import check, compiled

REFERENCE = {"target": "reference"}
CLOSE = {"rtol": 1e-4, "atol": 1e-4}
BOTH = pytest.mark.parametrize(
    "options", [{}, {"dynamic": True, "options": REFERENCE}], ids=["static", "symbolic"]
)


def leaves(*shapes, dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def test_products():
    def f(x, w, c):
        added = (
            torch.addmm(c, x[0], w, alpha=2, beta=0.5),
            torch.baddbmm(c * math.nan, x, x.mT @ x @ w, beta=0),
        )
        return F.linear(x, w.T, c), added, x[0] @ w[:, 0], c @ c

    check(f, *leaves((2, 3, 4), (4, 5), (5,)), options=REFERENCE, **CLOSE)


def test_activations():
    names = "relu sigmoid gelu silu elu selu leaky_relu relu6 hardswish softplus softshrink mish logsigmoid"

    def f(x):
        return [getattr(F, name)(x) for name in names.split()], F.gelu(x, approximate="tanh")

    check(f, torch.tensor([-100, -3.5, -0.25, 0, 0.5, 1, 6, 100], requires_grad=True))


def test_softmax_of_masked_rows():
    def f(x):
        return x.softmax(1), x.log_softmax(0), torch.ops.aten._safe_softmax(x, 1), x[:0].softmax(1)

    check(f, torch.tensor([[0, 1000, -math.inf], [-math.inf] * 3, [1, math.nan, 2]]))


@BOTH
def test_layer_and_group_norm(options):
    def f(x, weight, bias):
        last = x.movedim(1, -1)
        return (
            F.layer_norm(last, [6], weight, bias),
            F.group_norm(x, 2, weight),
            F.rms_norm(last, [6], weight),
        )

    check(f, *leaves((3, 6, 5), (6,), (6,)), **options, **CLOSE)


@pytest.mark.parametrize("training", [True, False])
def test_batch_norm_and_its_running_statistics(training):
    def f(x, weight, bias):
        mean, variance = torch.full((3,), 0.5), torch.full((3,), 2.0)
        x = x.contiguous(memory_format=torch.channels_last)
        return F.batch_norm(x, mean, variance, weight, bias, training, momentum=0.3), mean, variance

    check(f, *leaves((2, 3, 4, 5), (3,), (3,)), **CLOSE)


def test_a_norm_of_narrow_floats_takes_wide_weights():
    def f(x, weight):
        return F.layer_norm(x, [64], weight), F.batch_norm(x, None, None, weight, training=True)

    check(f, (torch.randn(8, 64) + 20).bfloat16(), torch.randn(64), options=REFERENCE, rtol=0.02, atol=0.02)


@BOTH
def test_attention_with_a_mask_and_shared_heads(options):
    def f(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    # The first query sees no key.
    mask = torch.ones(3, 5, dtype=torch.bool).tril(-1)
    check(f, *leaves((2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 8)), mask, **options, **CLOSE)


def test_causal_attention_starts_at_the_first_key():
    def f(q, k):
        return F.scaled_dot_product_attention(q, k, k * 2, is_causal=True, scale=0.3)

    check(f, *leaves((1, 2, 3, 4), (1, 2, 5, 4)), options=REFERENCE, **CLOSE)


@pytest.mark.parametrize("dynamic", [False, True])
def test_long_attention_is_foreign(dynamic):
    foreign, q = ["aten._scaled_dot_product_flash_attention_for_cpu.default"], torch.randn(1, 2, 6000, 2)
    check(lambda q: F.scaled_dot_product_attention(q, q, q), q, foreign=foreign, dynamic=dynamic)


@BOTH
def test_embeddings(options):
    def f(table, i):
        return F.embedding(i, table), F.embedding(i.int(), table, padding_idx=-1, scale_grad_by_freq=True)

    check(f, *leaves((5, 4)), torch.tensor([[0, 4, 2], [2, 2, 4]]), **options)


@BOTH
def test_cross_entropy(options):
    def f(x, target, weight):
        rows, labels = x[..., 0], target[:, 0]
        return (
            F.cross_entropy(rows, labels, weight, ignore_index=1, label_smoothing=0.1),
            F.cross_entropy(x, target, weight, ignore_index=1, reduction="none"),
            F.nll_loss(rows[0], labels[0], reduction="sum"),
        )

    check(f, *leaves((3, 5, 2)), torch.tensor([[4, 1], [1, 0], [2, 2]]), torch.rand(5), **options)


def test_a_loss_with_every_target_ignored():
    check(F.cross_entropy, *leaves((2, 3)), torch.tensor([-100, -100]), options=REFERENCE)


@pytest.mark.parametrize("index", [-1, 3])
@pytest.mark.parametrize("f", [lambda x, i: F.embedding(i, x), F.cross_entropy], ids=["embedding", "loss"])
def test_a_class_out_of_range_raises(f, index):
    for each in (f, compiled(f)[0]):
        with pytest.raises(IndexError):
            each(torch.randn(3, 3), torch.tensor([0, index, 1]))
