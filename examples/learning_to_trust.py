"""An agent with a state of its own: it learns, from feedback, how far to trust an adviser."""

import numpy as np
import pytensor.tensor as pt

import circpymc as cp
from circpymc.models import Agent, Parameter


def step(sources, shared, state):
    """Advice counts for the log-odds that the adviser is right. Feedback then moves that trust."""
    own, advice = sources
    trust = pt.clip(state.trust, 1e-6, 1 - 1e-6)
    belief = own.log_odds + pt.sign(advice.log_odds) * pt.log(trust / (1 - trust))
    return belief, {"trust": state.trust + shared.rate * (shared.was_right - state.trust)}


TRUSTING = Agent(
    "trusting",
    step,
    [Parameter("rate", lower=0, upper=1, mean=-1.5, sd=1), Parameter("first_trust", lower=0, upper=1, sd=1)],
    columns=["was_right"],
    state={"trust": lambda shared: shared.first_trust},
)

if __name__ == "__main__":
    rng = np.random.default_rng(1)
    steps = cp.design(task="beads", participants=8, sequences=1, steps=120, ratio=0.6).all_rows
    steps["was_right"] = (rng.random(len(steps)) < np.where(steps.step <= 60, 0.85, 0.25)).astype(int)
    steps["advice"] = np.where(steps.was_right, steps.jar, 1 - steps.jar)
    sources = {"self": cp.Bead("bead", "ratio"), "social": cp.Vote("advice")}
    design = cp.Study(steps, sources=sources, step="step", has_responses=False)
    fit = cp.fit(cp.simulate(design, TRUSTING, parameters={"rate": 0.15, "first_trust": 0.7}, seed=1), TRUSTING, seed=1)
    print(fit)
    print(cp.analysis.latent_signals(fit).groupby("step")["state_trust"].mean()[::20])
