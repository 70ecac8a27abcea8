"""Fit the example study, contrast its groups, and check the fit."""

import circpymc as cp

fit = cp.fit(cp.example_study(), model="ci_loops", level="hierarchical", seed=1)
print(fit)
print(cp.contrasts(fit)[["parameter", "contrast", "median", "lower", "upper", "p_greater"]])
print(cp.ppc(fit).verdict)
cp.plots.psychometric(fit, by="group").savefig("psychometric.png")
