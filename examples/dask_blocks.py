"""Clusters points by k-means on Dask's workers, with a jitted function for each block.

It needs `pip install "dask[array,distributed]"`. Give it the address of a scheduler, or else it starts two
worker processes on this machine.
"""

import sys

import dask.array as da
import numpy as np
from distributed import Client

import cinn_xdsl as cinn

TRUTH = 10 * np.eye(4, 16, dtype=np.float32)

# Each step changes them in place, and each task carries them as they are then.
centres = TRUTH / 10


@cinn.jit
def totals(points):
    """For each centre, the sum of the points that are nearest to it, and then their count."""
    nearest = ((points[:, None] - centres) ** 2).sum(axis=-1).argmin(axis=-1)
    members = (nearest[:, None] == np.arange(len(centres))).astype(points.dtype)
    return np.concatenate([members.T @ points, members.sum(axis=0)[:, None]], axis=1)[None]


def scatter(noise):
    return noise + TRUTH[np.arange(len(noise)) % len(TRUTH)]


def main(client):
    noise = da.random.default_rng(0).standard_normal((100_000, 16), chunks=(12_500, 16), dtype=np.float32)
    points = noise.map_blocks(scatter, meta=noise).persist()
    for step in range(3):
        blocks = points.map_blocks(totals, new_axis=2, chunks=(1, 4, 17), dtype=np.float32)
        total = blocks.compute().sum(axis=0)
        centres[:] = total[:, :-1] / total[:, -1:]
        compiles = [stats.plans_built for stats in client.run(cinn.stats).values()]
        print(f"step {step}: off by {np.abs(centres - TRUTH).max():.3f}; compiles on each worker: {compiles}")
    np.testing.assert_allclose(centres, TRUTH, atol=0.05)
    print("It found the centres.")


if __name__ == "__main__":
    local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": None}
    with Client(sys.argv[1]) if sys.argv[1:] else Client(**local) as client:
        main(client)
