"""Incompressible flow in a box whose lid slides, by Chorin's projection. The fields change in place."""

import numpy as np

import cinn_xdsl as cinn


def d_dx(f, h):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def d_dy(f, h):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def neighbours(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def tendency(f, u, v, h, viscosity):
    advection = u[1:-1, 1:-1] * d_dx(f, h) + v[1:-1, 1:-1] * d_dy(f, h)
    return viscosity * (neighbours(f) - 4 * f[1:-1, 1:-1]) / h**2 - advection


def apply_walls(u, v):
    for f in (u, v):
        f[0, :] = f[-1, :] = f[:, 0] = f[:, -1] = 0
    u[-1, :] = 1


def relax_pressure(p, source, h, sweeps):
    for _ in range(sweeps):
        p[1:-1, 1:-1] = 0.25 * (neighbours(p) - h**2 * source)
        p[:, 0] = p[:, 1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[-1, :] = 0


@cinn.jit
def cavity_flow(u, v, p, steps, sweeps, viscosity=0.01):
    h = 1 / (u.shape[0] - 1)
    dt = 0.2 * min(h, h**2 / viscosity)
    for _ in range(steps):
        du, dv = tendency(u, u, v, h, viscosity), tendency(v, u, v, h, viscosity)
        u[1:-1, 1:-1] += dt * du
        v[1:-1, 1:-1] += dt * dv
        apply_walls(u, v)
        relax_pressure(p, (d_dx(u, h) + d_dy(v, h)) / dt, h, sweeps)
        u[1:-1, 1:-1] -= dt * d_dx(p, h)
        v[1:-1, 1:-1] -= dt * d_dy(p, h)


def inputs(tiny=False):
    n, steps, sweeps = (9, 2, 3) if tiny else (257, 10, 50)
    return np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n)), steps, sweeps


if __name__ == "__main__":
    u, v, p, steps, sweeps = inputs()
    cavity_flow(u, v, p, steps, sweeps)
    print(f"After {steps} steps the fluid under the lid moves at {u[-2].mean():.3f} of its speed.")
