"""From each unit's parameters to each cell's belief and response."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from circpymc.accelerator.inputs import Inputs
from circpymc.assembly.structure import Source, Structure
from circpymc.errors import InputError
from circpymc.formulas.population import natural_values
from circpymc.models.parameters import CONFIDENCE


def source_axis(position: int) -> str:
    """The axis of the distinct pairs of a unit and one source's evidence."""
    return f"source{position}"


class Likelihood:
    """The graph of one model's cells.

    The agent's equation is written as if for one trial. `on_cells` then moves each of its
    operations to the shortest axis that has all of that operation's inputs: units, one source's
    distinct values, beliefs or cells. So each source is transformed once for each distinct value,
    whatever the agent.

    Attributes
    ----------
    values : dict
        The parameters' natural values.
    belief : TensorVariable
    arguments : tuple
        Those of the response's distribution.
    """

    def __init__(self, structure: Structure, on_link: Mapping[str, TensorVariable], inputs: Inputs) -> None:
        self._structure, self._inputs, self._on_link = structure, inputs, on_link
        self._axes: dict[Any, str] = dict.fromkeys(on_link.values(), "unit")
        self._moved: dict[tuple[Any, str], TensorVariable] = {}
        self._rebuilt: dict[Any, TensorVariable] = {}
        self.values = natural_values(structure, on_link)
        self._sources = [self._source(i, source) for i, source in enumerate(structure.sources)]
        self._shared = SimpleNamespace(
            **{p.name: self.values[p.name] for p in structure.agent.parameters if not p.per_source}
        )
        self._terms = self._believe(self._sources)
        self.belief = _total(self._terms)
        if structure.shares_beliefs:
            self.belief = self.belief * self._on_cell("side")
        self.arguments = structure.response.arguments(self.belief, self.values)

    def log_density(self) -> TensorVariable:
        """The log-likelihood of one trial of each cell."""
        return self.on_cells([self._structure.response.log_density(self._on_cell("outcome"), *self.arguments)])[0]

    def contributions(self) -> dict[str, TensorVariable]:
        """Each source's term or, where the agent has none, how much the belief owes to it."""
        names = [source.name for source in self._structure.sources]
        if isinstance(self._terms, list) and len(self._terms) == len(names):
            return dict(zip(names, self._terms, strict=True))
        silent = dict.fromkeys(("log_odds", "k", "n"), pt.as_tensor(0.0, dtype="float64"))
        without = (
            [SimpleNamespace(**vars(each) | silent) if each is source else each for each in self._sources]
            for source in self._sources
        )
        return {name: self.belief - _total(self._believe(others)) for name, others in zip(names, without, strict=True)}

    def on_cells(self, outputs: Sequence[TensorVariable]) -> list[TensorVariable]:
        """Rebuild variables of this graph so that they hold one value for each cell."""
        for node in toposort(outputs, blockers=[*self._axes, *self._rebuilt]):
            given = [self._rebuilt.get(each, each) for each in node.inputs]
            axes = {self._axes[each] for each in given if each in self._axes}
            if axes:
                axis = self._shortest_with(axes)
                results = node.op.make_node(*(self._move(each, axis) for each in given)).outputs
                self._rebuilt.update(zip(node.outputs, results, strict=True))
                self._axes.update(dict.fromkeys(results, axis))
        placed = [self._rebuilt.get(output, output) for output in outputs]
        every_cell = self._inputs.real("cell", "trials")
        return [self._move(each, "cell") if each in self._axes else pt.second(every_cell, each) for each in placed]

    def _on_cell(self, name: str) -> TensorVariable:
        variable = self._inputs.real("cell", name)
        self._axes[variable] = "cell"
        return variable

    def _shortest_with(self, axes: set[str]) -> str:
        finer = axes - {"unit"}
        if len(finer) < 2:
            return (finer or axes).pop()
        return "belief" if self._structure.shares_beliefs and "cell" not in finer else "cell"

    def _move(self, variable: Any, axis: str) -> TensorVariable:
        origin = self._axes.get(variable, axis)
        if origin != axis and (variable, axis) not in self._moved:
            moved = self._moved[variable, axis] = variable[self._inputs.index(axis, origin)]
            self._axes[moved] = axis
        return self._moved.get((variable, axis), variable)

    def _believe(self, sources: Sequence[SimpleNamespace]) -> Any:
        agent = self._structure.agent
        try:
            terms = agent.belief(sources, self._shared)
        except AttributeError as error:
            raise InputError(
                f"The agent {agent.name!r} asks for something that it lacks ({error}). A source has "
                f"{', '.join(vars(sources[0]))}; the shared parameters are {', '.join(vars(self._shared)) or 'none'}."
            ) from error
        return list(terms) if isinstance(terms, list | tuple) else terms

    def _source(self, position: int, source: Source) -> SimpleNamespace:
        axis = source_axis(position if source.twin is None else source.twin)
        own = {field: self._inputs.real(axis, field) for field in source.fields}
        self._axes.update(dict.fromkeys(own.values(), axis))
        for parameter in self._structure.agent.parameters:
            if parameter.per_source:
                name = f"{parameter.name}_{source.role}"
                own[parameter.name] = self.values[name]
                if parameter.takes_confidence and "confidence" in source.fields:
                    own[parameter.name] = self._shifted(
                        name, self.values[f"{CONFIDENCE.name}_{source.role}"] * own["confidence"]
                    )
        return SimpleNamespace(**own)

    def _shifted(self, name: str, shift: TensorVariable) -> TensorVariable:
        link = dict(self._structure.links)[name]
        leader = dict(self._structure.tied).get(name, name)
        if leader in self._on_link:
            return link.inverse(self._on_link[leader] + shift)
        return link.inverse(pt.clip(link.forward(self.values[name]), -np.float64(200), np.float64(200)) + shift)


def _total(terms: Any) -> TensorVariable:
    return pt.as_tensor(sum(terms[1:], terms[0]) if isinstance(terms, list) else terms)
