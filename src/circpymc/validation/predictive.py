"""Prior and posterior predictive checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from circpymc.data.cells import Distinct, distinct
from circpymc.data.curves import curve_points
from circpymc.data.study import Data, Study, as_study
from circpymc.errors import check_count, check_share
from circpymc.inference import prediction
from circpymc.inference.findings import Finding, unconverged
from circpymc.inference.intervals import interval
from circpymc.inference.result import Fit, as_fit
from circpymc.inference.settings import child_seed, fresh_seed
from circpymc.models.agents import Agent
from circpymc.models.model import Draws, Model, count_draws, take_draws
from circpymc.models.specification import specify

MEASURE_LABELS = {"choice": "P(red)", "rating": "rating", "response_time": "response time (s)"}
_RATES = {"choice": "choice rate", "rating": "mean rating", "response_time": "mean response time"}
_ERROR_RATE = 0.05
_CALIBRATION_BINS = 10
_TRIALS_AT_ONCE = 2**20
_MOST_REPLICATED_POINTS = 20_000_000

type _Tables = tuple[pd.DataFrame, pd.DataFrame, dict[str | None, pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Finding):
    """Observed responses beside those that a model simulates.

    Attributes
    ----------
    table : DataFrame
        For each statistic: its ``observed`` value, the ``median`` and interval of its replicates,
        a ``p_value``, and whether it ``passed``. The error rate over all of them is 5%.
    replicates : DataFrame
        Each statistic in each simulated study.
    curves : dict
        Under None, "group" and "participant": each evidence cell's ``observed`` mean, its
        ``predicted`` one, and the interval of its replicates.
    calibration : DataFrame
        The same, for trials binned by what the model predicts.
    """

    replicates: pd.DataFrame
    curves: Mapping[str | None, pd.DataFrame]
    calibration: pd.DataFrame
    name: str
    kind: str
    prob: float
    converged: bool

    @property
    def passed(self) -> bool:
        """Whether the model reproduces every statistic."""
        return bool(self.table["passed"].all())

    @property
    def verdict(self) -> str:
        """What the model does not reproduce."""
        head = (
            unconverged([] if self.converged else [self.name])
            + f"{self.kind.capitalize()} predictive check of {self.name}: "
        )
        if self.table["observed"].isna().all():
            return head + "the design has no responses, so the table shows only what the model expects."
        if self.passed:
            return head + f"passed. It reproduces all {len(self.table)} statistics."
        misses = [
            f"{name} (observed {row['observed']:.3g}, simulated {row['lower']:.3g} to {row['upper']:.3g})"
            for name, row in self.table[~self.table["passed"]].iterrows()
        ]
        return head + f"FAILED. It does not reproduce the {'; the '.join(misses)}."


def ppc(fit: Fit, *, draws: int = 1000, prob: float = 0.9, seed: int | None = None) -> PredictiveCheck:
    """Simulate the study again from the posterior, and compare it with the real one.

    The statistics are the overall mean response, the misfit of the psychometric curves (overall
    and by group), calibration, and the spread between participants, both in their mean response
    and in how closely they follow each source.

    Parameters
    ----------
    fit : Fit
    draws : int
        The number of simulated studies.
    prob : float
        The mass of the intervals.
    seed : int, optional
        By default, the fit's.

    Returns
    -------
    PredictiveCheck
    """
    check_count("draws", draws, 20, 20_000)
    key = ("ppc", draws, prob, seed)
    if key not in as_fit(fit).cache:
        rng = np.random.default_rng(child_seed(fit.run.seed if seed is None else fresh_seed(seed), 103))
        chosen = np.linspace(0, count_draws(fit.sample.state) - 1, draws).astype(int)
        parts = _check(fit.model, take_draws(fit.sample.state, chosen), draws, prob, rng)
        fit.cache[key] = PredictiveCheck(*parts, fit.name, "posterior", prob, fit.converged)
    return fit.cache[key]


def prior_ppc(
    data: Data | Fit,
    model: str | Agent = "ci_loops",
    level: str | None = None,
    *,
    draws: int = 1000,
    prob: float = 0.9,
    seed: int | None = None,
    **options: Any,
) -> PredictiveCheck:
    """Simulate a study from the prior, to see what the model expects before any data.

    Parameters
    ----------
    data : DataFrame, path, Study or Fit
        A fit stands for its own study and model. A design from `circpymc.design` works too.
    model, level, **options
        As in `circpymc.fit`.
    draws, prob, seed
        As in `ppc`.

    Returns
    -------
    PredictiveCheck
    """
    check_count("draws", draws, 20, 20_000)
    if isinstance(data, Fit):
        built, seed = data.model, data.run.seed if seed is None else seed
    else:
        study = as_study(data, has_responses=not isinstance(data, Study))
        built = Model(specify(study, model, level, **options), study)
    rng = np.random.default_rng(fresh_seed(seed))
    return PredictiveCheck(
        *_check(built, built.draw_prior(rng, draws), draws, prob, rng), built.name, "prior", prob, True
    )


def _check(model: Model, state: Draws, draws: int, prob: float, rng: np.random.Generator) -> _Tables:
    check_share("prob", prob)
    study, response, cells = model.study, model.response, model.cells()
    points = {by: curve_points(study, by) for by in (None, "group", "participant")}
    first = response.observes[0]
    some = take_draws(state, slice(None, None, max(1, draws // 100)))
    predicted = (
        prediction.summarise(model, prediction.Target(study, cells, some), "expected", None).iloc[:, 0].to_numpy()
    )
    bins = distinct([np.minimum((predicted * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)], len(study))
    averages = {"all": _averaging(distinct([], len(study))), "calibration": _averaging(bins)}
    averages |= {f"curve {by}": _averaging(each.trials) for by, each in points.items()} | _participant_averages(study)
    # Replicates of every participant's every cell would outgrow memory in the largest studies.
    enough = {name: max(20, _MOST_REPLICATED_POINTS // matrix.shape[0]) for name, matrix in averages.items()}

    observed = (
        response.observed(response.outcome(study.observed))
        if study.observed
        else dict.fromkeys(response.observes, np.full(len(study), np.nan))
    )
    parts: dict[tuple[str, str], list[np.ndarray]] = {
        (m, name): [matrix @ observed[m][:, None]] for m in observed for name, matrix in averages.items()
    }
    step = max(1, _TRIALS_AT_ONCE // len(study))
    for start in range(0, draws, step):
        size = min(step, draws - start)
        simulated = response.observed(
            model.draw_outcomes(rng, cells, take_draws(state, slice(start, start + size)), size)
        )
        for (measure, name), found in parts.items():
            if start < enough[name] or name != "curve participant":
                found.append(averages[name] @ simulated[measure])
    # In each array the first column is the real study, and the rest are its replicates.
    means = {key: np.concatenate(found, axis=1) for key, found in parts.items()}

    table, replicates = _test(_statistics(means, study, first), prob)
    curves = {
        by: pd.concat(
            [_banded(each.table.assign(measure=m), means[m, f"curve {by}"], prob) for m in observed], ignore_index=True
        )
        for by, each in points.items()
    }
    calibration = pd.DataFrame({"measure": first, "trials": bins.total().astype(int)})
    return table, replicates, curves, _banded(calibration, means[first, "calibration"], prob)


def _averaging(rows: Distinct, weights: np.ndarray | None = None) -> sparse.csr_array:
    """The matrix that takes a mean over the trials of each kind."""
    values = (1.0 if weights is None else weights) / rows.total()[rows.code]
    return sparse.csr_array((values, (rows.code, np.arange(len(rows.code)))))


def _participant_averages(study: Study) -> dict[str, sparse.csr_array]:
    """Each person's mean response, and how much higher it is when a source says red than green."""
    if len(study.participants) == len(study.groups):
        return {}
    people = distinct([study.participant.codes], len(study))
    averages = {"person": _averaging(people)}
    for role, log_odds in study.log_odds_by_role().items():
        side = np.sign(log_odds)
        side -= (people.total(side) / people.total())[people.code]
        variance = (people.total(side**2) / people.total())[people.code]
        if variance.any():
            averages[f"following {role}"] = _averaging(people, 2 * side / np.where(variance > 0, variance, 1))
    return averages


def _statistics(
    means: Mapping[tuple[str, str], np.ndarray], study: Study, first: str
) -> dict[str, tuple[np.ndarray, bool]]:
    """Each statistic's values, and whether a small one counts against the model too."""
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
    deviations = values - (_averaging(groups) @ values)[groups.code]
    return np.sqrt((deviations**2).sum(axis=0) / (len(values) - groups.size))


def _test(statistics: Mapping[str, tuple[np.ndarray, bool]], prob: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = {}
    for name, (values, is_two_sided) in statistics.items():
        observed, simulated = values[0], values[1:]
        above, below = (np.mean(simulated >= observed - 1e-12), np.mean(simulated <= observed + 1e-12))
        p_value = np.nan if np.isnan(observed) else min(1.0, 2 * min(above, below)) if is_two_sided else above
        rows[name] = {
            "observed": observed,
            **{end: float(value) for end, value in interval(simulated, prob).items()},
            "p_value": p_value,
        }
    table = pd.DataFrame(rows).T.rename_axis("statistic")
    table["passed"] = ~(table["p_value"] < _ERROR_RATE / len(table))
    return table, pd.DataFrame({name: values[1:] for name, (values, _) in statistics.items()})


def _banded(table: pd.DataFrame, values: np.ndarray, prob: float) -> pd.DataFrame:
    band = interval(values[:, 1:], prob)
    return table.assign(
        observed=values[:, 0], predicted=values[:, 1:].mean(axis=1), lower=band["lower"], upper=band["upper"]
    )
