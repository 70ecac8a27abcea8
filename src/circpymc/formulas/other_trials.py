"""The parameters of trials that were not fitted: by known, typical or new participants."""

import numpy as np

from circpymc import limits
from circpymc.accelerator.inputs import Arrays, Key
from circpymc.data.study import Study
from circpymc.formulas.regression import Regression, Units


def parameters_for(
    regression: Regression, study: Study, participants: str, state: Arrays, rng: np.random.Generator
) -> tuple[Units, dict[Key, np.ndarray], Arrays]:
    """The trials' units, the arrays that give those their parameters, and the state that goes with them."""
    units = regression.read_units(study, with_factors=participants == "known")
    if participants == "known":
        return units, regression.unit_arrays(units), state
    units = regression.with_new_levels(units, study, one_level=participants == "typical")
    arrays = regression.unit_arrays(units, as_new=True)
    draws = max((values.shape[1] for values in state.values()), default=1)
    shapes = {each.key: (len(arrays[Key(each.key.axis, "spread")]), draws) for each in regression.coefficients.effects}
    limits.check_limit(
        "new effects", sum(a * b for a, b in shapes.values()), limits.STORED_VALUES, "Predict fewer people at once."
    )
    draw = rng.standard_normal if participants == "new" else np.zeros
    return units, arrays, {**state, **{key: draw(shape) for key, shape in shapes.items()}}
