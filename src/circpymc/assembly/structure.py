"""The shape of a model's graph. It holds no data and no sizes, so one compilation serves many fits."""

from dataclasses import dataclass
from typing import NamedTuple

from circpymc.formulas.coefficients import Coefficients
from circpymc.models.agents import Agent
from circpymc.models.responses import Response


class Source(NamedTuple):
    """A source's name and role, and which of `Evidence.arrays` it has.

    It is read from the axis of the source at position `twin`, if that always says the same.
    """

    name: str
    role: str
    fields: tuple[str, ...]
    twin: int | None = None


@dataclass(frozen=True)
class Structure(Coefficients):
    """Everything that a model's graphs depend on.

    With `shares_beliefs`, mirror images are separate cells, as a bias makes them, but their belief
    is computed once, on an axis of its own.
    """

    agent: Agent
    response: Response
    sources: tuple[Source, ...]
    shares_beliefs: bool
