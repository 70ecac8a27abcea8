"""Another package's response: ratings with heavy tails get every level and every check."""

from dataclasses import dataclass

import pytensor.tensor as pt
from scipy import special

import circpymc as cp
from circpymc.models import Parameter, Response


@dataclass(frozen=True)
class LogisticRating(Response):
    """A rating whose logit is the belief plus logistic noise, and so forgives a slip of the hand."""

    name, label, equation = "logistic", "logistic ratings", "logit(rating) ~ Logistic(belief, noise)"
    observes = ("rating",)
    parameters = (Parameter("noise", lower=0, sd=1),)

    def arguments(self, belief, values):
        """The distribution's arguments, for one trial."""
        return belief, values.noise

    def log_density(self, observed, belief, noise):
        """Its log-likelihood."""
        z = (pt.log(observed.rating / (1 - observed.rating)) - belief) / noise
        return z - 2 * pt.softplus(z) - pt.log(noise)

    def expected(self, belief, noise):
        """What is predicted."""
        return {"rating": pt.sigmoid(belief)}

    def draw(self, rng, belief, noise):
        """Simulated responses, in NumPy."""
        return {"rating": special.expit(rng.logistic(belief, noise).clip(-30, 30))}


if __name__ == "__main__":
    truth = {"w_self": 0.85, "w_social": 0.7, "noise": 0.4}
    ratings = cp.simulate(cp.design(), "weighted_bayes", parameters=truth, response=LogisticRating(), seed=1)
    fit = cp.fit(ratings, "weighted_bayes", response=LogisticRating(), seed=1)
    print(fit)
    print(cp.ppc(fit).verdict)
