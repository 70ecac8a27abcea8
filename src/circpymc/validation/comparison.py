"""Comparing fits by how well they predict."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

from circpymc.data.cells import distinct
from circpymc.data.curves import evidence_levels
from circpymc.data.study import Study
from circpymc.errors import InputError, check_choice, listed
from circpymc.inference.findings import Finding, unconverged
from circpymc.inference.result import Fit, as_fit
from circpymc.validation.leave_one_out import loo, standard_error
from circpymc.validation.new_people import loo_participants

type Fits = Fit | Mapping[str, Fit] | Sequence[Fit]

_FEWEST_POINTS = 10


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
        if len(table) > 1:
            rest = table.iloc[1:]
            close = rest.index[(-rest["elpd_diff"] < 4) | (-rest["elpd_diff"] < 2 * rest["dse"])]
            text += f" {rest.index[0]} is {abs(rest['elpd_diff'].iloc[0]):,.1f} behind (SE {rest['dse'].iloc[0]:.1f})."
            if len(close):
                text += f" The data do not clearly separate {self.best} from {', '.join(close)}."
            elif len(self.pointwise) < _FEWEST_POINTS:
                text += f" With so few {self.leave_out}s, the SE cannot show whether that lead is clear."
            else:
                text += " The lead is clear."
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
        participant, group = study.participant.codes, study.group.codes
    else:
        pointwise, unreliable = _by_new_people(named, study)
        results = {name: _as_elpd(values.to_numpy()) for name, values in pointwise.items()}
        participant, group = np.arange(len(study.participants)), study.group_of_participant
    _check_all_possible(pointwise, leave_out)
    table = _rank(results)
    table["unreliable"], table["converged"] = (
        pd.Series(unreliable),
        pd.Series({name: fit.converged for name, fit in named.items()}),
    )
    pointwise = pointwise[table.index]
    return Comparison(
        table if leave_out == "trial" else table.drop(columns="p_loo"),
        pointwise,
        _within(pointwise, "group", group, study.groups),
        _within(pointwise, "participant", participant, study.participants),
        _by_evidence(pointwise, study) if leave_out == "trial" else pd.DataFrame(),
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


def _check_all_possible(pointwise: pd.DataFrame, leave_out: str) -> None:
    """One point with no probability would decide a ranking by itself."""
    for name, values in pointwise.items():
        if len(impossible := pointwise.index[~np.isfinite(values)]):
            where = "the trial with index" if leave_out == "trial" else "participant"
            raise InputError(
                f"{name!r} cannot be ranked: fitted to the rest, it gives no probability to {where} "
                f"{listed(impossible, 5)}. A response faster than any plausible non-decision time does this. Remove "
                "anticipations, let non_decision_time vary between people, or leave this fit out."
            )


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


def _rank(results: Mapping[str, arviz_stats.ELPDDataLOO]) -> pd.DataFrame:
    """ArviZ's table. Stacking is unmoved by a constant for each point, and underflows without one."""
    best = np.max([each.elpd_i.values for each in results.values()], axis=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The verdict itself says when a lead is unclear.
        shifted = {name: _as_elpd(np.maximum(each.elpd_i.values - best, -600)) for name, each in results.items()}
        weights = (
            arviz_stats.compare(shifted, round_to="none")["weight"] if len(results) > 1 else dict.fromkeys(results, 1.0)
        )
    table = pd.DataFrame(
        {name: {"elpd": each.elpd, "se": each.se, "p_loo": each.p} for name, each in results.items()}
    ).T
    table = table.sort_values("elpd", ascending=False, kind="stable").rename_axis("model")
    leader = results[table.index[0]].elpd_i.values
    table["elpd_diff"] = table["elpd"] - table["elpd"].iloc[0]
    table["dse"] = [standard_error(results[name].elpd_i.values - leader) for name in table.index]
    return table.assign(weight=pd.Series(weights).round(6) + 0.0)


def _within(pointwise: pd.DataFrame, name: str, codes: np.ndarray, labels: pd.Index) -> pd.DataFrame:
    differences = pointwise.sub(pointwise.iloc[:, 0], axis=0).groupby(codes)
    parts = {
        "elpd": pointwise.groupby(codes).sum(),
        "elpd_diff": differences.sum(),
        "dse": np.sqrt(differences.var(ddof=0).mul(differences.size(), axis=0)),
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
