"""Responses against evidence, and parameters against covariates."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from circpymc import analysis, models
from circpymc.accelerator.arrays import apply
from circpymc.analysis.describe import Description, describe
from circpymc.analysis.effects import Effects
from circpymc.analysis.marginal_effects import MarginalEffects
from circpymc.data.curves import evidence_columns
from circpymc.data.study import Data
from circpymc.data.text import group_name
from circpymc.errors import InputError, check_choice
from circpymc.inference.result import Fit
from circpymc.plots import style
from circpymc.validation.ppc import MEASURE_LABELS, PredictiveCheck, ppc


def descriptives(data: Data | Description) -> Figure:
    """Draw the trials, the evidence, the accuracy and the observed psychometric curves.

    Parameters
    ----------
    data : DataFrame, path, Study or Description

    Returns
    -------
    Figure
    """
    found = data if isinstance(data, Description) else describe(data)
    groups, people = found.study.groups, found.participants
    shown = groups[:9]
    figure, axes = style.panels(3 + max(len(shown), 1), columns=3, size=(3.1, 2.6))
    axes[0].hist(people["trials"], np.linspace(0, people["trials"].max() * 1.05, 22).tolist(), color=style.GREY)
    style.label(axes[0], "Trials", "trials for each participant", "participants")
    for i, (source, rows) in enumerate(found.evidence.groupby("source", sort=False)):
        axes[1].plot(rows["log_odds"], rows["trials"], label=source, **style.look(i + 2), linewidth=0.8, markersize=4)
    axes[1].set_ylim(0, found.evidence["trials"].max() * 1.35)
    axes[1].legend(fontsize=8, frameon=False, ncols=2, loc="upper center")
    style.label(axes[1], "Evidence", "log-odds for red", "trials")
    for i, group in enumerate(groups):
        own = people[people["group"] == group]
        x = i + (np.arange(len(own)) * 0.618 % 1 - 0.5) * 0.4
        axes[2].scatter(
            x,
            own["accuracy"],
            12,
            facecolors=np.where(own["flag"] == "", style.colour(i), "white"),
            edgecolors=style.colour(i),
        )
        axes[2].hlines(found.table.loc[group, "accuracy"], i - 0.3, i + 0.3, color="black")
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    names = [group_name(each) for each in groups]
    axes[2].set_xticks(range(len(groups)), names, **(slanted if max(map(len, names)) * len(names) > 32 else {}))
    style.label(axes[2], "Accuracy (open: flagged)", y="agreement with the evidence")
    legend = {}
    for panel, group in zip(axes[3:], shown, strict=True):
        legend = _curves(panel, found.curves[found.curves["group"] == group], found.curves)
        style.label(
            panel,
            f"{group_name(group)} (± 1 SE)",
            _x_label(found.curves),
            MEASURE_LABELS[found.curves["measure"].iloc[0]],
        )
    return style.finish(figure, found.study.description if len(groups) < 5 else "The study", legend)


def psychometric(
    fit: Fit | PredictiveCheck,
    by: str | None = None,
    *,
    participants: Sequence[object] | None = None,
    measure: str | None = None,
) -> Figure:
    """Draw observed responses (points) over those that the model simulates (lines and bands).

    Parameters
    ----------
    fit : Fit, or the result of `ppc` or `prior_ppc`
    by : {None, "group", "participant"}
    participants : list, optional
        Whom to draw, when by participant. By default, the first 80.
    measure : {"choice", "rating", "response_time"}, optional

    Returns
    -------
    Figure
    """
    check = fit if isinstance(fit, PredictiveCheck) else ppc(fit)
    check_choice("way to split the curves", by, list(check.curves))
    table = check.curves[by]
    measure = measure or table["measure"].iloc[0]
    check_choice("measure", measure, table["measure"].unique())
    table = table[table["measure"] == measure]
    parts = dict(iter(table.groupby(by, observed=True))) if by else {"": table}
    asked = [] if participants is None else list(participants)
    for each in asked:
        check_choice("participant", each, parts)
    shown = (asked or list(parts))[: style.MOST_PANELS]
    is_small = len(shown) > 9
    figure, axes = style.panels(
        len(shown), columns=8 if is_small else 3, size=(1.45, 1.2) if is_small else (3.4, 3.0), sharex=True
    )
    legend = {}
    for panel, name in zip(axes, shown, strict=True):
        legend = _curves(panel, parts[name], table, is_small=is_small)
        style.label(panel, group_name(name) if by == "group" else str(name))
    figure.supylabel(MEASURE_LABELS[measure], fontsize=9)
    for panel in axes[-axes[0].get_gridspec().ncols :]:  # type: ignore[union-attr]
        panel.tick_params(labelbottom=True)
        style.label(panel, x=_x_label(table))
    cut = f" ({len(shown)} of {len(parts)})" if len(shown) < len(parts) else ""
    return style.finish(
        figure,
        f"{check.name}{cut}\npoints: observed; bands: {check.prob:.0%} {check.kind} predictive",
        legend,
        converged=check.converged,
    )


def _x_label(table: pd.DataFrame) -> str:
    return style.evidence_label(evidence_columns(table)[0])


def _curves(
    axes: Axes, table: pd.DataFrame, everyone: pd.DataFrame, *, is_small: bool = False
) -> dict[str, dict[str, Any]]:
    """One curve over the first source for each level of the second. Returns the legend."""
    x, *second = evidence_columns(table)
    levels = np.unique(everyone[second[0]]) if second else np.zeros(1)
    legend = {}
    for i, (level, shade) in enumerate(zip(levels, style.shades(len(levels)), strict=True)):
        rows = table[table[second[0]] == level] if second else table
        look = style.look(i) | {"color": shade}
        if "predicted" in rows:
            axes.fill_between(
                rows[x], rows["lower"], rows["upper"], color=shade, alpha=0.08 if is_small else 0.22, linewidth=0
            )
            axes.plot(rows[x], rows["predicted"], color=shade, linewidth=1)
            axes.plot(rows[x], rows["observed"], linestyle="", markersize=2 if is_small else 4, **look)
        else:
            axes.errorbar(rows[x], rows["observed"], rows["se"], markersize=3.5, linewidth=1, **look)
        if second:
            legend[f"{second[0].removesuffix('_log_odds')} {level:+.1f}"] = look
    if table["measure"].iloc[0] != "response_time":
        axes.set(ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
    if is_small:
        axes.locator_params("x", nbins=3)
    return legend


def jardri(weights: Sequence[float] = (0.6, 0.75, 0.9, 0.99), alphas: Sequence[float] = (1, 2, 5)) -> Figure:
    """Draw the Jardri transform F(αL, w).

    Parameters
    ----------
    weights : list of float
        One curve for each.
    alphas : list of float
        One panel for each.

    Returns
    -------
    Figure
    """
    if not (len(weights) and len(alphas) and all(0.5 <= w <= 1 for w in weights)):
        raise InputError("Give at least one alpha, and at least one weight, each from 0.5 to 1.")
    figure, axes = style.panels(len(alphas), size=(2.8, 2.8), sharey=True)
    evidence = np.linspace(-4, 4, 201)
    legend = {f"w = {w:g}": {"color": shade} for w, shade in zip(weights, style.shades(len(weights)), strict=True)}
    for panel, alpha in zip(axes, alphas, strict=True):
        panel.plot(evidence, evidence, color=style.GREY, linestyle=":")
        for w in weights:
            panel.plot(evidence, apply(partial(models.jardri, weight=w), alpha * evidence), **legend[f"w = {w:g}"])
        style.label(panel, f"α = {alpha:g}", "evidence L (log-odds)")
    style.label(axes[0], y="F(αL, w)")
    return style.finish(
        figure,
        "The weight w caps the evidence; α steepens it",
        legend | {"exact Bayes": {"color": style.GREY, "linestyle": ":"}},
    )


def marginal_effects(fit: Fit | MarginalEffects) -> Figure:
    """Draw the predicted response over each source's evidence, by group.

    Parameters
    ----------
    fit : Fit, or the result of `circpymc.analysis.marginal_effects`

    Returns
    -------
    Figure
    """
    found = fit if isinstance(fit, MarginalEffects) else analysis.marginal_effects(fit)
    sources, groups = (found.curves.groupby("source", sort=False), list(found.curves["group"].unique()))
    figure, axes = style.panels(len(sources), size=(3.4, 2.9), sharey=True)
    for panel, (source, rows) in zip(axes, sources, strict=True):
        _bands(panel, rows, "log_odds", groups)
        style.label(panel, x=f"{source} (log-odds for red)")
    axes[0].set_ylim(0, 1)
    style.label(axes[0], y=MEASURE_LABELS[found.measure])
    return style.finish(figure, f"{found.name}\n{found.setting}", style.group_legend(groups), converged=found.converged)


def effects(fit: Fit | Effects) -> Figure:
    """Draw each parameter's typical value across its covariates and conditions.

    Parameters
    ----------
    fit : Fit, or the result of `circpymc.analysis.effects`

    Returns
    -------
    Figure
    """
    found = fit if isinstance(fit, Effects) else analysis.effects(fit)
    if found.curves.empty:
        raise InputError(f"{found.name} has no typical values to draw. Its slopes are in the table of effects(fit).")
    parts, groups = (
        found.curves.groupby(["parameter", "variable"], sort=False),
        [each for each in found.curves["group"].unique() if each != ""],
    )
    figure, axes = style.panels(len(parts), size=(3.0, 2.7))
    for panel, ((parameter, variable), rows) in zip(axes, parts, strict=True):
        if all(isinstance(value, float) for value in rows["value"]):
            _bands(panel, rows.astype({"value": float}), "value", groups)
        else:
            codes, levels = pd.factorize(rows["value"])
            for i, (group, own) in enumerate(rows.assign(x=codes).groupby("group", sort=False)):
                errors = [own["median"] - own["lower"], own["upper"] - own["median"]]
                panel.errorbar(own["x"] + 0.06 * i, own["median"], errors, **_look(group, groups))
            panel.set_xticks(range(len(levels)), map(str, levels))
            panel.margins(x=0.3)
        if style.spans_decades(rows[["lower", "upper"]]):
            style.log_axis(panel, "y")
        style.label(panel, x=variable, y=style.readable(parameter))
    return style.finish(
        figure,
        f"{found.name}: typical values, with {found.prob:.0%} intervals",
        style.group_legend(groups),
        converged=found.converged,
    )


def _look(group: object, groups: list[Any]) -> dict[str, Any]:
    return style.look(groups.index(group)) if group in groups else {"color": style.GREY, "marker": "o"}


def _bands(axes: Axes, table: pd.DataFrame, x: str, groups: list[Any]) -> None:
    for group, rows in table.groupby("group", sort=False):
        look = _look(group, groups)
        axes.fill_between(rows[x], rows["lower"], rows["upper"], color=look["color"], alpha=0.2, linewidth=0)
        axes.plot(rows[x], rows["median"], markersize=3, **look)
