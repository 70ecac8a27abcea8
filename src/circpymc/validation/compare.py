"""Comparing fits by how well they predict."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

from circpymc.data.curves import evidence_levels
from circpymc.data.distinct import distinct
from circpymc.data.study import Study
from circpymc.errors import InputError, check_choice, listed
from circpymc.inference.findings import Finding, unconverged
from circpymc.inference.result import Fit, as_fit
from circpymc.validation.loo import loo, standard_error
from circpymc.validation.loo_participants import loo_participants

type Fits = Fit | Mapping[str, Fit] | Sequence[Fit]

_FEWEST_POINTS = 10
_IMPOSSIBLE_CAUSE = (
    "A response faster than any plausible non-decision time does this. Remove anticipations, or let "
    "non_decision_time vary between people."
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Finding):
    """Fits ranked by expected log predictive density (elpd).

    Attributes
    ----------
    table : DataFrame
        Best first: ``elpd``, ``se``, ``p_loo``, ``elpd_diff`` from the best and its ``dse``, the
        stacking ``weight``, and how many pointwise values are ``unreliable``.
    pointwise : DataFrame
        Each fit's elpd for each trial, or for each participant.
    by_group, by_participant : DataFrame
        The elpd and its difference from the best fit's, within each.
    by_evidence : DataFrame
        The mean difference for each trial, at each level of each source's evidence.
    """

    pointwise: pd.DataFrame
    by_group: pd.DataFrame
    by_participant: pd.DataFrame
    by_evidence: pd.DataFrame
    leave_out: str

    @property
    def best(self) -> str:
        """The name of the fit with the highest elpd."""
        return str(self.table.index[0])

    @property
    def verdict(self) -> str:
        """Which fit predicts best, and whether clearly."""
        table = self.table
        target = "further trials by the same people" if self.leave_out == "trial" else "new participants"
        text = f"{self.best} predicts {target} best (elpd {table['elpd'].iloc[0]:,.1f})."
        is_impossible = ~np.isfinite(self.pointwise)
        if len(table) > 1:
            rest = table.iloc[1:]
            close = rest.index[(-rest["elpd_diff"] < 4) | (-rest["elpd_diff"] < 2 * rest["dse"])]
            text += f" {rest.index[0]} is {abs(rest['elpd_diff'].iloc[0]):,.1f} behind (SE {rest['dse'].iloc[0]:.1f})."
            if len(close):
                text += f" The data do not clearly separate {self.best} from {', '.join(close)}."
            elif len(self.pointwise) < _FEWEST_POINTS:
                text += f" With so few {self.leave_out}s, the SE cannot show whether that lead is clear."
            elif not is_impossible[self.best].any():
                text += " The lead is clear."
        if is_impossible.any(axis=None):
            text += (
                f" The ranking omits {self.leave_out} {listed(self.pointwise.index[is_impossible.any(axis=1)], 5)}, "
                f"which has no probability under {', '.join(table.index[is_impossible.any()])} once it is left out. "
                f"{_IMPOSSIBLE_CAUSE}"
            )
        if doubtful := list(table.index[table["unreliable"] > 0]):
            text += f" Some pointwise values of {', '.join(doubtful)} are unreliable."
        return unconverged(list(table.index[~table["converged"]])) + text


def compare(fits: Fits, *, leave_out: str = "trial") -> Comparison:
    """Rank fits of the same responses, across agents, levels and encodings of the evidence.

    Parameters
    ----------
    fits : dict of str to Fit, or list of Fit
        They must have the same responses in the same order.
    leave_out : {"trial", "participant"}
        Whether to judge the prediction of a further trial (`loo`) or of a new person
        (`circpymc.validation.loo_participants`).

    Returns
    -------
    Comparison
    """
    check_choice("unit to leave out", leave_out, ["trial", "participant"])
    named = name_fits(fits)
    check_same_responses(named)
    # The study that knows the most about who made each trial.
    study = max((fit.study for fit in named.values()), key=lambda each: (len(each.participants), len(each.groups)))
    if leave_out == "trial":
        results = {name: loo(fit) for name, fit in named.items()}
        unreliable = {name: int((each.pareto_k > each.good_k).sum()) for name, each in results.items()}
        pointwise = pd.DataFrame({name: each.elpd_i.values for name, each in results.items()}, study.index)
        penalties = pd.DataFrame({name: each.p_loo_i.values for name, each in results.items()})
        participant, group = study.participant.codes, study.group.codes
    else:
        pointwise, unreliable = _by_new_people(named, study)
        penalties = pointwise * np.nan
        participant, group = np.arange(len(study.participants)), study.group_of_participant
    # One point with no probability would decide the ranking by itself, or leave it undefined.
    is_ranked = np.isfinite(pointwise).all(axis=1).to_numpy()
    if not is_ranked.any():
        raise InputError(f"No left-out {leave_out} has a probability under every fit. {_IMPOSSIBLE_CAUSE}")
    table = _rank(pointwise[is_ranked], penalties[is_ranked].sum())
    table["unreliable"] = pd.Series(unreliable)
    table["converged"] = pd.Series({name: fit.converged for name, fit in named.items()})
    ranked = pointwise[table.index].mul(np.where(is_ranked, 1, np.nan), axis=0)
    return Comparison(
        table if leave_out == "trial" else table.drop(columns="p_loo"),
        pointwise[table.index],
        _within(ranked, "group", group, study.groups),
        _within(ranked, "participant", participant, study.participants),
        _by_evidence(ranked, study) if leave_out == "trial" else pd.DataFrame(),
        leave_out,
    )


def is_fits(data: object) -> bool:
    """Whether an argument that may be data or fits is fits."""
    return isinstance(data, Fit | Mapping) or (
        isinstance(data, list | tuple) and any(isinstance(each, Fit) for each in data)
    )


def name_fits(fits: Fits) -> dict[str, Fit]:
    """Fits under distinct names."""
    if isinstance(fits, Mapping):
        named = {str(name): as_fit(fit) for name, fit in fits.items()}
    else:
        given = [as_fit(fit) for fit in (fits if isinstance(fits, Sequence) else [fits])]
        names = [fit.name for fit in given]
        named = {
            name if names.count(name) == 1 else f"{name} #{i + 1}": fit
            for i, (name, fit) in enumerate(zip(names, given, strict=True))
        }
    if not named:
        raise InputError("Give at least one fit.")
    return named


def check_same_responses(fits: Mapping[str, Fit]) -> None:
    """Raise unless all fits saw the same responses, in the same order."""
    (first_name, first), *others = fits.items()
    for name, fit in others:
        if fit.model.response != first.model.response:
            cause = f"one models {first.model.response} and the other {fit.model.response}"
        elif len(fit.study) != len(first.study):
            cause = f"they have {len(first.study):,} and {len(fit.study):,} trials"
        elif len(differing := np.flatnonzero(np.abs(fit.outcome - first.outcome) > 1e-9)):
            cause = f"{len(differing):,} responses differ, the first in row {first.study.index[differing[0]]}"
        elif not _same_people(first.study, fit.study):
            cause = "their trials belong to different participants"
        else:
            continue
        raise InputError(
            f"{first_name!r} and {name!r} cannot be compared: {cause}. Fit both to the same trials in the same order."
        )


def _same_people(a: Study, b: Study) -> bool:
    """Whether one study's participants are the other's, or subdivide them."""
    return distinct([a.participant.codes, b.participant.codes], len(a)).size == max(
        len(a.participants), len(b.participants)
    )


def _by_new_people(fits: Mapping[str, Fit], study: Study) -> tuple[pd.DataFrame, dict[str, int]]:
    example = distinct([study.participant.codes], len(study)).example
    columns, unreliable = {}, {}
    for name, fit in fits.items():
        if len(fit.study.participants) != len(study.participants):
            raise InputError(f"{name!r} does not tell the same participants apart as the other fits.")
        table = loo_participants(fit, progressbar=False).table
        columns[name] = table["elpd"].to_numpy()[fit.study.participant.codes[example]]
        unreliable[name] = int((~table["reliable"]).sum())
    return pd.DataFrame(columns, study.participants.rename("participant")), unreliable


def _as_elpd(values: np.ndarray) -> arviz_stats.ELPDDataLOO:
    return arviz_stats.ELPDDataLOO(
        elpd=values.sum(),
        se=standard_error(values),
        p=0.0,
        n_samples=1,
        n_data_points=len(values),
        scale="log",
        warning=False,
        good_k=0.7,
        elpd_i=xr.DataArray(values, dims="point"),
    )


def _rank(pointwise: pd.DataFrame, p_loo: pd.Series) -> pd.DataFrame:
    """ArviZ's table. Stacking is unmoved by a constant for each point, and underflows without one."""
    values = pointwise.to_numpy()
    shifted = np.maximum(values - values.max(axis=1, keepdims=True), -600)
    results = dict(zip(pointwise, map(_as_elpd, shifted.T), strict=True))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The verdict itself says when a lead is unclear.
        weights = (
            arviz_stats.compare(results, round_to="none")["weight"] if len(results) > 1 else dict.fromkeys(results, 1.0)
        )
    table = pd.DataFrame({"elpd": pointwise.sum(), "se": [*map(standard_error, values.T)], "p_loo": p_loo}, p_loo.index)
    table = table.sort_values("elpd", ascending=False, kind="stable").rename_axis("model")
    leader = pointwise[table.index[0]].to_numpy()
    table["elpd_diff"] = table["elpd"] - table["elpd"].iloc[0]
    table["dse"] = [standard_error(pointwise[name].to_numpy() - leader) for name in table.index]
    return table.assign(weight=pd.Series(weights).round(6) + 0.0)


def _within(pointwise: pd.DataFrame, name: str, codes: np.ndarray, labels: pd.Index) -> pd.DataFrame:
    differences = pointwise.sub(pointwise.iloc[:, 0], axis=0).groupby(codes)
    parts = {
        "elpd": pointwise.groupby(codes).sum(),
        "elpd_diff": differences.sum(),
        "dse": np.sqrt(differences.var(ddof=0) * differences.count()),
    }
    return (
        pd.DataFrame({column: part.set_axis(labels).stack() for column, part in parts.items()})
        .rename_axis([name, "model"])
        .reset_index()
    )


def _by_evidence(pointwise: pd.DataFrame, study: Study) -> pd.DataFrame:
    parts = []
    for role, log_odds in study.log_odds_by_role().items():
        levels = evidence_levels(log_odds)
        grouped = pointwise.sub(pointwise.iloc[:, 0], axis=0).groupby(levels)
        part = pd.DataFrame({"elpd_diff": grouped.mean().stack(), "se": grouped.sem().stack()}).rename_axis(
            ["log_odds", "model"]
        )
        parts.append(part.reset_index().assign(source=role))
    return pd.concat(parts, ignore_index=True)[["model", "source", "log_odds", "elpd_diff", "se"]]
