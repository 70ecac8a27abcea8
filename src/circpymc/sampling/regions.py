"""Chains that settle in different regions of a large model: finding them, and weighing each region."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from scipy.sparse.csgraph import connected_components

from circpymc.sampling.posterior import Posterior

# Chains are in different regions where a coefficient's ranges in them leave a gap this wide, in their SDs.
_APART = 5.0
_NEGLIGIBLE = np.log(0.002)
_LARGEST_ERROR = 0.3


def together(samples: Sequence[np.ndarray]) -> list[list[int]]:
    """Group samples of shape (coefficients, draws) by the region that they are in."""
    means, sds = (np.array([summary(each, axis=1) for each in samples]) for summary in (np.mean, np.std))
    is_near = (np.abs(means[:, None] - means) <= _APART * (sds[:, None] + sds) / 2 + 1e-6).all(axis=-1)
    count, region = connected_components(is_near)
    return [np.flatnonzero(region == i).tolist() for i in range(count)]


class Mass(NamedTuple):
    """The log of a region's mass, and its standard error."""

    log: float
    error: float


def mass(posterior: Posterior, positions: np.ndarray, chains: int, rng: np.random.Generator) -> Mass:
    """By bridge sampling, between each chain's later draws and a normal fitted to the earlier ones."""
    early, late = np.array_split(positions.T.reshape(chains, -1, len(positions)).astype(float), 2, axis=1)
    early = early.reshape(-1, len(positions))
    mean, sd, dense = early.mean(axis=0), early.std(axis=0) + 1e-8, min(len(positions), len(early) // 40)
    root = (
        np.linalg.cholesky(np.atleast_2d(np.corrcoef(early[:, :dense].T)) + 1e-6 * np.eye(dense))
        if dense
        else np.eye(0)
    )
    constant = np.log(sd).sum() + np.log(np.diag(root)).sum() + len(sd) * np.log(2 * np.pi) / 2

    def log_ratio(scores: np.ndarray) -> np.ndarray:
        points = mean + sd * np.hstack([scores[:, :dense] @ root.T, scores[:, dense:]])
        return np.nan_to_num(posterior.target(points)[0], nan=-np.inf) + (scores**2).sum(axis=1) / 2 + constant

    estimates = []
    for own in (late - mean) / sd:
        own[:, :dense] = np.linalg.solve(root, own[:, :dense].T).T
        estimates.append(_bridge(log_ratio(own), log_ratio(rng.normal(size=own.shape))))
    return Mass(float(np.mean(estimates)), float(np.std(estimates) / np.sqrt(max(chains - 1, 1))))


def _bridge(of_posterior: np.ndarray, of_normal: np.ndarray) -> float:
    """The constant at which each sample would be taken for the other as often."""

    def imbalance(log_mass: float) -> float:
        return float(
            special.logsumexp(special.log_expit(log_mass - of_posterior))
            - special.logsumexp(special.log_expit(of_normal - log_mass))
        )

    ends = np.array([of_posterior.min(), of_posterior.max(), of_normal.max()])
    return float(optimize.brentq(imbalance, ends.min() - 50, ends.max() + 50))


class Weights(NamedTuple):
    """Each region's share, which is 0 if surely negligible, and whether the shares are known well enough."""

    shares: np.ndarray
    is_sure: bool


def weigh(masses: Sequence[Mass]) -> Weights:
    """Compare the regions' masses."""
    logs, errors = np.transpose(masses)
    errors = np.hypot(errors, errors[logs.argmax()])
    counts = logs - logs.max() + 4 * errors > _NEGLIGIBLE
    is_sure = counts.sum() == 1 or errors[counts].max() < _LARGEST_ERROR
    return Weights(special.softmax(np.where(counts, logs, -np.inf)), bool(is_sure))
