"""The density of particles on a periodic grid. Each shares its mass among the four nodes around it."""

import numpy as np

import cinn_xdsl as cinn


@cinn.jit
def particle_mesh(position, mass, cells):
    scaled = position * cells
    corner = np.floor(scaled).astype(int)
    fraction = scaled - corner
    density = np.zeros((cells, cells))
    for di, wi in enumerate([1 - fraction[:, 0], fraction[:, 0]]):
        for dj, wj in enumerate([1 - fraction[:, 1], fraction[:, 1]]):
            np.add.at(density, ((corner[:, 0] + di) % cells, (corner[:, 1] + dj) % cells), mass * wi * wj)
    return density / density.mean()


def inputs(tiny=False):
    n, cells = (30, 4) if tiny else (1_000_000, 256)
    rng = np.random.default_rng(0)
    return rng.normal(0.5, 0.2, (n, 2)) % 1, rng.uniform(1, 2, n), cells


if __name__ == "__main__":
    print(f"The densest node has {particle_mesh(*inputs()).max():.1f} times the mean.")
