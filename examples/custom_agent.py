"""Another package's agent: parameters and one PyTensor function get every level and every check."""

import pytensor.tensor as pt

import circpymc as cp
from circpymc.models import Agent, Parameter


def saturating_belief(sources, shared):
    """Each source is amplified by its own gain, and all level off at one ceiling."""
    ceiling = shared.ceiling
    return [ceiling * pt.tanh(source.gain * source.log_odds / ceiling) for source in sources]


SATURATING = Agent(
    "saturating",
    saturating_belief,
    [Parameter("gain", lower=0, sd=1, per_source=True), Parameter("ceiling", lower=0, mean=1, sd=0.5)],
    is_symmetric=True,
)

if __name__ == "__main__":
    trials = cp.example_study()
    ours = cp.fit(trials, model=SATURATING, level="hierarchical", seed=1)
    print(ours)
    print(cp.compare([ours, cp.fit(trials, model="ci_loops", seed=1)]))
    print(cp.ppc(ours).verdict)
    print(cp.sbc(model=SATURATING, level="pooled", replicates=100, seed=1).verdict)
