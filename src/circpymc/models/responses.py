"""Responses: how a belief becomes what is observed.

Each trial's response is held as one signed *outcome*, positive for red: ±1 for a choice, the
logit of a rating, or a response time with the choice's sign. Swapping red and green negates it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from circpymc.models import parameters, wiener
from circpymc.models.parameters import Parameter

type Tensors = tuple[TensorVariable, ...]
type Observed = Mapping[str, np.ndarray]


class Response(ABC):
    """The distribution of an outcome, given the belief."""

    name: ClassVar[str]
    label: ClassVar[str]
    observes: ClassVar[tuple[str, ...]]
    required: ClassVar[tuple[Parameter, ...]] = ()
    optional: ClassVar[tuple[Parameter, ...]] = (parameters.BIAS,)
    # A log-density linear in the outcome lets a cell's trials be replaced by their mean.
    is_linear: ClassVar[bool] = False

    @abstractmethod
    def arguments(self, belief: TensorVariable, values: Mapping[str, TensorVariable]) -> Tensors:
        """The distribution's arguments, from the belief and the parameters' natural values."""

    @abstractmethod
    def log_density(self, outcome: TensorVariable, *arguments: TensorVariable) -> TensorVariable:
        """The log-likelihood of each outcome."""

    @abstractmethod
    def expected(self, *arguments: TensorVariable) -> dict[str, TensorVariable]:
        """What is predicted for each of `measures`."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, *arguments: np.ndarray) -> np.ndarray:
        """Draw outcomes, for arguments of one shape."""

    @abstractmethod
    def outcome(self, observed: Observed) -> np.ndarray:
        """A study's responses as outcomes."""

    @abstractmethod
    def observed(self, outcome: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `outcome`."""

    def start(self, outcome: np.ndarray) -> dict[str, float]:
        """Link-scale values near which sampling must begin, where not every value is possible."""
        return {}

    def observe(self, arguments: Tensors, outcome: np.ndarray, trials: np.ndarray | None, dims: str) -> None:
        """Add the observed variable to the current PyMC model. `trials` counts each cell's trials."""

        def random(*values: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
            return self.draw(rng, *(np.broadcast_to(value, size or outcome.shape) for value in values))

        pm.CustomDist(self.name, *arguments, logp=self.log_density, random=random, observed=outcome, dims=dims)


def _biased(belief: TensorVariable, values: Mapping[str, TensorVariable]) -> TensorVariable:
    return belief + values["bias"] if "bias" in values else belief


@dataclass(frozen=True)
class Choice(Response):
    """P(red) = lapse/2 + (1 − lapse)·sigmoid(inverse_temperature·belief + bias)."""

    name = "choice"
    label = "choices"
    observes = ("choice",)
    optional = (parameters.BIAS, parameters.LAPSE, parameters.INVERSE_TEMPERATURE)
    is_linear = True

    def arguments(self, belief: TensorVariable, values: Mapping[str, TensorVariable]) -> Tensors:
        logit = _biased(belief * values.get("inverse_temperature", 1.0), values)
        if "lapse" in values:
            guess, attend = values["lapse"] / 2 + 1e-300, 1 - values["lapse"]
            logit = pt.log(guess + attend * pt.sigmoid(logit)) - pt.log(guess + attend * pt.sigmoid(-logit))
        return (logit,)

    def log_density(self, outcome: TensorVariable, *arguments: TensorVariable) -> TensorVariable:
        (logit,) = arguments
        return (outcome + 1) / 2 * logit - pt.softplus(logit)

    def expected(self, *arguments: TensorVariable) -> dict[str, TensorVariable]:
        return {"choice": pt.sigmoid(arguments[0])}

    def draw(self, rng: np.random.Generator, *arguments: np.ndarray) -> np.ndarray:
        (logit,) = arguments
        return np.where(rng.random(logit.shape) < special.expit(logit), 1.0, -1.0)

    def outcome(self, observed: Observed) -> np.ndarray:
        return 2 * observed["choice"] - 1

    def observed(self, outcome: np.ndarray) -> dict[str, np.ndarray]:
        return {"choice": (outcome > 0).astype(float)}

    def observe(self, arguments: Tensors, outcome: np.ndarray, trials: np.ndarray | None, dims: str) -> None:
        red = np.rint((outcome + 1) / 2 * (1 if trials is None else trials)).astype(int)
        if trials is None:
            pm.Bernoulli(self.name, logit_p=arguments[0], observed=red, dims=dims)
        else:
            pm.Binomial(self.name, n=trials.astype(int), logit_p=arguments[0], observed=red, dims=dims)


@dataclass(frozen=True)
class Rating(Response):
    """logit(rating) ~ Normal(belief + bias, sigma), censored at `censor` and 1 − `censor`."""

    censor: float = 0.01

    name = "rating"
    label = "confidence ratings"
    observes = ("rating",)
    required = (parameters.SIGMA,)

    @property
    def _edge(self) -> np.float64:
        return -special.logit(np.float64(self.censor))

    def arguments(self, belief: TensorVariable, values: Mapping[str, TensorVariable]) -> Tensors:
        return _biased(belief, values), values["sigma"]

    def log_density(self, outcome: TensorVariable, *arguments: TensorVariable) -> TensorVariable:
        mean, sigma = arguments
        z = (outcome - mean) / sigma
        inside = -(z**2) / 2 - pt.log(sigma) - np.log(2 * np.pi) / 2
        return pt.switch(pt.abs(outcome) < self._edge, inside, _log_normal_tail(pt.sign(outcome) * z))

    def expected(self, *arguments: TensorVariable) -> dict[str, TensorVariable]:
        return {"rating": pt.sigmoid(pt.clip(arguments[0], -self._edge, self._edge))}

    def draw(self, rng: np.random.Generator, *arguments: np.ndarray) -> np.ndarray:
        return np.clip(rng.normal(*arguments), -self._edge, self._edge)

    def outcome(self, observed: Observed) -> np.ndarray:
        rating = observed["rating"]
        # The margin keeps 0.99 censored although 1 - 0.99 is a little over 0.01 in floats.
        is_censored = np.minimum(rating, 1 - rating) <= self.censor * (1 + 1e-9)
        return np.where(is_censored, np.sign(rating - 0.5) * self._edge, special.logit(rating))

    def observed(self, outcome: np.ndarray) -> dict[str, np.ndarray]:
        return {"rating": special.expit(outcome)}


def _log_normal_tail(z: TensorVariable) -> TensorVariable:
    """log P(Z > z), by its asymptotic series where erfc would underflow."""
    near, far = pt.minimum(z, 30.0), pt.maximum(z, 30.0)
    series = pt.log1p(-(far**-2) + 3 * far**-4 - 15 * far**-6 + 105 * far**-8)
    asymptote = -(far**2) / 2 - pt.log(far) - np.log(2 * np.pi) / 2 + series
    return pt.switch(z < 30, pt.log(pt.erfc(near / np.sqrt(2)) / 2), asymptote)


@dataclass(frozen=True)
class Diffusion(Response):
    """A Wiener diffusion with drift drift_scale·(belief + bias), starting midway."""

    name = "diffusion"
    label = "choices and response times"
    observes = ("choice", "response_time")
    required = (parameters.DRIFT_SCALE, parameters.BOUNDARY, parameters.NON_DECISION_TIME)

    def arguments(self, belief: TensorVariable, values: Mapping[str, TensorVariable]) -> Tensors:
        return (values["drift_scale"] * _biased(belief, values), values["boundary"], values["non_decision_time"])

    def log_density(self, outcome: TensorVariable, *arguments: TensorVariable) -> TensorVariable:
        return wiener.log_density(outcome, *arguments)

    def expected(self, *arguments: TensorVariable) -> dict[str, TensorVariable]:
        return {"choice": pt.sigmoid(arguments[0] * arguments[1]), "response_time": wiener.mean_time(*arguments)}

    def draw(self, rng: np.random.Generator, *arguments: np.ndarray) -> np.ndarray:
        return wiener.draw(rng, *arguments)

    def outcome(self, observed: Observed) -> np.ndarray:
        return (2 * observed["choice"] - 1) * observed["response_time"]

    def observed(self, outcome: np.ndarray) -> dict[str, np.ndarray]:
        return {"choice": (outcome > 0).astype(float), "response_time": np.abs(outcome)}

    def start(self, outcome: np.ndarray) -> dict[str, float]:
        return {"non_decision_time": float(np.log(np.abs(outcome).min() / 4))}


RESPONSES: dict[str, type[Response]] = {kind.name: kind for kind in (Diffusion, Rating, Choice)}
