"""Values for each participant."""

import numpy as np
import pandas as pd

from circpymc.analysis.compare_levels import at_level
from circpymc.errors import InputError
from circpymc.inference.fit import prepare
from circpymc.inference.intervals import interval
from circpymc.inference.result import Fit, as_fit, warn_if_unconverged
from circpymc.sampling.sample import sample
from circpymc.validation.compare import check_same_responses


def participant_estimates(fit: Fit, *, prob: float = 0.9) -> pd.DataFrame:
    """Tabulate each participant's parameters, on the natural scale.

    Hierarchical estimates are shrunk towards their own group, so do not test group differences on
    them: use `contrasts`, or a formula.

    Parameters
    ----------
    fit : Fit
        Hierarchical or individual.
    prob : float
        The mass of the interval.

    Returns
    -------
    DataFrame
        One row for each participant and parameter.
    """
    table = estimate_table(as_fit(fit), prob)
    warn_if_unconverged(fit)
    return table


def estimate_table(fit: Fit, prob: float) -> pd.DataFrame:
    """`participant_estimates`, for callers that report convergence themselves."""
    study = fit.study
    own = {each.parameter: fit.draws[each.name] for each in fit.model.quantities if each.kind == "participant"}
    if not own:
        raise InputError(
            f"{fit.name} has no values for participants. Fit a model with parameters at level='hierarchical' or "
            "'individual'."
        )
    people = pd.DataFrame(
        {
            "participant": study.participants,
            "group": study.groups[study.group_of_participant],
            "trials": np.bincount(study.participant.codes),
        }
    )
    parts = [
        people.assign(parameter=name, mean=draws.mean(axis=1), sd=draws.std(axis=1), **interval(draws, prob))
        for name, draws in own.items()
    ]
    return pd.concat(parts, ignore_index=True)


def shrinkage(fit: Fit, unpooled: Fit | None = None, *, prob: float = 0.9) -> pd.DataFrame:
    """Put each participant's estimate beside their unpooled one and their group's typical value.

    Parameters
    ----------
    fit : Fit
    unpooled : Fit, optional
        The same model at the individual level. By default it is fitted here, once.
    prob : float
        The mass of the interval.

    Returns
    -------
    DataFrame
        That of `participant_estimates`, with the medians ``unpooled`` and ``typical`` if the fit
        is hierarchical.
    """
    table = estimate_table(as_fit(fit), prob)
    if not fit.model.structure.effects:
        return table
    if unpooled is None:
        if "unpooled" not in fit.cache:
            model, settings = prepare(
                fit.study,
                **at_level(fit.specification.arguments(), "individual"),
                seed=fit.run.seed,
                cores=fit.run.cores,
            )
            fit.cache["unpooled"] = Fit(
                model, sample(model, fit.study.observed, settings, is_replicate=True), fit.versions
            )
        unpooled = fit.cache["unpooled"]
    check_same_responses({"fit": fit, "unpooled": as_fit(unpooled)})
    alone = estimate_table(unpooled, prob)[["participant", "parameter", "median"]].rename(
        columns={"median": "unpooled"}
    )
    values, group = fit.draws, fit.study.groups.get_indexer(table["group"])
    medians = {
        name: np.resize(np.median(values.get(name, [[np.nan]]), axis=1), len(fit.study.groups))
        for name in table["parameter"].unique()
    }
    typical = [medians[name][code] for name, code in zip(table["parameter"], group, strict=True)]
    return table.merge(alone, how="left").assign(typical=typical)
