"""`fit`: from trials to a checked posterior."""

from functools import cache
from importlib.metadata import version
from typing import Any

from circpymc.assembly.model import Model
from circpymc.data.study import Data, Study, as_study
from circpymc.errors import check_choice
from circpymc.inference.result import Fit, warn_if_unconverged
from circpymc.models.agents import Agent
from circpymc.models.specification import OPTION_NAMES, Priors, specify
from circpymc.progress import progress_bar
from circpymc.sampling.sample import sample
from circpymc.sampling.settings import SETTING_NAMES, Settings


def fit(
    data: Data,
    model: str | Agent = "ci_loops",
    level: str | None = None,
    *,
    priors: Priors = "weak",
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    seed: int | None = None,
    target_accept: float | None = None,
    progressbar: bool = True,
    sampler: str = "nutpie",
    **options: Any,
) -> Fit:
    """Fit a model to a study, and check that it converged.

    If the checks fail, there are up to three more runs, which lengthen the chains or take smaller
    steps, but never against a setting that you gave. A fit that still fails warns, and says so when printed.

    Parameters
    ----------
    data : DataFrame, path or Study
    model : str or Agent
        "sba", "pba", "wba", "simple_bayes", "weighted_bayes", "ci_loops", "ci_full",
        "ci_self_loops", "glm", or another package's agent.
    level : {"pooled", "group", "hierarchical", "individual"}, optional
        By default "hierarchical", or "pooled" for a single participant.
    priors : {"weak", "textbook"} or dict
        A set, or `bambi.Prior` objects that replace single priors: ``{"alpha_self": Prior(...)}``.
        The key ``"set"`` chooses the set for the rest.
    draws : int, optional
        For each chain. By default 1,000, or 2,000 when effects vary between people.
    tune : int, optional
        Warm-up draws for each chain. By default 500.
    chains : int
    cores : int, optional
        By default, one for each chain if the machine has them. It does not change the result.
    seed : int, optional
        One seed gives one result. Without one, a new seed is drawn and recorded.
    target_accept : float, optional
        By default 0.85.
    progressbar : bool
    sampler : {"nutpie", "pymc", "numpyro", "bambi"}
        "bambi" is for ``model="glm"``, and has independent effects.
    **options
        ``formulas``, ``fixed``, ``tied``, ``alpha_floor``, ``correlated``, ``spread_by_group``,
        ``response``, ``bias``, ``lapse``, ``inverse_temperature`` and ``censor``.
        `circpymc.models.Options` describes them.

    Returns
    -------
    Fit
    """
    if sampler == "bambi":
        options.setdefault("correlated", False)
    given = {
        "draws": draws,
        "tune": tune,
        "chains": chains,
        "cores": cores,
        "seed": seed,
        "target_accept": target_accept,
    }
    built, settings = prepare(as_study(data), model, level, priors=priors, sampler=sampler, **given, **options)
    with progress_bar(built.name, progressbar and bool(built.structure.keys)) as progress:
        drawn = sample(built, built.study.observed, settings, progress)
    result = Fit(built, drawn, _versions())
    warn_if_unconverged(result)
    return result


def prepare(study: Study, model: str | Agent, level: str | None, **arguments: Any) -> tuple[Model, Settings]:
    """Sort `fit`'s keyword arguments into a model and settings, checking them all."""
    for name in arguments:
        check_choice("option", name, ["priors", *SETTING_NAMES, "progressbar", *OPTION_NAMES, "formula_rules"])
    settings = Settings(**{name: arguments.pop(name) for name in SETTING_NAMES if name in arguments})
    return Model(specify(study, model, level, **arguments), study), settings


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("circpymc", "pymc", "pytensor", "nutpie", "numba", "arviz-stats", "numpy")}
