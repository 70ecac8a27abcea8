"""Another package adds to our PyMC model: a brain measure that tracks each person's α_self."""

import numpy as np
import pymc as pm

import circpymc as cp
from circpymc.models import build_model

trials = cp.example_study()
volume = np.random.default_rng(0).normal(size=trials["participant"].nunique())

with build_model(trials, model="ci_loops", level="hierarchical", collapse=True) as model:
    overcounting = pm.math.log(model["alpha_self_participant"])
    slope = pm.Normal("slope")
    pm.Normal("volume", slope * (overcounting - overcounting.mean()), observed=volume, dims="participant")

# An ordinary fit. With another sampler: cp.Fit.from_pymc(model, pm.sample(model=model))
fit = cp.fit(model, seed=1)
print(fit.summary().loc[["slope"], ["median", "lower", "upper"]])
print(cp.loo(fit))
print(cp.contrasts(fit)[["parameter", "contrast", "median", "lower", "upper"]])
cp.report(fit, "joint_model.html")
