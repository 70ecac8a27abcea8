"""The posterior's log-density, in the coordinates that the sampler moves in.

Neither the centred nor the non-centred form suits every participant: the first fails where the
data say little, the second where they say much. So each effect is measured from where it would
lie, and in units of how far it would spread, if its data were one normal observation with a given
`precision` and `pull` (precision times mean). Any such numbers give the same posterior; zeros give
the non-centred form, and good ones leave the coordinates nearly independent.
"""

from functools import lru_cache
from typing import NamedTuple

import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from circpymc.graphs.inputs import Inputs, Key, scatter
from circpymc.graphs.program import Program, flatten
from circpymc.models import population
from circpymc.models.likelihood import Likelihood
from circpymc.models.structure import Effect, Structure


class Density(NamedTuple):
    """Programs of the sampler's position, which is held under the state's own keys.

    Attributes
    ----------
    gradient : Program
        The log-density, then its gradient for each vector of the position.
    state : Program
        Each vector of the state.
    conditionals : Program
        For each effect in turn: its prior mean and sd given the effects before it, and its score.
    """

    gradient: Program
    state: Program
    conditionals: Program


def centring_key(effect: Effect, name: str) -> Key:
    """The key of an effect's "precision" or "pull", or of the units' "share" in its anchor."""
    return Key("unit" if name == "share" else effect.key.axis, f"{effect.key.name}.{name}")


@lru_cache(maxsize=128)
def density(structure: Structure) -> Density:
    """Build the log-density of a structure."""
    inputs = Inputs()
    position = population.state_inputs(structure, inputs)
    state, terms, conditionals = {}, [], []
    for block in structure.blocks:
        state[block.key], log_prior = block.prior.from_position(position[block.key])
        terms.append(log_prior)
    common = population.common_parts(structure, state, inputs)

    def score(effect: Effect, mean: TensorVariable, sd: TensorVariable) -> TensorVariable:
        precision, pull, share = (inputs.real(*centring_key(effect, name)) for name in ("precision", "pull", "share"))
        # The data speak of an effect together with the common part beneath it.
        anchor = scatter(share * common[effect.parameter], inputs.index("unit", effect.key.axis), like=precision)
        width = pt.reciprocal(pt.sqrt(1 + precision * sd * sd))
        z = state[effect.key] = width * (position[effect.key] + width * sd * (pull - precision * (anchor + mean)))
        terms.append(pt.log(width) - z * z / 2)
        conditionals.extend([anchor + mean, sd, z])
        return z

    likelihood = Likelihood(structure, population.link_values(structure, common, state, inputs, score), inputs)
    terms.append(inputs.real("cell", "trials") * likelihood.log_density())
    total = sum(term.sum() for term in terms)
    gradient = pytensor.grad(total, list(position.values()))
    return Density(
        flatten(inputs, [total, *gradient]),
        flatten(inputs, [state[key] for key in structure.keys]),
        flatten(inputs, conditionals),
    )
