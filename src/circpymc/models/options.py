"""The options of a model, and their checks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

from circpymc.errors import InputError, check_choice, check_count, check_share
from circpymc.models.priors import PRIOR_SETS


@dataclass(frozen=True)
class Options:
    """The model options that `fit`, `build_model`, `simulate` and the checks all take.

    Attributes
    ----------
    formulas : dict
        A formula for any parameter, on its link scale:
        ``{"alpha_self": "0 + group + symptoms + (1 | participant)"}``. It replaces the level's,
        except that people still differ at the hierarchical level.
    fixed : dict
        Natural values for parameters that are not estimated: ``{"w_self": 1}``.
    tied : dict
        Parameters that take another's value: ``{"alpha_social": "alpha_self"}``.
    alpha_floor : {0, 1}, optional
        The least value of each α. By default 0, or 1 under the textbook priors.
    correlated : bool
        Whether effects that share a grouping factor are correlated.
    spread_by_group : bool
        Whether each group has its own spread between participants.
    response : {"choice", "rating", "confidence", "diffusion", "draws"} or Response, optional
        By default, the one that the study's columns call for.
    bias, lapse, inverse_temperature : bool
        Further parameters of the response.
    censor : float
        Each end of a rating scale covers at least this much.
    points : int, optional
        For a design with no `Scale`, the number of points of a rating (by default 0: continuous)
        or of a confidence (6).
    midpoint : bool, optional
        Whether ratings left at the middle have a probability of their own. By default, where they pile up.
    outliers : bool
        Whether a diffusion's trial may be a coin flip at any time.
    kernel : bool
        False takes the general path, on which PyTensor compiles everything. It is much slower.

    Examples
    --------
    >>> cp.fit(trials, fixed={"w_self": 1}, formulas={"alpha_self": "0 + group + symptoms"}, lapse=True)
    """

    formulas: Mapping[str, str] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    tied: Mapping[str, str] = field(default_factory=dict)
    alpha_floor: int | None = None
    correlated: bool = True
    spread_by_group: bool = False
    response: Any = None
    bias: bool = False
    lapse: bool = False
    inverse_temperature: bool = False
    censor: float = 0.01
    points: int | None = None
    midpoint: bool | None = None
    outliers: bool = True
    kernel: bool = True


OPTION_NAMES = [each.name for each in fields(Options)]


def read_options(given: Mapping[str, Any], prior_set: str) -> Options:
    """Check the options that a user gave."""
    for name in given:
        check_choice("option", name, OPTION_NAMES)
    options = Options(**{name: value for name, value in given.items() if value is not None})
    for name, default in vars(Options()).items():
        value = getattr(options, name)
        if isinstance(default, bool):
            check_choice(f"value of {name}", value, [True, False])
            options = replace(options, **{name: bool(value)})  # type: ignore[arg-type]
        elif isinstance(default, dict):
            if not isinstance(value, Mapping):
                raise InputError(f"{name} must be a dict keyed by parameter, not {value!r}.")
            options = replace(options, **{name: dict(value)})  # type: ignore[arg-type]
    floor = PRIOR_SETS[prior_set] if options.alpha_floor is None else options.alpha_floor
    check_choice("alpha_floor", floor, [0, 1])
    check_choice("value of midpoint", options.midpoint, [None, True, False])
    if options.points not in (None, 0):
        check_count("points", options.points, 2, 1001)
    check_share("censor", options.censor, 0.5)
    for name, value in options.fixed.items():
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"{name} must be fixed at a number, not {value!r}.")
    fixed = {name: float(value) for name, value in options.fixed.items()}
    return replace(options, fixed=fixed, alpha_floor=int(floor), censor=float(options.censor))
