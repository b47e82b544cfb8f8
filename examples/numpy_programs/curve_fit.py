"""Fits a bell on a flat background to noisy samples, by Gauss and Newton's method."""

import numpy as np

import cinn_xdsl as cinn


def bell(t, height, centre, width, background):
    """Its values, and their derivatives by each parameter."""
    z = (t - centre) / width
    shape = np.exp(-0.5 * z**2)
    jacobian = np.empty((len(t), 4))
    jacobian[:, 0] = shape
    jacobian[:, 1] = height * shape * z / width
    jacobian[:, 2] = height * shape * z**2 / width
    jacobian[:, 3] = 1
    return height * shape + background, jacobian


@cinn.jit
def curve_fit(t, samples, guess, iterations):
    parameters = guess.copy()
    for _ in range(iterations):
        values, jacobian = bell(t, *parameters)
        parameters += np.linalg.solve(jacobian.T @ jacobian, jacobian.T @ (samples - values))
    return parameters


def inputs(tiny=False):
    n, iterations = (40, 2) if tiny else (500_000, 6)
    t = np.linspace(-5, 5, n)
    samples = bell(t, 2.0, 0.5, 1.2, 0.3)[0] + np.random.default_rng(0).normal(0, 0.1, n)
    return t, samples, np.array([1.5, 0.2, 1.0, 0.1]), iterations


if __name__ == "__main__":
    print("Height, centre, width and background:", *curve_fit(*inputs()).round(3))
