"""Agents: how evidence becomes a belief. Each equation is written here, once."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from circpymc.models.jardri import jardri
from circpymc.models.parameters import ALPHA, COEFFICIENT, INTERCEPT, KAPPA, RHO, WEIGHT, P, Parameter

type Contributions = list[TensorVariable]
type Derived = Callable[[Sequence[str], Any], dict[str, TensorVariable]]


@dataclass(frozen=True)
class Agent:
    """A rule that turns evidence into a belief, in log-odds for red.

    Parameters
    ----------
    name : str
    belief : callable
        ``belief(sources, shared)``, in elementwise PyTensor operations. Each source has the
        attributes ``log_odds`` (and ``k`` and ``n``, for counts) and its own parameters; ``shared``
        has the other parameters. It returns the belief, or a list of one term for each source.
    parameters : sequence of Parameter
    label : str, optional
        The name in prose.
    needs_counts : bool
        Whether it reads ``k`` and ``n``.
    n_sources : int, optional
        The number of sources that it needs, if only one will do.
    is_symmetric : bool
        Whether swapping red and green always negates the belief. Mirrored trials are then
        computed once. The claim is checked before it is used.
    derived : callable, optional
        ``derived(source_names, shared)``: further positive quantities to report, by name.
    """

    name: str
    belief: Callable[[Sequence[Any], Any], TensorVariable | Contributions]
    parameters: Sequence[Parameter] = ()
    _: KW_ONLY
    label: str = ""
    needs_counts: bool = False
    n_sources: int | None = None
    is_symmetric: bool = False
    derived: Derived | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", tuple(self.parameters))
        object.__setattr__(self, "label", self.label or self.name)


def _count(sources: Sequence[Any], weights: Sequence[Any]) -> TensorVariable:
    red = sum(v * source.k for v, source in zip(weights, sources, strict=True))
    green = sum(v * (source.n - source.k) for v, source in zip(weights, sources, strict=True))
    return pt.log(0.5 + red) - pt.log(0.5 + green)


def _sba(sources: Sequence[Any], _: Any) -> TensorVariable:
    return _count(sources, [1] * len(sources))


def _pba(sources: Sequence[Any], shared: Any) -> TensorVariable:
    return _count(sources, [shared.p, 1 - shared.p])


def _wba_weights(shared: Any) -> Contributions:
    return [shared.rho * shared.kappa, (1 - shared.rho) * shared.kappa]


def _wba(sources: Sequence[Any], shared: Any) -> TensorVariable:
    return _count(sources, _wba_weights(shared))


def _wba_derived(names: Sequence[str], shared: Any) -> dict[str, TensorVariable]:
    return {f"v_{name}": v for name, v in zip(names, _wba_weights(shared), strict=True)}


def _simple_bayes(sources: Sequence[Any], _: Any) -> Contributions:
    return [source.log_odds for source in sources]


def _weighted_bayes(sources: Sequence[Any], _: Any) -> Contributions:
    return [jardri(source.log_odds, source.w) for source in sources]


def _reverberation(source: Any) -> TensorVariable:
    return jardri(source.alpha * source.log_odds, source.w)


def _ci_loops(sources: Sequence[Any], _: Any) -> Contributions:
    return [_reverberation(source) for source in sources]


def _ci_full(sources: Sequence[Any], _: Any) -> Contributions:
    interference = sum(map(_reverberation, sources))
    return [jardri(source.log_odds + interference, source.w) for source in sources]


def _ci_self_loops(sources: Sequence[Any], _: Any) -> Contributions:
    return [jardri(source.log_odds + _reverberation(source), source.w) for source in sources]


def _glm(sources: Sequence[Any], shared: Any) -> TensorVariable:
    return shared.intercept + sum(source.beta * source.log_odds for source in sources)


_LOG_ODDS: dict[str, Any] = {"is_symmetric": True}
_COUNTS: dict[str, Any] = {"is_symmetric": True, "needs_counts": True}

AGENTS = {
    agent.name: agent
    for agent in (
        Agent("sba", _sba, label="simple Bayesian agent", **_COUNTS),
        Agent("pba", _pba, [P], label="proportional Bayesian agent", n_sources=2, **_COUNTS),
        Agent("wba", _wba, [RHO, KAPPA], label="weighted Bayesian agent", n_sources=2, derived=_wba_derived, **_COUNTS),
        Agent("simple_bayes", _simple_bayes, label="simple Bayes", **_LOG_ODDS),
        Agent("weighted_bayes", _weighted_bayes, [WEIGHT], label="weighted Bayes", **_LOG_ODDS),
        Agent("ci_loops", _ci_loops, [WEIGHT, ALPHA], label="circular inference without interference", **_LOG_ODDS),
        Agent("ci_full", _ci_full, [WEIGHT, ALPHA], label="circular inference with interference", **_LOG_ODDS),
        Agent(
            "ci_self_loops", _ci_self_loops, [WEIGHT, ALPHA], label="circular inference with self-loops", **_LOG_ODDS
        ),
        Agent("glm", _glm, [INTERCEPT, COEFFICIENT], label="logistic regression"),
    )
}

CHAPTER_LOG_ODDS_AGENTS = ("simple_bayes", "weighted_bayes", "ci_loops", "ci_full")
CHAPTER_AGENTS = ("sba", "pba", "wba", *CHAPTER_LOG_ODDS_AGENTS)
