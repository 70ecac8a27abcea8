"""`Model`: a specification joined to a study, and everything that can be computed from a state."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import xarray as xr

from circpymc.accelerator.arrays import run
from circpymc.accelerator.inputs import Arrays, Inputs, Key
from circpymc.accelerator.program import Program, flatten
from circpymc.assembly.collapsing import Collapsed, collapse
from circpymc.assembly.likelihood import Likelihood, source_axis
from circpymc.assembly.structure import Source, Structure
from circpymc.data.study import Study
from circpymc.errors import InputError
from circpymc.formulas import population
from circpymc.formulas.quantities import Quantity, list_quantities, quantity_arrays, quantity_graphs
from circpymc.formulas.regression import Regression
from circpymc.models.agents import AGENTS
from circpymc.models.links import LOG, Link
from circpymc.models.responses import Observed
from circpymc.models.specification import Specification
from circpymc.parallel import chunks, in_threads

# A state's arrays have the shape (length, draws).
type Draws = Mapping[Key, np.ndarray]
type Values = dict[str, np.ndarray]


class Model:
    """A specification, resolved against the participants and covariates of one study."""

    def __init__(self, specification: Specification, study: Study) -> None:
        self.specification, self.study = specification, study
        self.regression = Regression(specification, study)
        self.response = specification.response
        agent, options = specification.agent, specification.options
        self.agent = agent
        self.structure = Structure(
            **vars(self.regression.coefficients),
            agent=agent,
            response=self.response,
            sources=tuple(
                Source(name, each.role, _fields(each.arrays, agent.needs_counts))
                for name, each in study.sources.items()
            ),
            shares_beliefs=agent.is_symmetric and options.bias,
        )
        self.quantities, self.coords = list_quantities(self.structure, self.regression, study)
        if agent.is_symmetric and agent not in AGENTS.values():
            self._check_symmetry()

    @property
    def name(self) -> str:
        """The agent and level, as in 'ci_loops (hierarchical)'."""
        return f"{self.agent.name} ({self.specification.level})"

    @property
    def links(self) -> dict[str, Link]:
        """Every parameter's link, whether it is free, fixed or tied."""
        return dict(self.structure.links)

    @property
    def free_parameters(self) -> list[str]:
        """The parameters that are estimated."""
        return [each.parameter for each in self.structure.predictors]

    @property
    def has_effects(self) -> bool:
        """Whether anything is drawn from a population, as participants' values are."""
        return bool(self.structure.effects)

    @property
    def headline(self) -> list[Quantity]:
        """The quantities, without participants' values wherever a typical value stands for them."""
        has_typical = {each.parameter for each in self.quantities if each.kind == "typical"}
        return [each for each in self.quantities if each.kind != "participant" or each.parameter not in has_typical]

    @cached_property
    def own_arrays(self) -> dict[Key, np.ndarray]:
        """`unit_arrays` of the model's own study."""
        return self.regression.unit_arrays(self.regression.units)

    def collapse(self, observed: Observed | None = None, *, by_outcome: bool = False, mirror: bool = True) -> Collapsed:
        """The study's own trials, collapsed. Only cells with outcomes are ever mirrored."""
        outcome = None if observed is None else self.response.outcome(observed)
        cells = collapse(
            self.structure,
            list(self.study.sources.values()),
            self.study.cells.code,
            self.regression.units.trials.code,
            outcome,
            by_outcome=by_outcome or not self.response.is_linear,
            mirror=mirror and self.agent.is_symmetric and outcome is not None,
        )
        return cells._replace(arrays=cells.arrays | self.own_arrays)

    def draw_prior(self, rng: np.random.Generator, draws: int) -> dict[Key, np.ndarray]:
        """Draw states from the prior."""
        sizes = self.regression.sizes
        state = {block.key: block.prior.draw(rng, (sizes[block.key], draws)) for block in self.structure.blocks}
        return state | {
            effect.key: rng.standard_normal((sizes[effect.key], draws)) for effect in self.structure.effects
        }

    def report(
        self, state: Draws, *, participants: bool = True, at: Mapping[str, Any] | None = None
    ) -> dict[str, np.ndarray]:
        """Each quantity, of shape (length, draws). Scalars have length 1."""
        wanted = tuple(each for each in self.quantities if participants or each.kind != "participant")
        if not wanted:
            return {}
        program, counts = _report_program(self.structure, wanted)
        arrays = self.own_arrays | (quantity_arrays(self.regression, at) if at else self._quantity_arrays)
        draws = count_draws(state)
        lengths = [1 if each.dim is None else len(self.coords[each.dim]) for each in wanted]
        values = {each.name: np.empty((length, draws)) for each, length in zip(wanted, lengths, strict=True)}
        widest = len(self.regression.units.frame) if participants else max(lengths)
        for part in chunks(draws, widest):
            pieces = iter(run(program, arrays | take_draws(state, part)))
            for each, count, length in zip(wanted, counts, lengths, strict=True):
                values[each.name][:, part] = np.concatenate([next(pieces) for _ in range(count)])[:length]
        return values

    def to_link(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """What `report` returned, with parameters' values moved to their link scales."""
        links = dict(self.structure.links)
        natural = {
            each.name: links.get(each.parameter, LOG)
            for each in self.quantities
            if each.kind in ("typical", "participant", "baseline")
        }
        return {name: natural[name].to_link(each) if name in natural else each for name, each in values.items()}

    def dataset(self, values: Mapping[str, np.ndarray], chains: int, draws: int) -> xr.Dataset:
        """What `report` returned, with labelled dimensions."""
        variables, coords = {}, {"chain": np.arange(chains), "draw": np.arange(draws)}
        for each in self.quantities:
            array = np.moveaxis(values[each.name].reshape(-1, chains, draws), 0, -1)
            variables[each.name] = (
                (("chain", "draw"), array[..., 0]) if each.dim is None else (("chain", "draw", each.dim), array)
            )
            coords |= {} if each.dim is None else {each.dim: np.array(self.coords[each.dim])}
        return xr.Dataset(variables, coords)

    def labels(self, quantity: Quantity) -> list[str]:
        """A name for each element of a quantity, as in 'w_self[patient]'."""
        return (
            [quantity.name]
            if quantity.dim is None
            else [f"{quantity.name}[{each}]" for each in self.coords[quantity.dim]]
        )

    def compute(
        self, what: str, arrays: Arrays, state: Draws, cells: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Values for some cells and every draw, each of shape (cells, *draws).

        `what` is "log_density", "arguments" (of the response), "expected", "signals" or "values".
        """
        program, names = _cell_program(self.structure, what)
        rows = np.arange(len(arrays[Key("cell", "trials")])) if cells is None else cells
        draws = np.broadcast_shapes((1,), *(values.shape[1:] for values in state.values()))
        results = run(program, {**arrays, **state}, rows)
        return {
            name: np.broadcast_to(result if state else result[:, None], (len(rows), *draws))
            for name, result in zip(names, results, strict=True)
        }

    def reduce_chunks[T](
        self, what: str, arrays: Arrays, state: Draws, reduce: Callable[[slice, Values], T], cores: int = 1
    ) -> Iterator[T]:
        """`compute` for every cell, reduced a few cells at a time so that memory stays bounded."""
        cells = np.arange(len(arrays[Key("cell", "trials")]))
        parts = list(chunks(len(cells), count_draws(state)))
        return in_threads(lambda part: reduce(part, self.compute(what, arrays, state, cells[part])), parts, cores)

    def draw_responses(self, rng: np.random.Generator, cells: Collapsed, state: Draws, draws: int = 1) -> Values:
        """Responses as `Study.observed` holds them, each of shape (trials, draws)."""
        arguments = self.compute("arguments", cells.arrays, state).values()
        shape = (len(cells.trials.code), draws)
        return self.response.observed(
            self.response.draw(rng, *(np.broadcast_to(each[cells.trials.code], shape) for each in arguments))
        )

    @cached_property
    def _quantity_arrays(self) -> dict[Key, np.ndarray]:
        return quantity_arrays(self.regression)

    def _check_symmetry(self) -> None:
        """A false claim of symmetry would give a wrong posterior without any sign of it."""
        rng = np.random.default_rng(0)
        state = {key: rng.uniform(0.1, 0.9, (size, 5)) for key, size in self.regression.sizes.items()}
        arrays = self.collapse().arrays
        swapped = dict(arrays)
        for axis in map(source_axis, range(len(self.structure.sources))):
            swapped[Key(axis, "log_odds")] = -arrays[Key(axis, "log_odds")]
            if Key(axis, "k") in arrays:
                swapped[Key(axis, "k")] = arrays[Key(axis, "n")] - arrays[Key(axis, "k")]
        beliefs = [self.compute("signals", each, state)["belief"] for each in (arrays, swapped)]
        if not np.allclose(beliefs[0], -beliefs[1], atol=1e-9):
            raise InputError(
                f"The agent {self.agent.name!r} treats red and green differently. Remove is_symmetric=True."
            )


def count_draws(state: Draws) -> int:
    """How many draws a state holds. A model with no parameters has one."""
    return max((values.shape[1] for values in state.values()), default=1)


def take_draws(state: Draws, draws: slice | np.ndarray) -> dict[Key, np.ndarray]:
    """Some of a state's draws."""
    return {key: values[:, draws] for key, values in state.items()}


def _fields(arrays: Mapping[str, np.ndarray], needs_counts: bool) -> tuple[str, ...]:
    # Counts that the agent never reads would only make the same model compile twice.
    return tuple(name for name in arrays if needs_counts or name not in ("k", "n"))


@lru_cache(maxsize=256)
def _report_program(structure: Structure, quantities: tuple[Quantity, ...]) -> tuple[Program, list[int]]:
    inputs = Inputs()
    graphs = quantity_graphs(structure, quantities, population.state_inputs(structure, inputs), inputs)
    return flatten(inputs, [piece for pieces in graphs for piece in pieces]), [len(pieces) for pieces in graphs]


@lru_cache(maxsize=256)
def _cell_program(structure: Structure, what: str) -> tuple[Program, list[str]]:
    inputs = Inputs()
    state = population.state_inputs(structure, inputs)
    on_link = population.link_values(structure, population.common_parts(structure, state, inputs), state, inputs)
    graph = Likelihood(structure, on_link, inputs)
    if what == "log_density":
        return flatten(inputs, [graph.log_density()]), [what]
    outputs = {
        "arguments": lambda: {str(i): each for i, each in enumerate(graph.arguments)},
        "expected": lambda: structure.response.expected(*graph.arguments),
        "signals": lambda: (
            {f"{name}_contribution": each for name, each in graph.contributions().items()} | {"belief": graph.belief}
        ),
        "values": lambda: graph.values,
    }[what]()
    return flatten(inputs, graph.on_cells(list(outputs.values()))), list(outputs)
