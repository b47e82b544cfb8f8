"""Graphs of any size, for `scaling.py`. Most are irregular, so that no loop rolls and no kernels merge.

Each takes a size, and gives a NumPy function with its arguments, or an ONNX model.
"""

import random

import numpy as np

STEPS = (
    lambda x, c: x * c,
    lambda x, c: x + c,
    lambda x, c: c - x,
    lambda x, c: np.maximum(x, -c),
    lambda x, c: np.minimum(x, 2 * c),
    lambda x, c: abs(x),
    lambda x, c: np.tanh(x),
)
REDUCTIONS = np.sum, np.max, np.min, np.mean
WIDTH, HEADS = 64, 4


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def step(x, rng):
    return rng.choice(STEPS)(x, rng.uniform(0.5, 1))


def chain_of(link):
    """The graph that applies `link(x, rng)` again and again."""

    def graph(size):
        def function(x):
            rng = random.Random(0)
            for _ in range(size):
                x = link(x, rng)
            return x

        return function, [normal(64, 96)]

    return graph


def fan_of(join):
    """The graph that gives `join` many different functions of one input."""

    def graph(size):
        def function(x):
            rng = random.Random(0)
            return join([step(x * rng.uniform(0.5, 1), rng) for _ in range(size)], rng)

        return function, [normal(64, 96)]

    return graph


def diamond(x, rng):
    return step(x, rng) * 0.5 + step(x, rng) * 0.25


def reduction(x, rng):
    x = step(x, rng)
    return x - rng.choice(REDUCTIONS[1:])(x, axis=rng.randrange(2), keepdims=True) * 0.5


def reshape(x, rng):
    x = step(x, rng).reshape(rng.choice([32, 48, 64, 96]), -1)
    return x.T if rng.random() < 0.5 else x


def shift(x, rng):
    at = rng.randrange(1, 95)
    return step(np.concatenate([x[:, at:], x[:, :at]], axis=1), rng)


def many_inputs(size):
    def function(*arrays):
        rng = random.Random(0)
        return sum(step(x, rng) for x in arrays)

    return function, [normal(64, 96, seed=seed) for seed in range(size)]


def layer_weights(layers):
    """Each layer has a hidden width of its own."""
    for layer in range(layers):
        hidden = 128 + 16 * layer % 160
        shapes = [(WIDTH, WIDTH)] * 4 + [(WIDTH, hidden), (hidden, WIDTH)]
        yield [normal(*shape, seed=6 * layer + at) / 8 for at, shape in enumerate(shapes)]


def transformer(layers):
    def normalised(x, epsilon):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)

    def function(x):
        for layer, (*projections, out, up, down) in enumerate(weights, 1):
            h = normalised(x, 1e-5 * layer)
            q, k, v = ((h @ w).reshape(-1, HEADS, WIDTH // HEADS).transpose(1, 0, 2) for w in projections)
            scores = q @ k.transpose(0, 2, 1) / (4 + layer)
            e = np.exp(scores - scores.max(-1, keepdims=True))
            x = x + (e / e.sum(-1, keepdims=True) @ v).transpose(1, 0, 2).reshape(-1, WIDTH) @ out
            x = x + np.tanh(normalised(x, 2e-5 * layer) @ up) @ down
        return x

    weights = list(layer_weights(layers))
    return function, [normal(32, WIDTH)]


def onnx_transformer(layers):
    """With symbolic extents, and with arithmetic on shapes as exporters write it."""
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants = [], []

    def op(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value):
        constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(constants)}"))
        return constants[-1].name

    def reshaped(x, *last):
        return op("Reshape", x, op("Concat", op("Shape", x, end=2), constant(last), axis=0))

    def normalised(x, epsilon):
        return op("LayerNormalization", x, constant(normal(WIDTH, seed=len(nodes))), epsilon=epsilon)

    x = "x"
    for layer, weights in enumerate(layer_weights(layers), 1):
        *projections, out, up, down = map(constant, weights)
        h = normalised(x, 1e-5 * layer)
        q, k, v = (
            op("Transpose", reshaped(op("MatMul", h, w), HEADS, WIDTH // HEADS), perm=order)
            for w, order in zip(projections, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        )
        scores = op("Div", op("MatMul", q, k), constant(np.float32(4 + layer)))
        mixed = op("Transpose", op("MatMul", op("Softmax", scores), v), perm=[0, 2, 1, 3])
        x = op("Add", x, op("MatMul", reshaped(mixed, WIDTH), out))
        x = op("Add", x, op("MatMul", op("Gelu", op("MatMul", normalised(x, 2e-5 * layer), up)), down))
    ends = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, ["b", "n", WIDTH])] for n in ("x", x))
    graph = helper.make_graph(nodes, "transformer", *ends, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


GRAPHS = {
    "chain": (chain_of(step), 300),
    "chain that repeats": (chain_of(lambda x, rng: np.tanh(x * 0.9 + 0.1)), 100),
    "chain of diamonds": (chain_of(diamond), 60),
    "chain of reductions": (chain_of(reduction), 12),
    "chain of reshapes": (chain_of(reshape), 80),
    "chain of slices": (chain_of(shift), 20),
    "fan of outputs": (fan_of(lambda values, rng: values), 100),
    "fan of reductions": (fan_of(lambda values, rng: [rng.choice(REDUCTIONS)(x, 1) for x in values]), 40),
    "fan into a sum": (fan_of(lambda values, rng: sum(values)), 100),
    "fan into a stack": (fan_of(lambda values, rng: np.stack(values)), 50),
    "fan into a concat": (fan_of(lambda values, rng: np.concatenate(values, axis=1)), 50),
    "fan of inputs": (many_inputs, 100),
    "transformer": (transformer, 4),
    "transformer in ONNX": (onnx_transformer, 4),
}
"""Each graph, and a size at which fixed costs are small."""
