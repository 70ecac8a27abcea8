"""The effects of covariates and conditions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from circpymc.assembly.model import Model
from circpymc.errors import InputError
from circpymc.formulas.terms import is_categorical
from circpymc.inference.findings import Finding, unconverged
from circpymc.inference.intervals import interval
from circpymc.inference.result import Fit, as_fit

_CURVE_POINTS = 15


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Finding):
    """The result of `effects`.

    Attributes
    ----------
    table : DataFrame
        On the link scale, each ``slope`` for one unit of its column. On the natural scale, the change
        in each group's typical value for a ``step`` of one SD above a covariate's mean, or for a ``condition``.
    curves : DataFrame
        Each group's typical value across each covariate or condition, on the natural scale.
    """

    curves: pd.DataFrame
    name: str
    prob: float
    converged: bool

    @property
    def verdict(self) -> str:
        """Which effects have an interval that excludes zero."""
        table = self.table
        judged = table[table["kind"] != "step"]
        clear = judged[(judged["lower"] > 0) | (judged["upper"] < 0)]
        lines = [
            f"{row.parameter} {'rises' if row.median > 0 else 'falls'} with {row.effect}"
            f"{f' in group {row.group}' if row.group != '' else ''}: "
            f"{row.median:.3g} on the {row.scale} scale ({self.prob:.0%} interval {row.lower:.3g} to {row.upper:.3g})."
            for row in clear.itertuples()
        ]
        return unconverged([] if self.converged else [self.name]) + "\n".join(
            lines or [f"No covariate's {self.prob:.0%} interval excludes zero."]
        )


def effects(fit: Fit, *, prob: float = 0.9) -> Effects:
    """Report the terms of a fit's formulas, on the link scale and the natural one.

    Parameters
    ----------
    fit : Fit
        With a covariate or a condition in a formula.
    prob : float
        The mass of the intervals.

    Returns
    -------
    Effects
    """
    model = as_fit(fit).model
    if not covariates(model):
        raise InputError(
            f"{fit.name} has no covariate. Add one with "
            f"formulas={{'alpha_self': '0 + group + symptoms + (1 | participant)'}}; for "
            "groups, use contrasts."
        )
    rows = [
        {
            "parameter": each.parameter,
            "effect": label,
            "group": "",
            "kind": "slope",
            "scale": "link",
            **_summary(draws, prob),
        }
        for each in model.quantities
        if each.kind == "slope"
        for label, draws in zip(model.coords[str(each.dim)], fit.draws[each.name], strict=True)
    ]
    curves = []
    for variable in covariates(model):
        points, changes = _settings(model, variable)
        typical = {
            value: dict(_typical(fit, variable, value))
            for value in dict.fromkeys([*points, *(v for pair in changes.values() for v in pair)])
        }
        for value in points:
            curves += [
                {"parameter": name, "variable": variable, "value": value, "group": group, **interval(draws, prob)}
                for (name, group), draws in typical[value].items()
            ]
        for label, (start, end) in changes.items():
            rows += [
                {
                    "parameter": name,
                    "effect": label,
                    "group": group,
                    "kind": "condition" if is_categorical(model.regression.units.frame[variable]) else "step",
                    "scale": "natural",
                    **_summary(draws - typical[start][name, group], prob),
                }
                for (name, group), draws in typical[end].items()
                if (name, group) in typical[start]
            ]
    return Effects(pd.DataFrame(rows), pd.DataFrame(curves), fit.name, prob, fit.converged)


def covariates(model: Model) -> list[str]:
    """The variables, besides who made a trial, that a typical value depends on."""
    return [
        name
        for name in model.regression.variables
        if name not in ("group", "participant") and model.regression.depends_on(name)
    ]


def _summary(draws: np.ndarray, prob: float) -> dict[str, Any]:
    return {**interval(draws, prob), "p_greater": np.mean(draws > 0)}


def _settings(model: Model, variable: str) -> tuple[list[Any], dict[str, tuple[Any, Any]]]:
    """The values to draw a variable at, and the changes in it to report."""
    units = model.regression.units
    column, trials = units.frame[variable], units.trials.total()
    if is_categorical(column):
        first, *others = levels = column.cat.categories.tolist()
        return levels, {f"{variable}: {level} - {first}": (first, level) for level in others}
    mean = np.average(column, weights=trials)
    sd = np.sqrt(np.average((column - mean) ** 2, weights=trials))
    return np.linspace(column.min(), column.max(), _CURVE_POINTS).tolist(), {
        f"{variable} + {sd:.3g} (1 SD)": (mean, mean + sd)
    }


def _typical(fit: Fit, variable: str, value: Any) -> Iterator[tuple[tuple[str, Any], np.ndarray]]:
    model = fit.model
    values = model.report(fit.state, participants=False, at={variable: value})
    for each in model.quantities:
        terms = model.regression.terms.get(each.parameter)
        if each.kind == "typical" and terms is not None and variable in terms.variables:
            for group, draws in zip(model.coords["group"] if each.dim else [""], values[each.name], strict=True):
                if np.isfinite(draws).all():  # A group may never have met this condition.
                    yield (each.parameter, group), draws
