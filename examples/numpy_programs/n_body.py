"""Bodies under their own gravity, by leapfrog. Positions and velocities change in place."""

import numpy as np

import cinn_xdsl as cinn

SOFTENING = 0.05


def accelerations(position, mass):
    offset = position[None, :, :] - position[:, None, :]
    distance = np.sqrt((offset**2).sum(axis=-1) + SOFTENING**2)
    pull = mass / (distance * distance * distance)
    return (pull[:, :, None] * offset).sum(axis=1)


@cinn.jit
def n_body(position, velocity, mass, steps, dt=0.01):
    for _ in range(steps):
        position += 0.5 * dt * velocity
        velocity += dt * accelerations(position, mass)
        position += 0.5 * dt * velocity
    return 0.5 * np.sum(mass * np.sum(velocity**2, axis=1))


def inputs(tiny=False):
    n, steps = (11, 2) if tiny else (1000, 5)
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 3)), rng.normal(0, 0.1, (n, 3)), rng.uniform(1, 2, n) / n, steps


if __name__ == "__main__":
    print(f"The kinetic energy ends at {n_body(*inputs()):.5f}.")
