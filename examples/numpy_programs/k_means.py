"""Lloyd's algorithm: give each point to its nearest centre, and move each to the mean of its points."""

import numpy as np

import cinn_xdsl as cinn


@cinn.jit
def k_means(points, k, iterations):
    centres = points[:k].copy()
    for _ in range(iterations):
        distances = np.linalg.norm(points[:, None, :] - centres[None, :, :], axis=2)
        labels = distances.argmin(axis=1)
        for j in range(k):
            centres[j] = points[labels == j].mean(axis=0)
    return centres, labels


def inputs(tiny=False):
    n, features, k, iterations = (40, 2, 3, 2) if tiny else (50_000, 8, 8, 10)
    rng = np.random.default_rng(0)
    blobs = rng.uniform(-3, 3, (k, features))
    return blobs[rng.integers(k, size=n)] + rng.normal(size=(n, features)), k, iterations


if __name__ == "__main__":
    centres, labels = k_means(*inputs())
    print("The clusters have", *np.bincount(labels), "points.")
