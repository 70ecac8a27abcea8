"""Another package's response: ratings from a beta distribution get every level and every check."""

from dataclasses import dataclass

import pymc as pm
import pytensor.tensor as pt

import circpymc as cp
from circpymc.models import Parameter, Response


@dataclass(frozen=True)
class BetaRating(Response):
    """A rating whose mean is the believed probability of red."""

    name, label, equation = "beta", "beta ratings", "rating ~ Beta(concentration·p, concentration·(1 − p))"
    observes = ("rating",)
    parameters = (Parameter("concentration", lower=0, mean=2.5, sd=1),)

    def arguments(self, belief, values):
        """The distribution's arguments, for one trial."""
        return values.concentration * pt.sigmoid(belief), values.concentration * pt.sigmoid(-belief)

    def log_density(self, observed, red, green):
        """Its log-likelihood."""
        return pm.logp(pm.Beta.dist(red, green), observed.rating)

    def expected(self, red, green):
        """What is predicted."""
        return {"rating": red / (red + green)}

    def draw(self, rng, red, green):
        """Simulated responses, in NumPy."""
        return {"rating": rng.beta(red, green).clip(1e-9, 1 - 1e-9)}


if __name__ == "__main__":
    truth = {"w_self": 0.85, "w_social": 0.7, "concentration": 20}
    ratings = cp.simulate(cp.design(), "weighted_bayes", parameters=truth, response=BetaRating(), seed=1)
    fit = cp.fit(ratings, "weighted_bayes", response=BetaRating(), seed=1)
    print(fit)
    print(cp.ppc(fit).verdict)
