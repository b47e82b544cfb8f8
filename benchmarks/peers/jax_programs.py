"""The programs of examples/numpy_programs, rewritten for JAX.

Each returns its results, and then the new values of the arguments that the original writes to.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import erf

jax.config.update("jax_enable_x64", True)

_LUMA = np.array([0.299, 0.587, 0.114])
_BLUR = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256
_SOBEL = np.array([[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]])


def _repeat(count: int, step: Callable[[Any], Any], state: Any, unroll: int = 1) -> Any:
    return lax.fori_loop(0, count, lambda _, state: step(state), state, unroll=unroll)


def _neighbours(f: Array) -> Array:
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def heat_diffusion(u: Array, steps: int, alpha: float = 0.2) -> Array:
    return _repeat(steps, lambda u: u.at[1:-1, 1:-1].add(alpha * (_neighbours(u) - 4 * u[1:-1, 1:-1])), u)


def _heat_diffusion_by_padding(u: Array, steps: int, alpha: float = 0.2) -> Array:
    return _repeat(steps, lambda u: u + jnp.pad(alpha * (_neighbours(u) - 4 * u[1:-1, 1:-1]), 1), u, unroll=2)


def cavity_flow(u: Array, v: Array, p: Array, steps: int, sweeps: int, viscosity: float = 0.01) -> Any:
    h = 1 / (len(u) - 1)
    dt = 0.2 * min(h, h**2 / viscosity)

    def d_dx(f: Array) -> Array:
        return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)

    def d_dy(f: Array) -> Array:
        return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)

    def advance(f: Array, u: Array, v: Array) -> Array:
        advection = u[1:-1, 1:-1] * d_dx(f) + v[1:-1, 1:-1] * d_dy(f)
        tendency = viscosity * (_neighbours(f) - 4 * f[1:-1, 1:-1]) / h**2 - advection
        return jnp.pad(f[1:-1, 1:-1] + dt * tendency, 1)

    def relax(source: Array, p: Array) -> Array:
        p = p.at[1:-1, 1:-1].set(0.25 * (_neighbours(p) - h**2 * source))
        p = p.at[:, 0].set(p[:, 1]).at[:, -1].set(p[:, -2])
        return p.at[0].set(p[1]).at[-1].set(0)

    def step(state: Any) -> Any:
        u, v, p = state
        u, v = advance(u, u, v).at[-1].set(1), advance(v, u, v)
        p = _repeat(sweeps, partial(relax, (d_dx(u) + d_dy(v)) / dt), p)
        return u - jnp.pad(dt * d_dx(p), 1), v - jnp.pad(dt * d_dy(p), 1), p

    return _repeat(steps, step, (u, v, p))


def n_body(position: Array, velocity: Array, mass: Array, steps: int, dt: float = 0.01) -> Any:
    def step(state: Any) -> Any:
        position, velocity = state
        position += 0.5 * dt * velocity
        # One array for each coordinate vectorises, where an inner axis of 3 does not.
        offsets = [x[None, :] - x[:, None] for x in position.T]
        distance = jnp.sqrt(sum(x**2 for x in offsets) + 0.05**2)
        pull = mass / (distance * distance * distance)
        velocity += dt * jnp.stack([(pull * x).sum(axis=1) for x in offsets], axis=1)
        return position + 0.5 * dt * velocity, velocity

    position, velocity = _repeat(steps, step, (position, velocity))
    return 0.5 * jnp.sum(mass * jnp.sum(velocity**2, axis=1)), position, velocity


def k_means(points: Array, k: int, iterations: int, by_matmul: bool = False) -> Any:
    def step(state: Any) -> Any:
        centres = state[0]
        if by_matmul:
            labels = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        else:
            labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        counts = jax.ops.segment_sum(jnp.ones(len(points)), labels, k)
        return jax.ops.segment_sum(points, labels, k) / counts[:, None], labels

    return _repeat(iterations, step, (points[:k], jnp.zeros(len(points), int)))


def implied_volatility(quote: Array, spot: Array, strike: Array, years: Array, rate: float = 0.03) -> Array:
    def normal_cdf(x: Array) -> Array:
        return 0.5 * (1 + erf(x / np.sqrt(2)))

    def improve(state: Any) -> Any:
        volatility = state[0]
        spread = volatility * jnp.sqrt(years)
        d1 = (jnp.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
        price = spot * normal_cdf(d1) - strike * jnp.exp(-rate * years) * normal_cdf(d1 - spread)
        step = (price - quote) / (spot * jnp.sqrt(years / (2 * np.pi)) * jnp.exp(-0.5 * d1**2))
        return volatility - step, jnp.abs(step).max()

    return lax.while_loop(lambda state: state[1] > 1e-9, improve, (jnp.full_like(quote, 0.5), jnp.inf))[0]


def asian_option(normals: Array, by_scan: bool = False) -> Any:
    spot, strike, barrier, rate, volatility, years = 100.0, 100.0, 140.0, 0.03, 0.2, 1.0
    paths, steps = normals.shape
    dt = years / steps
    log_returns = (rate - 0.5 * volatility**2) * dt + volatility * np.sqrt(dt) * normals

    def day(state: Any, log_return: Array) -> Any:
        level, total, highest = state
        price = spot * jnp.exp(level + log_return)
        return (level + log_return, total + price, jnp.maximum(highest, price)), None

    if by_scan:
        (_, total, highest), _ = lax.scan(day, (jnp.zeros(paths),) * 3, log_returns.T)
    else:
        prices = spot * jnp.exp(jnp.cumsum(log_returns, axis=1))
        total, highest = prices.sum(axis=1), prices.max(axis=1)
    payoff = jnp.where(highest >= barrier, 0, jnp.maximum(total / steps - strike, 0)) * np.exp(-rate * years)
    return payoff.mean(), payoff.std(ddof=1) / np.sqrt(paths)


def edge_filter(photo: Array, threshold: int = 20) -> Array:
    def correlate(image: Array, weights: Any) -> Any:
        (height, width), padded = image.shape, jnp.pad(image, len(weights) // 2, mode="edge")
        # Without the barrier, XLA computes the padded image again for each weight.
        padded = lax.optimization_barrier(padded)
        return sum(w * padded[i : i + height, j : j + width] for (i, j), w in np.ndenumerate(weights))

    smooth = correlate(sum(photo[..., i] * weight for i, weight in enumerate(_LUMA)), _BLUR)
    strength = jnp.hypot(correlate(smooth, _SOBEL), correlate(smooth, _SOBEL.T))
    return jnp.clip(jnp.where(strength < threshold, 0, strength), 0, 255).astype(jnp.uint8)


def logistic_regression(x: Array, y: Array, epochs: int, rate: float = 0.5, decay: float = 1e-3) -> Any:
    def epoch(state: Any, _: None) -> Any:
        weights, bias = state
        p = 1 / (1 + jnp.exp(-(x @ weights + bias)))
        loss = -jnp.mean(y * jnp.log(p) + (1 - y) * jnp.log(1 - p))
        weights -= rate * ((p - y) @ x / len(x) + decay * weights)
        return (weights, bias - rate * jnp.mean(p - y)), loss

    (weights, bias), losses = lax.scan(epoch, (jnp.zeros(x.shape[1]), 0.0), length=epochs)
    return weights, bias, losses


def game_of_life(board: Array, generations: int) -> Array:
    def step(board: Array) -> Array:
        (height, width), padded = board.shape, lax.optimization_barrier(jnp.pad(board, 1, mode="wrap"))
        neighbours = sum(padded[i : i + height, j : j + width] for i, j in np.ndindex(3, 3)) - board
        return ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(jnp.uint8)

    return _repeat(generations, step, board)


def mandelbrot(xs: Array, ys: Array, limit: int, unroll: int = 1) -> Array:
    cx, cy = jnp.meshgrid(xs, ys)

    def step(state: Any) -> Any:
        x, y, counts = state
        inside = x * x + y * y <= 4
        return jnp.where(inside, x * x - y * y + cx, x), jnp.where(inside, 2 * x * y + cy, y), counts + inside

    start = jnp.zeros_like(cx), jnp.zeros_like(cx), jnp.zeros(cx.shape, jnp.int32)
    return _repeat(limit, step, start, unroll)[2]


def particle_mesh(position: Array, mass: Array, cells: int) -> Array:
    scaled = position * cells
    corner = jnp.floor(scaled).astype(int)
    fraction = scaled - corner
    density = jnp.zeros((cells, cells))
    for di, wi in enumerate([1 - fraction[:, 0], fraction[:, 0]]):
        for dj, wj in enumerate([1 - fraction[:, 1], fraction[:, 1]]):
            density = density.at[(corner[:, 0] + di) % cells, (corner[:, 1] + dj) % cells].add(mass * wi * wj)
    return density / density.mean()


def curve_fit(t: Array, samples: Array, guess: Array, iterations: int) -> Array:
    def step(parameters: Array) -> Array:
        height, centre, width, background = parameters
        z = (t - centre) / width
        shape = jnp.exp(-0.5 * z**2)
        rows = jnp.stack([shape, height * shape * z / width, height * shape * z**2 / width, jnp.ones_like(t)])
        return parameters + jnp.linalg.solve(rows @ rows.T, rows @ (samples - (height * shape + background)))

    return _repeat(iterations, step, guess)


_OTHER_FORMS: dict[str, Callable[..., Any]] = {
    "heat_diffusion": _heat_diffusion_by_padding,
    "k_means": partial(k_means, by_matmul=True),
    "asian_option": partial(asian_option, by_scan=True),
    "mandelbrot": partial(mandelbrot, unroll=4),
}


def forms(name: str, static: list[int]) -> list[Callable[..., Any]]:
    return [
        jax.jit(form, static_argnums=static) for form in (globals()[name], _OTHER_FORMS.get(name)) if form
    ]
