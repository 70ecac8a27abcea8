"""The validation module's results."""

import numpy as np
import pandas as pd
from arviz_stats import ELPDDataLOO
from matplotlib.figure import Figure

from circpymc import validation
from circpymc.errors import InputError
from circpymc.inference.result import Fit
from circpymc.plots import style
from circpymc.validation.compare import Comparison
from circpymc.validation.loo_participants import NewPeople
from circpymc.validation.ppc import MEASURE_LABELS, PredictiveCheck
from circpymc.validation.recovery import Recovery
from circpymc.validation.sbc import Calibration
from circpymc.validation.sensitivity import ROBUST, Sensitivity

_MOST_POINTS = 20_000
_MOST_INTERVALS = 500


def comparison(result: Comparison) -> Figure:
    """Draw each fit's distance from the best and, for trials, where along the evidence it arises.

    Parameters
    ----------
    result : Comparison
        From `circpymc.compare`.

    Returns
    -------
    Figure
    """
    table = style.expect(result, Comparison, "compare").table
    sources = (
        list(result.by_evidence.groupby("source", sort=False)) if len(result.by_evidence) and len(table) > 1 else []
    )
    figure, axes = style.panels(1 + len(sources), columns=3, size=(3.7, max(2.6, 0.3 * len(table) + 0.8)))
    axes[0].axvline(0, color=style.LIGHT)
    for i, (_, row) in enumerate(table.iterrows()):
        axes[0].errorbar(row["elpd_diff"], i, xerr=2 * row["dse"], markersize=5, **style.look(i))
    style.rows(axes[0], table.index)
    axes[0].locator_params("x", nbins=4)
    style.label(axes[0], x="elpd, less the best (± 2 SE)")
    for panel, (source, rows) in zip(axes[1:], sources, strict=True):
        for i, name in enumerate(table.index):
            own = rows[rows["model"] == name]
            panel.errorbar(own["log_odds"], own["elpd_diff"], own["se"], markersize=3.5, linewidth=1, **style.look(i))
        style.label(panel, x=f"{source} (log-odds for red)", y="difference for each trial (± 1 SE)")
    return style.finish(figure, f"Predicting a left-out {result.leave_out}", converged=bool(table["converged"].all()))


def loo(fit: Fit | ELPDDataLOO) -> Figure:
    """Draw each trial's Pareto k, before and after any repair.

    Parameters
    ----------
    fit : Fit, or the result of `circpymc.loo`

    Returns
    -------
    Figure
    """
    result = fit if isinstance(fit, ELPDDataLOO) else validation.loo(fit)
    if result.pareto_k is None:
        raise InputError("This result has no pointwise values. Pass the fit, or circpymc.loo(fit).")
    first_k = result.pareto_k if result.influence_pareto_k is None else result.influence_pareto_k
    k, before = (np.minimum(each.values, 2) for each in (result.pareto_k, first_k))
    figure, (panel,) = style.panels(1, size=(7, 2.8))
    high = np.flatnonzero(before > result.good_k)
    shown = np.union1d(np.arange(0, len(k), max(1, len(k) // _MOST_POINTS)), high)
    legend: dict[str, style.Look] = {
        "Pareto k": {"color": style.colour(0), "marker": ".", "linestyle": ""},
        "before repair": {"color": style.BAD, "marker": "x", "linestyle": ""},
        "reliable below": {"color": style.GREY, "linestyle": "--"},
    }
    panel.plot(shown, k[shown], markersize=2, **legend["Pareto k"])
    panel.plot(high, before[high], markersize=4, **legend["before repair"])
    panel.axhline(result.good_k, **legend["reliable below"])
    style.label(panel, x="trial", y="Pareto k")
    return style.finish(figure, f"PSIS-LOO: elpd {result.elpd:,.1f} (SE {result.se:.1f})", legend)


def new_people(result: NewPeople) -> Figure:
    """Draw how well each participant is predicted from the others.

    Parameters
    ----------
    result : NewPeople
        From `circpymc.validation.loo_participants`.

    Returns
    -------
    Figure
    """
    table = style.expect(result, NewPeople, "loo_participants").table
    figure, (panel,) = style.panels(1, size=(7, 2.8))
    groups, start = list(table["group"].unique()), 0
    for i, group in enumerate(groups):
        own = table[table["group"] == group]
        panel.plot(
            start + np.arange(len(own)),
            np.sort(own["elpd"] / own["trials"]),
            linestyle="",
            markersize=4,
            **style.look(i),
        )
        start += len(own)
    panel.set_xticks([])
    style.label(panel, x="participants, from worst to best predicted", y="elpd for each trial")
    return style.finish(
        figure, f"{result.name}: new participants", style.group_legend(groups), converged=result.converged
    )


def ppc(fit: Fit | PredictiveCheck) -> Figure:
    """Draw each statistic against its replicates, and the calibration. See also `psychometric`.

    Parameters
    ----------
    fit : Fit, or the result of `circpymc.ppc` or `circpymc.validation.prior_ppc`

    Returns
    -------
    Figure
    """
    check = fit if isinstance(fit, PredictiveCheck) else validation.ppc(fit)
    figure, axes = style.panels(len(check.table) + 1)
    for panel, (name, row) in zip(axes, check.table.iterrows(), strict=False):
        panel.hist(check.replicates[name], 25, color=style.LIGHT)
        panel.axvline(row["observed"], color=style.colour(0) if row["passed"] else style.BAD, linewidth=2)
        panel.set_yticks([])
        panel.locator_params("x", nbins=4)
        style.label(panel, "borderline" if row["borderline"] else "" if row["passed"] else "not reproduced", str(name))
    bins, panel = check.calibration, axes[-1]
    panel.fill_between(bins["predicted"], bins["lower"], bins["upper"], color=style.LIGHT)
    panel.plot(bins["predicted"], bins["observed"], markersize=3, linewidth=0.8, **style.look(0))
    what = MEASURE_LABELS[bins["measure"].iloc[0]]
    style.label(panel, "calibration", f"predicted {what}", "observed")
    legend = {
        "observed": {"color": style.colour(0), "linewidth": 2},
        "simulated": {"color": style.LIGHT, "linewidth": 6},
    }
    return style.finish(
        figure, f"{check.kind.capitalize()} predictive check of {check.name}", legend, converged=check.converged
    )


def sbc(result: Calibration) -> Figure:
    """Draw each quantity's ECDF of ranks, less the uniform one, inside a band that holds for all at once.

    Parameters
    ----------
    result : Calibration
        From `circpymc.sbc`.

    Returns
    -------
    Figure
    """
    table, cut = _worst(style.expect(result, Calibration, "sbc").table, "p_value")
    figure, axes = style.panels(len(table), columns=6, size=(2.0, 1.7), sharey=True)
    for panel, (name, row) in zip(axes, table.iterrows(), strict=True):
        rows = result.ecdf[result.ecdf["quantity"] == name]
        rank = np.r_[0, rows["rank"]]
        panel.fill_between(rank, np.r_[0, rows["lower"]], np.r_[0, rows["upper"]], color=style.LIGHT, linewidth=0)
        panel.plot(rank, np.r_[0, rows["difference"]], color=style.colour(0) if row["passed"] else style.BAD)
        panel.set_xticks([0, 0.5, 1])
        style.label(panel, style.readable(str(name)) + ("" if row["passed"] else "\nnot uniform"))
    figure.supxlabel("rank of the true value", fontsize=9)
    figure.supylabel("ECDF − uniform", fontsize=9)
    return style.finish(figure, f"SBC of {result.name}: {'passed' if result.passed else 'FAILED'}{cut}\n{result.runs}")


def recovery(result: Recovery) -> Figure:
    """Draw estimates against true values (a random 500 in a panel), and the correlations between their errors.

    Parameters
    ----------
    result : Recovery
        From `circpymc.validation.recovery`.

    Returns
    -------
    Figure
    """
    table, cut = _worst(style.expect(result, Recovery, "recovery").table, "coverage")
    has_pairs = len(result.trade_offs) > 1
    figure, axes = style.panels(len(table) + has_pairs, columns=5, size=(2.4, 2.3))
    for panel, (name, row) in zip(axes, table.iterrows(), strict=False):
        rows = result.estimates[result.estimates["quantity"] == name]
        rows = rows.sample(min(len(rows), _MOST_INTERVALS), random_state=0)
        panel.vlines(rows["true"], rows["lower"], rows["upper"], color=style.LIGHT, linewidth=0.6)
        panel.plot(rows["true"], rows["median"], ".", markersize=3, color=style.colour(0))
        ends = [rows["true"].min(), rows["true"].max()]
        panel.plot(ends, ends, color="black", linewidth=0.8, marker="_" if ends[0] == ends[1] else "", markersize=30)
        if style.spans_decades(rows[["true", "upper"]]):
            style.log_axis(panel, "x")
            style.log_axis(panel, "y")
        style.label(panel, f"{style.readable(str(name))}\ncoverage {row['coverage']:.0%}", "true", "estimated")
    if has_pairs:
        style.heat_map(
            axes[-1], result.trade_offs.rename(index=style.readable, columns=style.readable), (-1, 1), "PuOr"
        )
        style.label(axes[-1], "correlation of errors")
    return style.finish(figure, f"Recovery of {result.name}, with {result.prob:.0%} intervals{cut}\n{result.runs}")


def _worst(table: pd.DataFrame, column: str) -> tuple[pd.DataFrame, str]:
    """As many rows as can be drawn, those lowest in a column, and the words that own up to any cut."""
    shown = table[table[column].rank(method="first") <= style.MOST_PANELS]
    return shown, f" (the worst {len(shown)} of {len(table)} quantities)" if len(shown) < len(table) else ""


def sensitivity(fit: Fit | Sensitivity) -> Figure:
    """Draw each prior behind its posterior, with its sensitivity to power-scaling.

    Parameters
    ----------
    fit : Fit, or the result of `circpymc.validation.sensitivity`

    Returns
    -------
    Figure
    """
    found = fit if isinstance(fit, Sensitivity) else validation.sensitivity(fit)
    if found.table.empty:
        raise InputError(f"{found.name} has no parameters, and so no prior to draw.")
    table = found.table if len(found.table) <= 36 else found.table.nlargest(24, "prior")
    figure, axes = style.panels(len(table), columns=6, size=(2.1, 1.9))
    for panel, (name, row) in zip(axes, table.iterrows(), strict=True):
        prior, posterior = (found.prior_draws[name].to_numpy(), found.posterior_draws[name].to_numpy())
        is_log, is_robust = (
            style.spans_decades(prior) or style.spans_decades(posterior),
            row["diagnosis"] == ROBUST,
        )
        style.density(panel, prior, style.GREY, is_log=is_log)
        style.density(panel, posterior, style.colour(0) if is_robust else style.BAD, is_log=is_log)
        if is_log:
            style.log_axis(panel)
        panel.set_ylim(bottom=0)
        style.label(
            panel,
            style.readable(str(name)),
            f"prior {row['prior']:.2f}, data {row['likelihood']:.2f}\n{row['diagnosis']}",
        )
    legend = {
        "prior": {"color": style.GREY},
        "posterior": {"color": style.colour(0)},
        "posterior that depends on the prior": {"color": style.BAD},
    }
    cut = f": the {len(table)} most sensitive values" if len(table) < len(found.table) else ""
    return style.finish(figure, f"Prior sensitivity of {found.name}{cut}", legend, converged=found.converged)
