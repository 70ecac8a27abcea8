"""The area under the ROC curve of cross-validated scores, and its uncertainty."""

import numpy as np
from scipy import special, stats

_GRID = np.linspace(0, 1, 2001)


def placements(scores: np.ndarray, is_case: np.ndarray) -> np.ndarray:
    """For each person, the share of the other group whom their score ranks rightly. Either group's mean is the AUC."""
    within = np.empty(len(scores))
    for own in (is_case, ~is_case):
        within[own] = stats.rankdata(scores[own])
    below = stats.rankdata(scores) - within
    return np.where(is_case, below / np.sum(~is_case), 1 - below / np.sum(is_case))


def auc_interval(auc: float, cases: int, others: int, learned: int, prob: float) -> tuple[float, float]:
    """The true values under which an AUC would not be surprising, for a rule with so many `learned` numbers."""
    shape = (1 - _GRID) / (2 - _GRID) + _GRID / (1 + _GRID)
    variance = _GRID * (1 - _GRID) * (1 + ((cases + others) / 2 - 1) * shape) / (cases * others)
    reach = special.ndtri((1 + prob) / 2) * np.sqrt(variance * _reuse(_GRID, cases, others, learned))
    inside = np.append(_GRID[np.abs(_GRID - auc) <= reach], auc)
    return float(inside.min()), float(inside.max())


def gain_interval(
    first: np.ndarray, second: np.ndarray, is_case: np.ndarray, learned: int, prob: float
) -> tuple[float, float]:
    """The interval of one AUC minus another, from the same people's `placements` under each."""
    gains, cases, others = first - second, int(is_case.sum()), int((~is_case).sum())
    variance = gains[is_case].var(ddof=1) / cases + gains[~is_case].var(ddof=1) / others
    # One pair of people changing places is the least by which two rankings can differ.
    variance = max(variance, (cases * others) ** -2) * _reuse(first[is_case].mean(), cases, others, learned)
    reach = special.stdtrit(min(cases, others) - 1, (1 + prob) / 2) * np.sqrt(variance)
    gain = gains[is_case].mean()
    return float(max(gain - reach, -1)), float(min(gain + reach, 1))


def _reuse(auc: np.ndarray | float, cases: int, others: int, learned: int) -> np.ndarray:
    """How much cross-validation adds to an AUC's variance.

    Each person helps to score those who help to score them. That doubles the variance where the
    rule is all noise, and adds nothing where the signal settles the rule.
    """
    signal = 2 * special.ndtri(np.clip(auc, 0.5, 1 - 1e-9)) ** 2 * cases * others / (cases + others)
    return 1 + learned / (learned + signal)
