"""The posterior's log-density, in the coordinates that the sampler moves in.

Neither the centred nor the non-centred form suits every participant: the first fails where the
data say little, the second where they say much. So each effect is measured from where it would
lie, and in units of how far it would spread, if its data were one normal observation with a given
`precision` and `pull` (precision times mean). Any such numbers give the same posterior; zeros give
the non-centred form, and good ones leave the coordinates nearly independent. The pull may also
follow a sigmoid of each leading effect, which straightens the curve along which w and α trade off.
"""

from functools import lru_cache
from typing import NamedTuple

import pytensor
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from circpymc.accelerator.inputs import Inputs, Key, scatter
from circpymc.accelerator.program import Program, flatten
from circpymc.assembly.likelihood import Likelihood
from circpymc.assembly.structure import Structure
from circpymc.errors import InputError, listed
from circpymc.formulas import population
from circpymc.formulas.coefficients import Varying

STEEPNESS = 1.5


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


def centring_key(effect: Varying, name: str) -> Key:
    """The key of one of the numbers that set an effect's coordinates."""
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

    curves: dict[Varying, TensorVariable] = {}

    def score(effect: Varying, mean: TensorVariable, sd: TensorVariable) -> TensorVariable:
        precision, pull, share = (inputs.real(*centring_key(effect, name)) for name in ("precision", "pull", "share"))
        # The data speak of an effect together with the common part beneath it.
        anchor = scatter(share * common[effect.parameter], inputs.index("unit", effect.key.axis), like=precision)
        for leader, curve in curves.items():
            if leader.key.axis == effect.key.axis:
                pull = pull + inputs.real(*centring_key(effect, leader.key.name)) * curve
        width = pt.reciprocal(pt.sqrt(1 + precision * sd * sd))
        z = state[effect.key] = width * (position[effect.key] + width * sd * (pull - precision * (anchor + mean)))
        terms.append(pt.log(width) - z * z / 2)
        conditionals.extend([anchor + mean, sd, z])
        if effect.leads:
            midpoint = inputs.real(*centring_key(effect, "midpoint"))
            curves[effect] = pt.sigmoid(STEEPNESS * (anchor + mean + sd * z - midpoint))
        return z

    on_link = population.link_values(structure, common, state, inputs, score)
    likelihood = Likelihood(structure, on_link, inputs)
    terms.append(inputs.real("cell", "trials") * likelihood.log_density())
    used = set(ancestors([likelihood.belief, *likelihood.arguments], blockers=on_link.values()))
    if unused := [name for name, value in on_link.items() if value not in used]:
        raise InputError(
            f"The agent {structure.agent.name!r} never uses {listed(unused)}. Remove that parameter, or use it."
        )
    total = sum(term.sum() for term in terms)
    gradient = pytensor.grad(total, list(position.values()))
    return Density(
        flatten(inputs, [total, *gradient]),
        flatten(inputs, [state[key] for key in structure.keys]),
        flatten(inputs, conditionals),
    )
