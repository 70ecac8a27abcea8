"""Leave-one-trial-out cross-validation."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats import ELPDDataLOO
from scipy import special

from circpymc.assembly.collapsing import Collapsed
from circpymc.assembly.model import Model, count_draws
from circpymc.inference.result import Fit, as_fit
from circpymc.models.responses import Observed
from circpymc.parallel import in_threads
from circpymc.sampling.sample import Sample, sample
from circpymc.sampling.settings import Settings, child_seed
from circpymc.validation.integration import Integrator
from circpymc.validation.psis import Smoothed, good_k, psis_loo

_MOST_REFITS = 40
_DRAWS_INTEGRATED = 2000


def loo(fit: Fit, *, repair: bool = True) -> ELPDDataLOO:
    """Estimate how well a fit predicts a further trial by the same people (PSIS-LOO).

    Trials alike in parameters, evidence and response are computed once. Those whose likelihood is
    constant are exact, and are given k = 0.

    Parameters
    ----------
    fit : Fit
    repair : bool
        Where Pareto k is too high, integrate the participant's own parameters out or, failing
        that, refit without the trial (for the worst 40 kinds of trial).

    Returns
    -------
    arviz_stats.ELPDDataLOO
        ``elpd_i`` and ``pareto_k`` have one value for each trial, in the order of your rows.
        ``influence_pareto_k`` is k before any repair.
    """
    key = ("loo", repair)
    if key not in as_fit(fit).cache:
        cells, pointwise, first_k = cell_loo(fit.model, fit.study.observed, fit.sample, repair=repair)
        fit.cache[key] = _as_arviz(cells, pointwise, first_k, fit.study.rows, count_draws(fit.state))
    return replace(fit.cache[key])


def cell_loo(
    model: Model, observed: Observed, drawn: Sample, *, repair: bool
) -> tuple[Collapsed, Smoothed, np.ndarray]:
    """LOO for each distinct trial, and its Pareto k before any repair."""
    cells, draws = model.collapse(observed, by_outcome=True), count_draws(drawn.state)
    ess = drawn.convergence.table["ess_bulk"].dropna()
    relative_ess = float(np.clip(ess.mean() / draws, 0.05, 2)) if len(ess) else 1.0
    parts = model.reduce_chunks(
        "log_density",
        cells.arrays,
        drawn.state,
        lambda _, each: psis_loo(each["log_density"], relative_ess),
        drawn.run.cores,
    )
    pointwise = Smoothed(*map(np.concatenate, zip(*parts, strict=True)))
    first_k = pointwise.k.copy()
    if repair and (first_k > good_k(draws)).any():
        _integrate(model, drawn, cells, pointwise)
        _refit(model, observed, drawn, cells, pointwise)
    return cells, pointwise, first_k


def refit(model: Model, observed: Observed, drawn: Sample, keep: np.ndarray, label: int) -> Sample:
    """Sample again with some trials left out."""
    settings = Settings(cores=drawn.run.cores, seed=child_seed(drawn.run.seed, 100, label), draws=1000)
    return sample(model, observed, settings, keep=keep, is_replicate=True)


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """The log of the mean over the last axis."""
    return special.logsumexp(values, axis=-1) - np.log(values.shape[-1])


def standard_error(pointwise: np.ndarray, counts: np.ndarray | None = None) -> float:
    """That of a total of pointwise values, each of which occurs `counts` times."""
    if not np.isfinite(pointwise).all():
        return np.inf
    counts = np.ones(len(pointwise)) if counts is None else counts
    return float(np.sqrt(counts @ (pointwise - np.average(pointwise, weights=counts)) ** 2))


def _integrate(model: Model, drawn: Sample, cells: Collapsed, pointwise: Smoothed) -> None:
    integrator = Integrator(model, drawn.state, cells, child_seed(drawn.run.seed, 101))
    if not integrator.keys:
        return
    threshold = good_k(count_draws(drawn.state))
    participant = model.study.participant.codes[cells.trials.example]

    def estimates(samples: int, person: int) -> list[tuple[int, float, float]]:
        own = np.flatnonzero((participant == person) & (pointwise.k > threshold))
        integrated = integrator.integrate(person, _DRAWS_INTEGRATED, samples, own)
        weights = integrated.log_weights - special.logsumexp(integrated.log_weights, axis=1, keepdims=True)
        pairs = zip(own.tolist(), integrated.log_likelihood, strict=True)
        return [(cell, *_leave_out(weights, each)) for cell, each in pairs]

    for samples in (32, 160):
        people = np.unique(participant[pointwise.k > threshold]).tolist()
        for cell, elpd, k in chain.from_iterable(in_threads(partial(estimates, samples), people, drawn.run.cores)):
            if k < pointwise.k[cell]:
                pointwise.elpd[cell], pointwise.k[cell] = elpd, k


def _leave_out(weights: np.ndarray, log_likelihood: np.ndarray) -> tuple[float, float]:
    """One over the weighted mean of 1/likelihood, and the worse Pareto k of its two averages."""
    if not np.isfinite(log_likelihood).all() or np.isnan(weights).any():
        return np.nan, np.inf  # Without the trial, values that it rules out become possible.
    terms = weights - log_likelihood
    by_draw = psis_loo(-special.logsumexp(terms, axis=1)[None])
    return by_draw.elpd.item(), max(by_draw.k.item(), psis_loo(-terms[np.isfinite(terms)][None]).k.item())


def _refit(model: Model, observed: Observed, drawn: Sample, cells: Collapsed, pointwise: Smoothed) -> None:
    worst = np.argsort(-pointwise.k, kind="stable")[:_MOST_REFITS]
    for cell in worst[pointwise.k[worst] > good_k(count_draws(drawn.state))]:
        if len(model.study) == 1:
            return
        keep = np.arange(len(model.study)) != cells.trials.example[cell]
        again = refit(model, observed, drawn, keep, int(cell))
        if again.convergence.is_mixed:
            held_out = model.compute("log_density", cells.arrays, again.state, np.array([cell]))["log_density"]
            # A very surprising trial's mean likelihood can itself rest on a few draws.
            pointwise.elpd[cell], pointwise.k[cell] = log_mean_exp(held_out).item(), psis_loo(-held_out).k.item()


def _as_arviz(cells: Collapsed, pointwise: Smoothed, first_k: np.ndarray, rows: np.ndarray, draws: int) -> ELPDDataLOO:
    template = xr.DataArray(np.empty(len(rows)), {"trial": rows}, "trial")

    def by_trial(values: np.ndarray) -> Any:
        return template.copy(deep=False, data=values[cells.trials.code])

    counts = cells.trials.total()
    return ELPDDataLOO(
        elpd=float(counts @ pointwise.elpd),
        se=standard_error(pointwise.elpd, counts),
        p=float(counts @ (pointwise.lpd - pointwise.elpd)),
        n_samples=draws,
        n_data_points=len(rows),
        scale="log",
        warning=bool((pointwise.k > good_k(draws)).any()),
        good_k=good_k(draws),
        elpd_i=by_trial(pointwise.elpd),
        pareto_k=by_trial(pointwise.k),
        p_loo_i=by_trial(pointwise.lpd - pointwise.elpd),
        influence_pareto_k=by_trial(first_k),
    )
