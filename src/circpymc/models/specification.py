"""What the user asked for: an agent, a level, a response and priors, all checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

from circpymc.data.study import Study
from circpymc.errors import InputError, check_choice, check_share, listed
from circpymc.models.agents import AGENTS, Agent
from circpymc.models.levels import LEVELS, default_level
from circpymc.models.parameters import ALPHA, CONFIDENCE, Parameter
from circpymc.models.priors import PRIOR_SETS, Distribution, as_distribution
from circpymc.models.responses import RESPONSES, Choice, Rating, Response

type Priors = str | Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    """The model options that `fit`, `build_model`, `simulate` and the checks all take.

    Attributes
    ----------
    formulas : dict
        A formula for any parameter, on its link scale:
        ``{"alpha_self": "0 + group + symptoms + (1 | participant)"}``. It replaces the level's.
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
    response : {"choice", "rating", "diffusion"}, optional
        By default, the one that the study's columns call for.
    bias, lapse, inverse_temperature : bool
        Further parameters of the response.
    censor : float
        Ratings within this of 0 or 1 are censored.
    """

    formulas: Mapping[str, str] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    tied: Mapping[str, str] = field(default_factory=dict)
    alpha_floor: int | None = None
    correlated: bool = True
    spread_by_group: bool = False
    response: str | None = None
    bias: bool = False
    lapse: bool = False
    inverse_temperature: bool = False
    censor: float = 0.01


OPTION_NAMES = [each.name for each in fields(Options)]


@dataclass(frozen=True)
class Specification:
    """A model, apart from the study that it is fitted to."""

    agent: Agent
    level: str
    response: Response
    prior_set: str
    priors: Mapping[str, Distribution]
    options: Options
    # A stored fit keeps the rules by which its formulas were read.
    formula_rules: int = 2

    def arguments(self) -> dict[str, Any]:
        """The arguments of `specify` that give this again. All but a custom agent suit JSON."""
        priors = {key: {"family": each.family, "arguments": dict(each.arguments)} for key, each in self.priors.items()}
        model = self.agent.name if AGENTS.get(self.agent.name) == self.agent else self.agent
        return {
            "model": model,
            "level": self.level,
            "priors": {"set": self.prior_set, **priors},
            **vars(self.options),
        } | ({} if self.formula_rules == 2 else {"formula_rules": self.formula_rules})

    def parameters(self, study: Study) -> dict[str, Parameter]:
        """Every parameter by its full name, whether it is free, fixed or tied."""
        own = [
            replace(each, lower=self.options.alpha_floor or 0) if each == ALPHA else each
            for each in self.agent.parameters
        ]
        named = [
            (name, each)
            for each in own
            for name in ([f"{each.name}_{role}" for role in study.roles] if each.per_source else [each.name])
        ]
        if any(each.takes_confidence for each in own):
            roles = dict.fromkeys(source.role for source in study.sources.values() if source.confidence is not None)
            named += [(f"{CONFIDENCE.name}_{role}", CONFIDENCE) for role in roles]
        chosen = [each for each in self.response.optional if getattr(self.options, each.name)]
        named += [(each.name, each) for each in (*self.response.required, *chosen)]
        if len(dict(named)) < len(named):
            raise InputError(f"Two of the parameters {listed(name for name, _ in named)} have one name. Rename one.")
        return dict(named)

    def formulas(self, study: Study) -> dict[str, str]:
        """The formula of each free parameter."""
        taken = {*self.options.fixed, *self.options.tied}
        return {
            name: self.options.formulas.get(name, LEVELS[self.level])
            for name in self.parameters(study)
            if name not in taken
        }


def specify(
    study: Study, model: str | Agent, level: str | None = None, priors: Priors = "weak", **options: Any
) -> Specification:
    """Check a request against a study."""
    if not isinstance(model, Agent):
        check_choice("model", model, AGENTS)
        model = AGENTS[model]
    level = default_level(len(study.participants)) if level is None else level
    check_choice("level", level, LEVELS)
    rules = options.pop("formula_rules", 2)
    prior_set, own_priors = _priors(priors)
    chosen = _options(options, prior_set)
    response = _response(study, chosen)
    specification = Specification(
        model, level, response, prior_set, own_priors, replace(chosen, response=response.name), rules
    )
    if reason := unsuitable(model, study):
        raise InputError(reason)
    _check_constraints(specification.options, specification.parameters(study))
    return specification


def _options(given: Mapping[str, Any], prior_set: str) -> Options:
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
    check_share("censor", options.censor, 0.5)
    for name, value in options.fixed.items():
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"{name} must be fixed at a number, not {value!r}.")
    fixed = {name: float(value) for name, value in options.fixed.items()}
    return replace(options, fixed=fixed, alpha_floor=int(floor), censor=float(options.censor))


def _response(study: Study, options: Options) -> Response:
    available = study.observed or study.columns.responses
    fitting = [kind for kind in RESPONSES.values() if set(kind.observes) <= set(available)]
    name = options.response or (fitting[0] if fitting else Choice).name
    check_choice("response", name, RESPONSES)
    kind = RESPONSES[name]
    if study.observed and kind not in fitting:
        needed = " and ".join(f"{column}=" for column in kind.observes)
        raise InputError(f"The response {name!r} needs its columns named: Study(data, {needed}).")
    for each in Choice.optional:
        if getattr(options, each.name) and each not in kind.optional:
            raise InputError(f"{each.name} applies to plain choices, not to {kind.label}.")
    return Rating(options.censor) if kind is Rating else kind()


def _priors(priors: Priors) -> tuple[str, dict[str, Distribution]]:
    own = dict(priors) if isinstance(priors, Mapping) else {"set": priors}
    prior_set = own.pop("set", "weak")
    check_choice("prior set", prior_set, PRIOR_SETS)
    return prior_set, {key: as_distribution(key, prior) for key, prior in own.items()}


def unsuitable(agent: Agent, study: Study) -> str:
    """Why an agent cannot use a study's evidence, or nothing if it can."""
    without = [name for name, source in study.sources.items() if source.k is None]
    if agent.needs_counts and without:
        return (
            f"{agent.name} adds up counts, and the source {listed(without)} is not a count. Describe it "
            "with Counts or Proportion, or use a log-odds agent such as weighted_bayes."
        )
    if agent.n_sources not in (None, len(study.sources)):
        return (
            f"{agent.name} divides its weight between exactly {agent.n_sources} sources, and this study has "
            f"{len(study.sources)}. Use an agent that takes any number, such as sba or weighted_bayes."
        )
    return ""


def _check_constraints(options: Options, parameters: Mapping[str, Parameter]) -> None:
    mentioned = [*options.formulas, *options.fixed, *options.tied]
    for name in (*mentioned, *options.tied.values()):
        check_choice("parameter", name, parameters)
        if mentioned.count(name) > 1:
            raise InputError(f"{name} can have a formula, be fixed or be tied, but only one of these.")
    for name, value in options.fixed.items():
        lower, upper = parameters[name].link
        if not lower <= value <= upper:
            hint = " For α below 1, pass alpha_floor=0." if parameters[name].name == ALPHA.name and value >= 0 else ""
            raise InputError(f"{name} lies from {lower:g} to {upper:g}, so it cannot be {value:g}.{hint}")
    for name, leader in options.tied.items():
        if leader in options.tied:
            raise InputError(f"{name} is tied to {leader}, which is itself tied. Tie each to one free parameter.")
        if parameters[name].link != parameters[leader].link:
            raise InputError(f"{name} and {leader} have different ranges, so they cannot be tied.")
