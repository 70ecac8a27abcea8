"""What the user asked for: an agent, a level, a response and priors, all checked."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from circpymc.data.study import Study
from circpymc.errors import InputError, check_choice, listed
from circpymc.models.agents import AGENTS, Agent
from circpymc.models.levels import LEVELS, default_level
from circpymc.models.options import Options, read_options
from circpymc.models.parameters import ALPHA, CONFIDENCE, Parameter
from circpymc.models.priors import PRIOR_SETS, Distribution, as_distribution
from circpymc.models.responses import RESPONSES, Choice, Response

type Priors = str | Mapping[str, Any]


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
        """The arguments of `specify` that give this again. All but a custom agent or response suit JSON."""
        priors = {key: {"family": each.family, "arguments": dict(each.arguments)} for key, each in self.priors.items()}
        model = self.agent.name if AGENTS.get(self.agent.name) == self.agent else self.agent
        return {
            "model": model,
            "level": self.level,
            "priors": {"set": self.prior_set, **priors},
            **vars(self.options),
        } | ({} if self.formula_rules == 2 else {"formula_rules": self.formula_rules})

    @property
    def response_parameters(self) -> tuple[Parameter, ...]:
        """The parameters that the response is given."""
        chosen = [each for each in self.response.optional if getattr(self.options, each.name)]
        return (*self.response.parameters, *chosen)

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
        named += [(name, each) for each in self.response_parameters for name in each.names]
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
    chosen = read_options(options, prior_set)
    response = _response(study, chosen)
    if RESPONSES.get(response.name) is type(response) and not isinstance(chosen.response, Response):
        chosen = replace(chosen, response=response.name, **response.settled)
    specification = Specification(model, level, response, prior_set, own_priors, chosen, rules)
    if reason := unsuitable(model, study):
        raise InputError(reason)
    _check_constraints(specification.options, specification.parameters(study))
    return specification


def _response(study: Study, options: Options) -> Response:
    response = options.response or _usual_response(study)
    if not isinstance(response, Response):
        check_choice("response", response, RESPONSES)
    kind = type(response) if isinstance(response, Response) else RESPONSES[response]
    if (study.observed or kind.ends_sequences or study.columns.draws_to_decision) and not kind.suits(study):
        needed = ", ".join(f"{column}=" for column in kind.observes)
        draws = f", draws_to_decision={kind.ends_sequences}" * (
            kind.ends_sequences != bool(study.columns.draws_to_decision)
        )
        raise InputError(f"The response {kind.name!r} needs its columns named: Study(data, {needed}{draws}).")
    if not isinstance(response, Response):
        response = kind.for_study(study, options)
    # Graphs are kept by the response's fields, so any other attribute could get another response's graph.
    if loose := vars(response).keys() - {each.name for each in fields(response)}:
        raise InputError(f"Make {kind.__name__} a frozen dataclass, with {listed(sorted(loose))} among its fields.")
    if any(each.per_source for each in response.parameters):
        raise InputError(f"The response {kind.name!r} sees the belief and no source. Remove per_source=True.")
    unused = [each.name for each in Choice.optional if getattr(options, each.name) and each not in kind.optional]
    unused += [name for name in ("points", "midpoint") if getattr(options, name) and name not in response.settled]
    if unused:
        raise InputError(f"{unused[0]} does not apply to {kind.label}. Leave it out.")
    return response


def _usual_response(study: Study) -> str:
    """The response that uses the most of what a study holds."""
    suited = [kind for kind in RESPONSES.values() if kind.suits(study)]
    richer = [kind for kind in suited if kind is not Choice]
    if len(richer) > 1:
        raise InputError(
            f"The study holds {' as well as '.join(kind.label for kind in richer)}, and no response models both. "
            f"Choose with response= (--response): {listed(kind.name for kind in richer)}."
        )
    return (richer or [Choice])[0].name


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
    if (agent.state or agent.reads_responses) and study.columns.step is None:
        return f"{agent.name} learns from step to step. Say how the trials follow: Study(data, sequence=, step=)."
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
