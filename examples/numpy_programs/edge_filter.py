"""The edges in a photograph: to grey, a Gaussian blur, and then the size of Sobel's gradient."""

import numpy as np

import cinn_xdsl as cinn

LUMA = np.array([0.299, 0.587, 0.114])
BLUR = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256
SOBEL = np.array([[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]])


def correlate(image, weights):
    height, width = image.shape
    padded = np.pad(image, len(weights) // 2, mode="edge")
    out = np.zeros_like(image)
    for i in range(len(weights)):
        for j in range(len(weights)):
            out += weights[i, j] * padded[i : i + height, j : j + width]
    return out


@cinn.jit
def edge_filter(photo, threshold=20):
    smooth = correlate(photo @ LUMA, BLUR)
    strength = np.hypot(correlate(smooth, SOBEL), correlate(smooth, SOBEL.T))
    strength[strength < threshold] = 0
    return np.clip(strength, 0, 255).astype(np.uint8)


def inputs(tiny=False):
    height, width = (10, 14) if tiny else (1080, 1920)
    return (np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8),)


if __name__ == "__main__":
    print(f"{(edge_filter(*inputs()) > 0).mean():.0%} of the pixels lie on an edge.")
