"""A linear classifier, trained by gradient descent on the whole data set."""

import numpy as np

import cinn_xdsl as cinn


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


@cinn.jit
def logistic_regression(x, y, epochs, learning_rate=0.5, decay=1e-3):
    n, features = x.shape
    weights, bias = np.zeros(features), 0.0
    losses = np.empty(epochs)
    for epoch in range(epochs):
        p = sigmoid(x @ weights + bias)
        losses[epoch] = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))
        weights -= learning_rate * (x.T @ (p - y) / n + decay * weights)
        bias -= learning_rate * np.mean(p - y)
    return weights, bias, losses


def inputs(tiny=False):
    n, features, epochs = (30, 4, 3) if tiny else (50_000, 32, 50)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, features))
    y = rng.random(n) < sigmoid(x @ rng.normal(0, 0.5, features) + 0.3)
    return x, y.astype(np.float64), epochs


if __name__ == "__main__":
    weights, bias, losses = logistic_regression(*inputs())
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f}.")
