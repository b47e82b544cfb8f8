"""Conway's Game of Life on a board whose edges wrap around."""

import numpy as np

import cinn_xdsl as cinn


@cinn.jit
def game_of_life(board, generations):
    for _ in range(generations):
        neighbours = sum(
            np.roll(board, (i, j), axis=(0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if (i, j) != (0, 0)
        )
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)
    return board


def inputs(tiny=False):
    n, generations = (10, 2) if tiny else (1000, 100)
    return np.random.default_rng(0).integers(0, 2, (n, n), np.uint8), generations


if __name__ == "__main__":
    print(f"{game_of_life(*inputs()).mean():.1%} of the cells are alive.")
