"""How many steps each point of a grid takes to escape. Masks keep the work to the points that remain."""

import numpy as np

import cinn_xdsl as cinn


@cinn.jit
def mandelbrot(xs, ys, limit):
    cx, cy = np.meshgrid(xs, ys)
    x, y = np.zeros_like(cx), np.zeros_like(cy)
    counts = np.zeros(cx.shape, dtype=np.int32)
    for _ in range(limit):
        inside = x * x + y * y <= 4
        a, b = x[inside], y[inside]
        x[inside] = a * a - b * b + cx[inside]
        y[inside] = 2 * a * b + cy[inside]
        counts[inside] += 1
    return counts


def inputs(tiny=False):
    width, height, limit = (12, 8, 5) if tiny else (800, 600, 60)
    return np.linspace(-2.2, 0.8, width), np.linspace(-1.2, 1.2, height), limit


if __name__ == "__main__":
    for row in mandelbrot(*inputs())[::25, ::10]:
        print("".join(" .:-=+*#%@"[min(count // 4, 9)] for count in row))
