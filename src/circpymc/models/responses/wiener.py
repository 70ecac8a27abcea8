"""First passage of a Wiener diffusion that starts midway between its boundaries."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

_SERIES_MEET = 1 / (2 * np.pi)
_TERMS_DRAWN = 40


def log_density(
    time: TensorVariable, side: TensorVariable, drift: TensorVariable, boundary: TensorVariable, delay: TensorVariable
) -> TensorVariable:
    """The log-density of a response time, at the red boundary where `side` is 1 and the green where it is −1.

    With τ = (time − delay) / boundary², the short-time and the long-time series are both a
    leading term times 1 − 3q + 5q³ − 7q⁶ + ..., with q = exp(−1/τ) or exp(−4π²τ). Taking the one
    with the smaller q keeps q under 0.002, so the terms left out are below 1e-25.
    """
    elapsed = time - delay
    deciding = pt.maximum(elapsed, np.float64(1e-50))
    tau = deciding / boundary**2
    is_short = tau < _SERIES_MEET
    q = pt.exp(pt.switch(is_short, -1 / tau, -4 * np.pi**2 * tau))
    short = -0.5 * np.log(8 * np.pi) - 1.5 * pt.log(tau) - 1 / (8 * tau)
    long = np.log(np.pi) - np.pi**2 * tau / 2
    driftless = pt.switch(is_short, short, long) + pt.log1p(-3 * q + 5 * q**3 - 7 * q**6) - 2 * pt.log(boundary)
    tilt = side * drift * boundary / 2 - drift**2 * deciding / 2
    return pt.switch(elapsed > 0, driftless + tilt, -np.inf)


def mean_time(drift: TensorVariable, boundary: TensorVariable, delay: TensorVariable) -> TensorVariable:
    """The mean response time, which is the same at both boundaries."""
    half = pt.maximum(pt.abs(drift * boundary / 2), 1e-8)
    return delay + boundary**2 / 4 * pt.tanh(half) / half


def draw(rng: np.random.Generator, drift: np.ndarray, boundary: np.ndarray, delay: np.ndarray) -> np.ndarray:
    """Draw signed response times.

    The side and the time are independent, and τ is a sum of exponentials with rates
    2π²(k − ½)² + (drift·boundary)²/2. The terms past the first few are drawn as one gamma
    variable with their mean and variance.
    """
    pull = drift * boundary
    half = np.maximum(np.abs(pull) / 2, 1e-2)
    mean = np.tanh(half) / (4 * half)
    variance = (np.tanh(half) - half * (1 - np.tanh(half) ** 2)) / (16 * half**3)
    tau = np.zeros(pull.shape)
    for k in range(_TERMS_DRAWN):
        scale = 1 / (2 * np.pi**2 * (k + 0.5) ** 2 + 2 * half**2)
        tau += scale * rng.standard_exponential(pull.shape)
        mean, variance = mean - scale, variance - scale**2
    tau += rng.gamma(mean**2 / variance, variance / mean)
    side = np.where(rng.random(pull.shape) < special.expit(pull), 1.0, -1.0)
    return side * (delay + boundary**2 * tau)
