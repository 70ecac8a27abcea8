"""Differences between groups."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from circpymc.assembly.model import Model
from circpymc.errors import InputError, check_choice, listed
from circpymc.inference.intervals import interval, share_error
from circpymc.inference.result import Fit, as_fit, warn_if_unconverged

type Rope = float | tuple[float, float]

HIGHER, LOWER, UNCLEAR, NOT_JUDGED = "higher", "lower", "unclear", "not judged"


def contrasts(
    fit: Fit, *, reference: Any = None, prob: float = 0.9, rope: Rope | Mapping[str, Rope] | None = None
) -> pd.DataFrame:
    """Compare each pair of groups on each parameter, on the natural scale.

    Parameters
    ----------
    fit : Fit
        With a value for each group.
    reference : optional
        The group that is subtracted. By default, in each pair, the one listed first.
    prob : float
        The mass of the interval.
    rope : float, (float, float), or a dict of them by parameter, optional
        A region of practical equivalence. One number r means (−r, r).

    Returns
    -------
    DataFrame
        ``contrast`` reads "patient - control" for the first minus the second. ``p_greater`` is the
        probability that this is positive, ``p_direction`` that it has its median's sign, and
        ``p_mcse`` their Monte Carlo error. Hierarchical fits add ``standardised``, the link-scale
        difference in between-participant SDs; a ROPE adds ``in_rope``.
    """
    table = contrast_table(as_fit(fit), reference, prob, rope, spreads=True)
    warn_if_unconverged(fit)
    return table


def grouped_parameters(model: Model) -> list[str]:
    """The parameters that can differ between groups."""
    names = [each.name for each in model.quantities if each.kind == "typical" and each.dim == "group"]
    return names if len(model.study.groups) > 1 else []


def grouped_spreads(model: Model) -> list[str]:
    """The spreads between participants that each group has of its own."""
    names = [each.name for each in model.quantities if each.kind == "spread" and each.dim == "group"]
    return names if len(model.study.groups) > 1 else []


def group_pairs(model: Model, reference: Any) -> dict[str, tuple[int, int]]:
    """Under each contrast's label, the positions of a group and of the one subtracted from it."""
    names = [str(label) for label in model.study.groups]
    order = list(range(len(names)))
    if reference is not None:
        check_choice("reference group", str(reference), names)
        order.sort(key=lambda i: names[i] != str(reference))
    shown = [f"group {name}" for name in names] if model.study.groups.dtype.kind == "i" else names
    return {f"{shown[group]} - {shown[base]}": (group, base) for base, group in combinations(order, 2)}


def group_caution(fit: Fit) -> str:
    """Why no difference between groups may be stated as a finding, or nothing if one may."""
    study = fit.study
    if len(study.groups) < 2:
        return ""
    if study.columns.participant is None:
        return (
            "No participants are known, so a difference between groups cannot be told from one between a few people, "
            "and none is a finding. Name their column: Study(data, participant=...)."
        )
    if (alone := np.bincount(study.group_of_participant) < 2).any():
        return (
            f"The group {listed(study.groups[alone], 5)} has one participant, who cannot stand for a population, so "
            "no difference between groups is a finding."
        )
    return ""


def alike_within_groups(model: Model) -> list[str]:
    """The parameters that differ between groups but not between a group's people."""
    personal = {each.parameter for each in model.quantities if each.kind == "participant"}
    return [name for name in grouped_parameters(model) if name in model.free_parameters and name not in personal]


def sign_summary(draws: np.ndarray, chains: int, prob: float) -> dict[str, float]:
    """A value's median and interval, and the probability that it is positive with its Monte Carlo error."""
    is_positive = draws > 0
    p_greater = float(is_positive.mean())
    by_chain = is_positive.reshape(chains, -1).astype(float)
    effective = array_stats.ess(by_chain, method="mean") if 0 < p_greater < 1 else len(draws)
    return {
        **{end: float(value) for end, value in interval(draws, prob).items()},
        "p_greater": p_greater,
        "p_direction": max(p_greater, 1 - p_greater),
        "p_mcse": float(share_error(p_greater, effective)) if len(draws) > 1 else 0.0,
    }


def direction(summary: Mapping[str, float]) -> str:
    """What an interval says of a difference's sign."""
    return HIGHER if summary["lower"] > 0 else LOWER if summary["upper"] < 0 else UNCLEAR


def contrast_table(
    fit: Fit, reference: Any, prob: float, rope: Rope | Mapping[str, Rope] | None = None, *, spreads: bool = False
) -> pd.DataFrame:
    """`contrasts`, for callers that report convergence themselves."""
    names, values, groups = grouped_parameters(fit.model), fit.draws, fit.study.groups
    names += grouped_spreads(fit.model) if spreads else []
    if not names:
        raise InputError(_why_not(fit))
    regions = _regions(rope, names)
    on_link = fit.model.to_link({name: values[name] for name in names})
    rows = []
    for name in names:
        for label, (group, base) in group_pairs(fit.model, reference).items():
            difference = values[name][group] - values[name][base]
            row = {
                "parameter": name,
                "contrast": label,
                "group": groups[group],
                "reference": groups[base],
                "mean": difference.mean(),
                **sign_summary(difference, fit.run.chains, prob),
            }
            if name in regions:
                row["in_rope"] = np.mean((difference >= regions[name][0]) & (difference <= regions[name][1]))
            if (sds := values.get(f"{name}_sd")) is not None:
                spread = np.sqrt(np.mean(sds[[group, base]] ** 2, axis=0)) if len(sds) > 1 else sds[0]
                effect = interval((on_link[name][group] - on_link[name][base]) / spread, prob)
                row |= {
                    "standardised": effect["median"],
                    "standardised_lower": effect["lower"],
                    "standardised_upper": effect["upper"],
                }
            rows.append(row)
    return pd.DataFrame(rows)


def _why_not(fit: Fit) -> str:
    if len(fit.study.groups) < 2:
        return "The study has one group, so there is nothing to contrast. With a group column, see compare_levels."
    if not fit.state:
        return f"{fit.name} has no parameters to contrast. Give compare_levels a model that has some."
    return f"{fit.name} has no value for each group. Use compare_levels, or fit with level='hierarchical'."


def _regions(rope: Rope | Mapping[str, Rope] | None, names: list[str]) -> dict[str, np.ndarray]:
    regions = {}
    for name, region in (
        rope if isinstance(rope, Mapping) else {} if rope is None else dict.fromkeys(names, rope)
    ).items():
        check_choice("parameter", name, names)
        ends = np.asarray(region)
        ends = np.array([-ends, ends]) if ends.ndim == 0 and ends.dtype.kind in "fi" else ends
        if ends.dtype.kind not in "fi" or ends.shape != (2,) or not ends[0] < ends[1]:
            raise InputError(f"A ROPE is a positive half-width or a pair (low, high), not {region!r}.")
        regions[name] = ends
    return regions
