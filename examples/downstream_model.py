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
    idata = pm.sample(nuts_sampler="nutpie", chains=2, random_seed=1)

print("slope:", idata.posterior["slope"].quantile([0.05, 0.5, 0.95]).values.round(2))
