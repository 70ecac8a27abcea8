"""Prior and posterior predictive checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from circpymc.assembly.model import Draws, Model, count_draws, take_draws
from circpymc.data.curves import curve_points
from circpymc.data.distinct import distinct
from circpymc.data.layouts import CHOICE_NAMES
from circpymc.data.study import Data, Study, as_frame, as_study
from circpymc.data.table import find_column
from circpymc.errors import check_count, check_share
from circpymc.inference import prediction
from circpymc.inference.findings import Finding, unconverged
from circpymc.inference.intervals import interval
from circpymc.inference.result import Fit, as_fit
from circpymc.models.agents import Agent
from circpymc.models.specification import specify
from circpymc.sampling.settings import child_seed, fresh_seed
from circpymc.validation.discrepancies import averaging, judge, of_means, of_shapes, participant_averages

MEASURE_LABELS = {"choice": "P(red)", "rating": "rating", "response_time": "response time (s)"}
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
        a ``p_value``, whether it ``passed``, and whether that is ``borderline``: within Monte Carlo
        error of the limit. The error rate over all of them is 5%.
    replicates : DataFrame
        Each statistic in each simulated study.
    curves : dict
        Under None, "group" and "participant": each evidence cell's ``observed`` mean, its
        ``predicted`` one, and the interval of its replicates.
    calibration : DataFrame
        The same, for trials binned by what the model predicts for their evidence and group.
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
        """Whether there are responses, and the model reproduces every statistic of them."""
        return bool((self.table["passed"] & self.table["observed"].notna()).all())

    @property
    def verdict(self) -> str:
        """What the model does not reproduce."""
        head = (
            unconverged([] if self.converged else [self.name])
            + f"{self.kind.capitalize()} predictive check of {self.name}: "
        )
        if self.table["observed"].isna().all():
            return head + "the design has no responses, so the table shows only what the model expects."
        is_close = self.table["borderline"]
        missed, close = (_described(self.table[rows]) for rows in (~self.table["passed"] & ~is_close, is_close))
        doubt = f" It may not reproduce the {close}; more draws would tell." if close else ""
        if missed:
            return head + f"FAILED. It does not reproduce the {missed}.{doubt}"
        return head + (f"borderline.{doubt}" if close else f"passed. It reproduces all {len(self.table)} statistics.")


def _described(statistics: pd.DataFrame) -> str:
    return "; the ".join(
        f"{name} (observed {row['observed']:.3g}, simulated {row['lower']:.3g} to {row['upper']:.3g})"
        for name, row in statistics.iterrows()
    )


def ppc(fit: Fit, *, draws: int = 1000, prob: float = 0.9, seed: int | None = None) -> PredictiveCheck:
    """Simulate the study again from the posterior, and compare it with the real one.

    The statistics are the overall mean response, the misfit of the psychometric curves (overall
    and by group), calibration, and the spread between participants, both in their mean response
    and in how closely they follow each source. Ratings and response times add their own spread.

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
        chosen = np.linspace(0, count_draws(fit.state) - 1, draws).astype(int)
        parts = _check(fit.model, take_draws(fit.state, chosen), draws, prob, rng)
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
        trials = data if isinstance(data, Study) else as_frame(data)
        study = as_study(
            trials, has_responses=isinstance(trials, pd.DataFrame) and bool(find_column(trials, *CHOICE_NAMES))
        )
        built = Model(specify(study, model, level, **options), study)
    rng = np.random.default_rng(fresh_seed(seed))
    return PredictiveCheck(
        *_check(built, built.draw_prior(rng, draws), draws, prob, rng), built.name, "prior", prob, True
    )


def _check(model: Model, state: Draws, draws: int, prob: float, rng: np.random.Generator) -> _Tables:
    check_share("prob", prob)
    study, response, cells = model.study, model.response, model.collapse()
    points = {by: curve_points(study, by) for by in (None, "group", "participant")}
    first = response.observes[0]
    some = take_draws(state, slice(None, None, max(1, draws // 100)))
    own = prediction.summarise(model, prediction.Target(study, cells, some), "expected", None).iloc[:, 0].to_numpy()
    # A participant's own prediction follows their responses, so bins of it would make a true model look wrong.
    predicted = (averaging(points["group"].trials) @ own)[points["group"].trials.code]
    bins = distinct([np.minimum((predicted * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)], len(study))
    averages = {"all": averaging(distinct([], len(study))), "calibration": averaging(bins)}
    averages |= {f"curve {by}": averaging(each.trials) for by, each in points.items()} | participant_averages(study)
    # Replicates of every participant's every cell would outgrow memory in the largest studies.
    enough = {name: max(20, _MOST_REPLICATED_POINTS // matrix.shape[0]) for name, matrix in averages.items()}

    observed = {name: study.observed.get(name, np.full(len(study), np.nan)) for name in response.observes}
    parts: dict[tuple[str, str], list[np.ndarray]] = {
        (m, name): [matrix @ observed[m][:, None]] for m in observed for name, matrix in averages.items()
    }
    shapes = [of_shapes({m: values[:, None] for m, values in observed.items()}, predicted[:, None])]
    step = max(1, _TRIALS_AT_ONCE // len(study))
    for start in range(0, draws, step):
        size = min(step, draws - start)
        simulated = model.draw_responses(rng, cells, take_draws(state, slice(start, start + size)), size)
        shapes.append(of_shapes(simulated, predicted[:, None]))
        for (measure, name), found in parts.items():
            if start < enough[name] or name != "curve participant":
                found.append(averages[name] @ simulated[measure])
    # In each array the first column is the real study, and the rest are its replicates.
    means = {key: np.concatenate(found, axis=1) for key, found in parts.items()}

    statistics = of_means(means, study, first)
    statistics |= {name: (np.concatenate([each[name] for each in shapes]), True) for name in shapes[0]}
    table, replicates = judge(statistics, prob), pd.DataFrame({name: each[0][1:] for name, each in statistics.items()})
    curves = {
        by: pd.concat(
            [_banded(each.table.assign(measure=m), means[m, f"curve {by}"], prob) for m in observed], ignore_index=True
        )
        for by, each in points.items()
    }
    calibration = pd.DataFrame({"measure": first, "trials": bins.total().astype(int)})
    return table, replicates, curves, _banded(calibration, means[first, "calibration"], prob)


def _banded(table: pd.DataFrame, values: np.ndarray, prob: float) -> pd.DataFrame:
    band = interval(values[:, 1:], prob)
    return table.assign(
        observed=values[:, 0], predicted=values[:, 1:].mean(axis=1), lower=band["lower"], upper=band["upper"]
    )
