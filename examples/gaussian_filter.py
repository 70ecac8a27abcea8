"""A two-level binary Hierarchical Gaussian Filter, as one function for one step."""

import pytensor.tensor as pt

import circpymc as cp
from circpymc.models import Agent, Parameter


def step(sources, shared, state):
    """The log-odds of red drift by a variance of exp(omega). Each bead moves them by its prediction error."""
    is_red, expected = sources[0].log_odds > 0, pt.sigmoid(state.mean)
    precision = 1 / (state.variance + pt.exp(shared.omega)) + expected * (1 - expected)
    mean = state.mean + (is_red - expected) / precision
    return mean, {"mean": mean, "variance": 1 / precision}


FILTER = Agent(
    "hgf",
    step,
    [Parameter("omega", mean=-2, sd=1)],
    label="two-level Hierarchical Gaussian Filter",
    state={"mean": 0, "variance": 1},
)

if __name__ == "__main__":
    steps = cp.design(task="reversals", participants={"control": 10, "patient": 10}).all_rows
    sources = {"evidence": cp.Bead("bead", "ratio")}
    design = cp.Study(steps, sources=sources, sequence="sequence", step="step", has_responses=False)
    truth = {"omega": {"control": -2.5, "patient": -1}, "omega_sd": 0.5}
    fit = cp.fit(cp.simulate(design, FILTER, parameters=truth, seed=1), FILTER, seed=1)
    print(fit)
    print(cp.contrasts(fit)[["parameter", "contrast", "median", "lower", "upper"]])
