"""The programs of examples/numpy_programs, rewritten for numba as explicit loops.

They have the originals' arguments and results, and write to the same arguments.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numba import prange
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Threads take these many pieces of a sum into an array, each with an array of its own.
_PIECES = numba.config.NUMBA_NUM_THREADS
_LUMA = np.array([0.299, 0.587, 0.114])
_BLUR = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256
_SOBEL = np.array([[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]])

_inline = numba.njit(inline="always", error_model="numpy")
# Within a parallel function, every small array expression would start the threads.
_serial = numba.njit(error_model="numpy")


@_serial
def _total(pieces: Array) -> Array:
    return pieces.sum(axis=0)


@_serial
def _drift(position: Array, velocity: Array, dt: float) -> None:
    position += dt * velocity


@_inline
def _piece(number: int, count: int) -> tuple[int, int]:
    return number * count // _PIECES, (number + 1) * count // _PIECES


@_inline
def _neighbours(f: Array, i: int, j: int) -> Any:
    return f[i, j + 1] + f[i, j - 1] + f[i + 1, j] + f[i - 1, j]


def heat_diffusion(u: Array, steps: int, alpha: float = 0.2) -> None:
    old, new = u.copy(), u.copy()
    for _ in range(steps):
        for i in prange(1, len(u) - 1):
            above, row, below, out = old[i - 1], old[i], old[i + 1], new[i]
            for j in range(len(row) - 2):
                laplacian = below[j + 1] + above[j + 1] + row[j + 2] + row[j] - 4 * row[j + 1]
                out[j + 1] = row[j + 1] + alpha * laplacian
        old, new = new, old
    u[:] = old


@_inline
def _advance(f: Array, u: Array, v: Array, i: int, j: int, h: float, dt: float, viscosity: float) -> Any:
    advection = u[i, j] * (f[i, j + 1] - f[i, j - 1]) + v[i, j] * (f[i + 1, j] - f[i - 1, j])
    return f[i, j] + dt * (viscosity * (_neighbours(f, i, j) - 4 * f[i, j]) / h**2 - advection / (2 * h))


def cavity_flow(u: Array, v: Array, p: Array, steps: int, sweeps: int, viscosity: float = 0.01) -> None:
    n = len(u)
    h = 1 / (n - 1)
    dt = 0.2 * min(h, h**2 / viscosity)
    next_u, next_v, source = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n))
    next_u[-1] = 1
    old, new = p.copy(), p.copy()
    for _ in range(steps):
        for i in prange(1, n - 1):
            for j in range(n - 2):
                next_u[i, j + 1] = _advance(u, u, v, i, j + 1, h, dt, viscosity)
                next_v[i, j + 1] = _advance(v, u, v, i, j + 1, h, dt, viscosity)
        for i in prange(1, n - 1):
            for j in range(n - 2):
                spread = next_u[i, j + 2] - next_u[i, j] + next_v[i + 1, j + 1] - next_v[i - 1, j + 1]
                source[i, j + 1] = spread / (2 * h * dt)
        for _ in range(sweeps):
            for i in prange(1, n - 1):
                above, row, below, out, pushed = old[i - 1], old[i], old[i + 1], new[i], source[i]
                for j in range(n - 2):
                    around = row[j + 2] + row[j] + below[j + 1] + above[j + 1]
                    out[j + 1] = 0.25 * (around - h**2 * pushed[j + 1])
                out[0], out[-1] = out[1], out[-2]
            for j in range(n):
                new[0, j], new[-1, j] = new[1, j], 0
            old, new = new, old
        for i in prange(n):
            for j in range(n):
                u[i, j], v[i, j] = next_u[i, j], next_v[i, j]
            for j in range(n - 2 if 0 < i < n - 1 else 0):
                u[i, j + 1] -= dt * (old[i, j + 2] - old[i, j]) / (2 * h)
                v[i, j + 1] -= dt * (old[i + 1, j + 1] - old[i - 1, j + 1]) / (2 * h)
    p[:] = old


def n_body(position: Array, velocity: Array, mass: Array, steps: int, dt: float = 0.01) -> Any:
    for _ in range(steps):
        _drift(position, velocity, 0.5 * dt)
        for i in prange(len(mass)):
            x, y, z = position[i]
            ax = ay = az = 0.0
            for j in range(len(mass)):
                dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
                distance = math.sqrt(dx * dx + dy * dy + dz * dz + 0.05**2)
                pull = mass[j] / (distance * distance * distance)
                ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
            velocity[i, 0] += dt * ax
            velocity[i, 1] += dt * ay
            velocity[i, 2] += dt * az
        _drift(position, velocity, 0.5 * dt)
    return 0.5 * np.sum(mass * np.sum(velocity**2, axis=1))


def k_means(points: Array, k: int, iterations: int) -> Any:
    n, features = points.shape
    centres, labels = points[:k].copy(), np.empty(n, np.int64)
    for _ in range(iterations):
        totals = np.zeros((_PIECES, k, features + 1))
        for piece in prange(_PIECES):
            start, stop = _piece(piece, n)
            for i in range(start, stop):
                label, least = 0, np.inf
                for j in range(k):
                    distance = 0.0
                    for f in range(features):
                        distance += (points[i, f] - centres[j, f]) ** 2
                    if distance < least:
                        label, least = j, distance
                labels[i] = label
                for f in range(features):
                    totals[piece, label, f] += points[i, f]
                totals[piece, label, features] += 1
        sums = _total(totals)
        for j in range(k):
            for f in range(features):
                centres[j, f] = sums[j, f] / sums[j, features]
    return centres, labels


@_inline
def _normal_cdf(x: float) -> float:
    return 0.5 * (1 + math.erf(x / math.sqrt(2)))


def implied_volatility(quote: Array, spot: Array, strike: Array, years: Array, rate: float = 0.03) -> Array:
    found = np.empty_like(quote)
    for i in prange(len(quote)):
        root, moneyness = math.sqrt(years[i]), math.log(spot[i] / strike[i])
        discounted = strike[i] * math.exp(-rate * years[i])
        volatility, step = 0.5, np.inf
        # Unlike the original, each option stops as soon as it has converged.
        while abs(step) > 1e-9:
            d1 = (moneyness + (rate + 0.5 * volatility**2) * years[i]) / (volatility * root)
            price = spot[i] * _normal_cdf(d1) - discounted * _normal_cdf(d1 - volatility * root)
            step = (price - quote[i]) / (spot[i] * root / math.sqrt(2 * np.pi) * math.exp(-0.5 * d1**2))
            volatility -= step
        found[i] = volatility
    return found


def asian_option(normals: Array) -> Any:
    spot, strike, barrier, rate, volatility, years = 100.0, 100.0, 140.0, 0.03, 0.2, 1.0
    paths, steps = normals.shape
    drift, shock = (rate - 0.5 * volatility**2) * years / steps, volatility * math.sqrt(years / steps)
    payoff = np.empty(paths)
    for i in prange(paths):
        level = total = highest = 0.0
        for j in range(steps):
            level += drift + shock * normals[i, j]
            price = spot * math.exp(level)
            total, highest = total + price, max(highest, price)
        payoff[i] = 0 if highest >= barrier else max(total / steps - strike, 0) * math.exp(-rate * years)
    return payoff.mean(), payoff.std() / math.sqrt(paths - 1)


@_inline
def _repeat_edges(padded: Array, margin: int) -> None:
    for i in range(len(padded)):
        for j in range(margin):
            padded[i, j], padded[i, -1 - j] = padded[i, margin], padded[i, -1 - margin]
    for i in range(margin):
        for j in range(padded.shape[1]):
            padded[i, j], padded[-1 - i, j] = padded[margin, j], padded[-1 - margin, j]


def edge_filter(photo: Array, threshold: int = 20) -> Array:
    height, width, _ = photo.shape
    grey, smooth = np.empty((height + 4, width + 4)), np.empty((height + 2, width + 2))
    for i in prange(height):
        for j in range(width):
            red, green, blue = photo[i, j, 0], photo[i, j, 1], photo[i, j, 2]
            grey[i + 2, j + 2] = red * _LUMA[0] + green * _LUMA[1] + blue * _LUMA[2]
    _repeat_edges(grey, 2)
    for i in prange(height):
        for j in range(width):
            total = 0.0
            for di in range(5):
                for dj in range(5):
                    total += _BLUR[di, dj] * grey[i + di, j + dj]
            smooth[i + 1, j + 1] = total
    _repeat_edges(smooth, 1)
    edges = np.empty((height, width), np.uint8)
    for i in prange(height):
        for j in range(width):
            across = down = 0.0
            for di in range(3):
                for dj in range(3):
                    across += _SOBEL[di, dj] * smooth[i + di, j + dj]
                    down += _SOBEL[dj, di] * smooth[i + di, j + dj]
            strength = math.sqrt(across * across + down * down)
            edges[i, j] = 0 if strength < threshold else min(strength, 255)
    return edges


def logistic_regression(x: Array, y: Array, epochs: int, rate: float = 0.5, decay: float = 1e-3) -> Any:
    n, features = x.shape
    weights, bias, losses = np.zeros(features), 0.0, np.empty(epochs)
    gradients = np.empty((_PIECES, features))
    for epoch in range(epochs):
        loss = excess = 0.0
        for piece in prange(_PIECES):
            start, stop = _piece(piece, n)
            # BLAS is slower here, as its threads fight numba's. Separate passes let the rows overlap.
            scores, errors, gradient = np.empty(stop - start), np.empty(stop - start), np.zeros(features)
            for i, row in enumerate(x[start:stop]):
                score = bias
                for f in range(features):
                    score += row[f] * weights[f]
                scores[i] = score
            for i, label in enumerate(y[start:stop]):
                p = 1 / (1 + math.exp(-scores[i]))
                loss += label * math.log(p) + (1 - label) * math.log(1 - p)
                errors[i] = p - label
                excess += errors[i]
            for i, row in enumerate(x[start:stop]):
                for f in range(features):
                    gradient[f] += row[f] * errors[i]
            gradients[piece] = gradient
        losses[epoch] = -loss / n
        for f, slope in enumerate(_total(gradients)):
            weights[f] -= rate * (slope / n + decay * weights[f])
        bias -= rate * excess / n
    return weights, bias, losses


@_inline
def _lives(above: Array, row: Array, below: Array, left: int, j: int, right: int) -> Any:
    sides = above[left] + above[right] + row[left] + row[right] + below[left] + below[right]
    neighbours = np.uint8(sides + above[j] + below[j])
    return (neighbours == 3) | ((row[j] == 1) & (neighbours == 2))


def game_of_life(board: Array, generations: int) -> Array:
    height, width = board.shape
    old, new = board.copy(), np.empty_like(board)
    for _ in range(generations):
        for i in prange(height):
            above, row, below, out = old[np.int64(i) - 1], old[i], old[(np.int64(i) + 1) % height], new[i]
            for j in range(width - 2):
                out[j + 1] = _lives(above, row, below, j, j + 1, j + 2)
            out[0], out[-1] = _lives(above, row, below, -1, 0, 1), _lives(above, row, below, -2, -1, 0)
        old, new = new, old
    return old


def mandelbrot(xs: Array, ys: Array, limit: int) -> Array:
    counts = np.empty((len(ys), len(xs)), np.int32)
    for i in prange(len(ys)):
        for j in range(len(xs)):
            x, y, count = 0.0, 0.0, 0
            while count < limit and x * x + y * y <= 4:
                x, y, count = x * x - y * y + xs[j], 2 * x * y + ys[i], count + 1
            counts[i, j] = count
    return counts


def particle_mesh(position: Array, mass: Array, cells: int) -> Array:
    grids = np.zeros((_PIECES, cells, cells))
    for piece in prange(_PIECES):
        grid = grids[piece]
        start, stop = _piece(piece, len(mass))
        for n in range(start, stop):
            x, y = position[n, 0] * cells, position[n, 1] * cells
            i, j = math.floor(x), math.floor(y)
            fx, fy = x - i, y - j
            top, bottom, left, right = i % cells, (i + 1) % cells, j % cells, (j + 1) % cells
            grid[top, left] += mass[n] * (1 - fx) * (1 - fy)
            grid[top, right] += mass[n] * (1 - fx) * fy
            grid[bottom, left] += mass[n] * fx * (1 - fy)
            grid[bottom, right] += mass[n] * fx * fy
    density = _total(grids)
    return density / density.mean()


def curve_fit(t: Array, samples: Array, guess: Array, iterations: int) -> Array:
    parameters = guess.copy()
    for _ in range(iterations):
        height, centre, width, background = parameters
        aa = ab = ac = bb = bc = cc = sum_a = sum_b = sum_c = ar = br = cr = sum_r = 0.0
        for i in prange(len(t)):
            z = (t[i] - centre) / width
            a = math.exp(-0.5 * z**2)
            b = height * a * z / width
            c, r = b * z, samples[i] - (height * a + background)
            aa += a * a
            ab += a * b
            ac += a * c
            bb += b * b
            bc += b * c
            cc += c * c
            ar += a * r
            br += b * r
            cr += c * r
            sum_a += a
            sum_b += b
            sum_c += c
            sum_r += r
        rows = (
            (aa, ab, ac, sum_a),
            (ab, bb, bc, sum_b),
            (ac, bc, cc, sum_c),
            (sum_a, sum_b, sum_c, 1.0 * len(t)),
        )
        parameters += np.linalg.solve(np.array(rows), np.array((ar, br, cr, sum_r)))
    return parameters


# Their parallel loops are short, so starting the threads may cost more than it saves.
_ALSO_SERIAL = {"heat_diffusion", "cavity_flow", "game_of_life"}


def forms(name: str) -> list[Callable[..., Any]]:
    choices = [True, False] if name in _ALSO_SERIAL else [True]
    return [numba.njit(globals()[name], parallel=choice, error_model="numpy") for choice in choices]
