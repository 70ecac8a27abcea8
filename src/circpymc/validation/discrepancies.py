"""The statistics by which a real study is compared with simulated ones.

In every array the first column is the real study, and the rest are its replicates.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from circpymc.data.distinct import Distinct, distinct
from circpymc.data.study import Study
from circpymc.inference.intervals import interval

_RATES = {"choice": "choice rate", "rating": "mean rating", "response_time": "mean response time"}
_ERROR_RATE = 0.05

# Each statistic's values, and whether a small one counts against the model too.
type Statistics = dict[str, tuple[np.ndarray, bool]]


def averaging(rows: Distinct, weights: np.ndarray | None = None) -> sparse.csr_array:
    """The matrix that takes a mean over the trials of each kind."""
    values = (1.0 if weights is None else weights) / rows.total()[rows.code]
    return sparse.csr_array((values, (rows.code, np.arange(len(rows.code)))))


def participant_averages(study: Study) -> dict[str, sparse.csr_array]:
    """Each person's mean response, and how much higher it is when a source says red than green."""
    if len(study.participants) == len(study.groups):
        return {}
    people = distinct([study.participant.codes], len(study))
    averages = {"person": averaging(people)}
    for role, log_odds in study.log_odds_by_role().items():
        side = np.sign(log_odds)
        side -= (people.total(side) / people.total())[people.code]
        variance = (people.total(side**2) / people.total())[people.code]
        if variance.any():
            averages[f"following {role}"] = averaging(people, 2 * side / np.where(variance > 0, variance, 1))
    return averages


def of_means(means: Mapping[tuple[str, str], np.ndarray], study: Study, first: str) -> Statistics:
    """The statistics of what the `averaging` matrices gave, for each measure."""
    found = {}
    for (measure, name), values in means.items():
        of = "" if measure == first else " of response times"
        if name == "all":
            found[_RATES[measure]] = values[0], True
        elif name == "curve None":
            found[f"psychometric misfit{of}"] = _misfit(values), False
        elif name == "curve group" and len(study.groups) > 1:
            found[f"psychometric misfit by group{of}"] = _misfit(values), False
        elif name == "calibration" and measure == first:
            found["calibration misfit"] = _misfit(values), False
        elif name == "person":
            found[f"spread between participants in {_RATES[measure]}"] = (_spread(values, study), True)
        elif name.startswith("following") and measure == first:
            found[f"spread between participants in {name}"] = _spread(values, study), True
    return found


def _misfit(values: np.ndarray) -> np.ndarray:
    """Mean squared distance from the replicates' mean, in their standard deviations.

    The real study counts towards the scale like any replicate, which keeps them exchangeable.
    """
    pool = values[:, 1:] if np.isnan(values[:, 0]).all() else values
    variance = pool.var(axis=1, keepdims=True)
    return ((values - pool.mean(axis=1, keepdims=True)) ** 2 / np.where(variance > 1e-20, variance, np.inf)).mean(
        axis=0
    )


def _spread(values: np.ndarray, study: Study) -> np.ndarray:
    """The standard deviation between participants of the same group."""
    groups = distinct([study.group_of_participant], len(values))
    deviations = values - (averaging(groups) @ values)[groups.code]
    return np.sqrt((deviations**2).sum(axis=0) / (len(values) - groups.size))


def of_shapes(responses: Mapping[str, np.ndarray], curve: np.ndarray) -> dict[str, np.ndarray]:
    """What means cannot show of continuous responses. `curve` is each trial's predicted rating."""
    found = {}
    if "rating" in responses:
        found["median distance of ratings from their curve"] = np.median(np.abs(responses["rating"] - curve), axis=0)
    if "response_time" in responses:
        shares = (0.1, 0.5, 0.9)
        quantiles = np.quantile(responses["response_time"], shares, axis=0)
        found |= {
            f"{share:.0%} quantile of response times": each for share, each in zip(shares, quantiles, strict=True)
        }
    return found


def judge(statistics: Statistics, prob: float) -> pd.DataFrame:
    """Test every statistic, with one error rate for all of them."""
    rows, limit = {}, _ERROR_RATE / len(statistics)
    for name, (values, is_two_sided) in statistics.items():
        observed, simulated, sides = values[0], values[1:], 1 + is_two_sided
        above, below = np.sum(simulated >= observed - 1e-12), np.sum(simulated <= observed + 1e-12)
        as_extreme = min(above, below) if is_two_sided else above
        p_value = np.nan if np.isnan(observed) else min(1.0, sides * (as_extreme + 1) / len(values))
        is_within_error = abs(p_value - limit) < 3 * np.sqrt(sides * limit / len(simulated))
        rows[name] = {
            "observed": observed,
            **{end: float(value) for end, value in interval(simulated, prob).items()},
            "p_value": p_value,
            "passed": not p_value < limit,
            "borderline": bool(is_within_error and (as_extreme or p_value >= limit)),
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("statistic")
