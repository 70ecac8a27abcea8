"""The shape of a model's graph. It holds no data and no sizes, so one compilation serves many fits."""

from typing import NamedTuple

from circpymc.graphs.inputs import Key
from circpymc.models.agents import Agent
from circpymc.models.links import Link
from circpymc.models.priors import Prior
from circpymc.models.responses import Response


class Block(NamedTuple):
    """A vector of coefficients with one prior."""

    name: str
    prior: Prior

    @property
    def key(self) -> Key:
        """Its place in the state. Each block is an axis of its own."""
        return Key(self.name, self.name)


class Predictor(NamedTuple):
    """The common part of a free parameter's formula."""

    parameter: str
    baseline: Block
    slopes: tuple[Block, ...]


class Effect(NamedTuple):
    """One column that varies over a factor's levels. `key` holds its standard-normal scores.

    An effect `leads` if its parameter is unbounded above on a log link, as α is. The likelihood
    then tends to level off in it, and the other effects are sampled along that curve.
    """

    parameter: str
    key: Key
    spread: Block
    is_intercept: bool
    leads: bool


class Factor(NamedTuple):
    """A grouping factor's effects, leading ones first.

    `partials` holds their partial correlations, column by column, and `pairs` the positions of
    the correlated effects, in the order in which they are reported.
    """

    axis: str
    effects: tuple[Effect, ...]
    partials: tuple[Block, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()


class Source(NamedTuple):
    """A source's name and role, and which of `Evidence.arrays` it has.

    It is read from the axis of the source at position `twin`, if that always says the same.
    """

    name: str
    role: str
    fields: tuple[str, ...]
    twin: int | None = None


class Structure(NamedTuple):
    """Everything that a model's graphs depend on.

    With `shares_beliefs`, mirror images are separate cells, as a bias makes them, but their belief
    is computed once, on an axis of its own.
    """

    agent: Agent
    response: Response
    sources: tuple[Source, ...]
    links: tuple[tuple[str, Link], ...]
    fixed: tuple[tuple[str, float], ...]
    tied: tuple[tuple[str, str], ...]
    predictors: tuple[Predictor, ...]
    factors: tuple[Factor, ...]
    shares_beliefs: bool

    @property
    def blocks(self) -> list[Block]:
        """The coefficients that have priors of their own."""
        common = [block for each in self.predictors for block in (each.baseline, *each.slopes)]
        spreads = [effect.spread for effect in self.effects]
        return common + spreads + [block for factor in self.factors for block in factor.partials]

    @property
    def effects(self) -> list[Effect]:
        """The effects of every factor."""
        return [effect for factor in self.factors for effect in factor.effects]

    @property
    def keys(self) -> list[Key]:
        """The vectors of the *state*: all that is sampled, from which all else follows."""
        return [block.key for block in self.blocks] + [effect.key for effect in self.effects]
