"""The price of a call on a stock's average, void if the stock ever touches a barrier, by Monte Carlo."""

import numpy as np

import cinn_xdsl as cinn


@cinn.jit
def asian_option(normals, spot=100.0, strike=100.0, barrier=140.0, rate=0.03, volatility=0.2, years=1.0):
    paths, steps = normals.shape
    dt = years / steps
    log_returns = (rate - 0.5 * volatility**2) * dt + volatility * np.sqrt(dt) * normals
    prices = spot * np.exp(np.cumsum(log_returns, axis=1))
    payoff = np.maximum(prices.mean(axis=1) - strike, 0)
    payoff[prices.max(axis=1) >= barrier] = 0
    payoff *= np.exp(-rate * years)
    return payoff.mean(), payoff.std(ddof=1) / np.sqrt(paths)


def inputs(tiny=False):
    return (np.random.default_rng(0).standard_normal((50, 12) if tiny else (20_000, 252)),)


if __name__ == "__main__":
    price, error = asian_option(*inputs())
    print(f"The option is worth {price:.2f}, give or take {error:.2f}.")
