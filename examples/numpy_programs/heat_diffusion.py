"""Heat spreading through a plate whose edges keep their temperature. The plate is updated in place."""

import numpy as np

import cinn_xdsl as cinn


@cinn.jit
def heat_diffusion(u, steps, alpha=0.2):
    for _ in range(steps):
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += alpha * laplacian


def inputs(tiny=False):
    n, steps = (12, 20) if tiny else (512, 200)
    plate = np.random.default_rng(0).uniform(15, 25, (n, n))
    plate[0] = 100
    return plate, steps


if __name__ == "__main__":
    plate, steps = inputs()
    heat_diffusion(plate, steps)
    print(f"After {steps} steps the tenth row is at {plate[10].mean():.1f} degrees.")
