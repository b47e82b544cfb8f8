"""Pools whose windows are larger than their inputs."""

import pytest
from onnx_texts import assert_agrees, compiled, floats, model


def pool(op, attributes, image):
    return model(f"(float[n, 8, {image}] x) => (float[?, ?, ?, ?] y) {{ y = {op}<{attributes}>(x) }}", 19)


@pytest.mark.parametrize("image", ["7, 5", "h, w"])
@pytest.mark.parametrize("op", ["AveragePool", "MaxPool"])
def test_a_global_pool_by_a_huge_window_reads_only_the_image(op, image):
    proto = pool(op, "kernel_shape=[1280, 1280], strides=[1280, 1280], ceil_mode=1", image)
    program = compiled(proto, "cpu")
    assert_agrees(program, proto, floats(2, 8, 7, 5))
    assert sum(kernel.flops.evaluate({"n": 2, "h": 7, "w": 5}) for kernel in program.kernels) < 10_000


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("AveragePool", "kernel_shape=[24, 3], strides=[24, 2], ceil_mode=1"),
        ("AveragePool", "kernel_shape=[24, 6], pads=[5, 2, 22, 4], strides=[2, 1], count_include_pad=1"),
        ("AveragePool", "kernel_shape=[24, 6], pads=[5, 2, 22, 4], strides=[3, 4], ceil_mode=1"),
        ("MaxPool", "kernel_shape=[20, 4], pads=[19, 3, 19, 3], dilations=[1, 2]"),
        ("LpPool", "kernel_shape=[20, 4], pads=[2, 0, 19, 3]"),
    ],
)
def test_a_window_may_or_may_not_fit(op, attributes):
    symbolic = compiled(pool(op, attributes, "h, w"))
    for height, width in [(3, 2), (19, 3), (24, 6), (50, 9)]:
        proto, x = pool(op, attributes, f"{height}, {width}"), floats(1, 8, height, width)
        assert_agrees(compiled(proto), proto, x)
        assert_agrees(symbolic, proto, x)
