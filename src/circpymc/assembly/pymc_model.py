"""A model as an ordinary `pm.Model`."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from circpymc.accelerator.inputs import Inputs, Key
from circpymc.assembly.likelihood import Likelihood
from circpymc.assembly.model import Model
from circpymc.formulas import population
from circpymc.formulas.quantities import quantity_arrays, quantity_graphs
from circpymc.models.links import IDENTITY


def pymc_model(model: Model, *, collapse: bool) -> pm.Model:
    """The PyMC form of a model, with non-centred effects."""
    structure, response = model.structure, model.response
    outcome = response.outcome(model.study.observed)
    collapse = collapse and response.is_linear
    cells = model.collapse(model.study.observed if collapse else None, mirror=False)
    inputs = Inputs(cells.arrays | quantity_arrays(model.regression))
    rows = {"cell": np.arange(cells.trials.size)} if collapse else {"trial": np.arange(len(outcome))}
    with pm.Model(coords=model.coords | rows) as built:
        state = _state_variables(model, built, response.start(outcome))
        graphs = quantity_graphs(structure, model.quantities, state, inputs)
        for quantity, pieces in zip(model.quantities, graphs, strict=True):
            joined = pt.concatenate([pt.atleast_1d(piece) for piece in pieces])
            pm.Deterministic(quantity.name, joined if quantity.dim else joined[0], dims=quantity.dim)
        on_link = population.link_values(structure, population.common_parts(structure, state, inputs), state, inputs)
        likelihood = Likelihood(structure, on_link, inputs)
        arguments = likelihood.on_cells(likelihood.arguments)
        if collapse:
            response.observe(tuple(arguments), cells.arrays[Key("cell", "outcome")], cells.trials.total(), "cell")
        else:
            cell = pytensor.shared(cells.trials.code, "trial.cell")
            response.observe(tuple(each[cell] for each in arguments), outcome, None, "trial")
    return built


def _state_variables(model: Model, built: pm.Model, start: dict[str, float]) -> dict[Key, TensorVariable]:
    """One variable for each vector of the state, under that vector's name."""
    regression = model.regression
    levels = {each.baseline.key: regression.baseline(each.parameter) for each in regression.predictors}
    levels |= {effect.key: regression.groupings[effect.key.axis].levels for effect in model.structure.effects}
    starts = {each.baseline.key: start[each.parameter] for each in regression.predictors if each.parameter in start}

    def dimension(key: Key) -> str:
        if key in levels and levels[key].variables in (("group",), ("participant",)):
            return levels[key].variables[0]
        if f"{key.axis}_index" not in built.coords:
            built.add_coord(f"{key.axis}_index", np.arange(regression.sizes[key]))
        return f"{key.axis}_index"

    state = {}
    for block in model.structure.blocks:
        prior, dims = block.prior, dimension(block.key)
        if prior.link == IDENTITY:
            initial = (
                {"initval": np.full(regression.sizes[block.key], starts[block.key])} if block.key in starts else {}
            )
            state[block.key] = prior.distribution.variable(block.name, dims=dims, **initial)
        else:
            stated = prior.distribution.variable(f"{block.name.removesuffix('_link')}_prior", dims=dims)
            state[block.key] = pm.Deterministic(block.name, prior.coefficient(stated), dims=dims)
    return state | {
        effect.key: pm.Normal(effect.key.name, dims=dimension(effect.key)) for effect in model.structure.effects
    }
