"""The volatilities at which Black and Scholes give the quoted prices, by Newton's method until all agree."""

import numpy as np
from scipy.special import erf

import cinn_xdsl as cinn


def normal_cdf(x):
    return 0.5 * (1 + erf(x / np.sqrt(2)))


def black_scholes(spot, strike, years, rate, volatility):
    """The price of a call, and its derivative by the volatility."""
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    price = spot * normal_cdf(d1) - strike * np.exp(-rate * years) * normal_cdf(d1 - spread)
    vega = spot * np.sqrt(years / (2 * np.pi)) * np.exp(-0.5 * d1**2)
    return price, vega


@cinn.jit
def implied_volatility(quote, spot, strike, years, rate=0.03):
    def improve(state):
        volatility, _ = state
        price, vega = black_scholes(spot, strike, years, rate, volatility)
        step = (price - quote) / vega
        return volatility - step, np.abs(step).max()

    guess = np.full_like(quote, 0.5)
    volatility, _ = cinn.while_loop(lambda state: state[1] > 1e-9, improve, (guess, np.float64(np.inf)))
    return volatility


def inputs(tiny=False):
    n = 13 if tiny else 500_000
    rng = np.random.default_rng(0)
    spot, strike, years = rng.uniform(90, 110, n), rng.uniform(85, 115, n), rng.uniform(0.5, 3, n)
    quote, _ = black_scholes(spot, strike, years, 0.03, rng.uniform(0.15, 0.6, n))
    return quote, spot, strike, years


if __name__ == "__main__":
    found = implied_volatility(*inputs())
    print(f"The volatilities run from {found.min():.3f} to {found.max():.3f}.")
