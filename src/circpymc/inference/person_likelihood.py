"""The log-likelihood of each participant's trials."""

import numpy as np
from scipy import sparse

from circpymc.assembly.model import Draws, Model, Values, count_draws


def log_likelihood_by_person(model: Model, state: Draws, cores: int = 1) -> np.ndarray:
    """The sum over each participant's trials, of shape (participants, draws)."""
    study = model.study
    cells = model.collapse(study.observed, by_outcome=True)
    counts = sparse.csc_array((np.ones(len(study)), (study.participant.codes, cells.trials.code)))

    def by_person(part: slice, values: Values) -> tuple[np.ndarray, np.ndarray]:
        own = counts[:, part]
        people = np.unique(own.indices)
        return people, own[people] @ values["log_density"]

    totals = np.zeros((len(study.participants), count_draws(state)))
    for people, sums in model.reduce_chunks("log_density", cells.arrays, state, by_person, cores):
        totals[people] += sums
    return totals
