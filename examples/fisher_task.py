"""A fisher task: a prior and a likelihood as probabilities, and ratings on a slider."""

import circpymc as cp

design = cp.design(
    {"prior": [0.1, 0.3, 0.5, 0.7, 0.9], "likelihood": [0, 0.2, 0.4, 0.6, 0.8, 1]},
    scale="probability",
    participants={"control": 10, "patient": 10},
    rating=cp.Scale("slider", 0, 100, 1),
)
truth = {
    "w_prior": {"control": 0.75, "patient": 0.6},
    "w_likelihood": 0.9,
    "alpha_prior": 1,
    "alpha_likelihood": {"control": 1, "patient": 2.5},
    "sigma": 0.7,
}
spreads = {f"{name}_sd": 0.3 for name in truth}
ratings = cp.simulate(design, "ci_full", parameters=truth | spreads, seed=1)

sources = {"prior": cp.Probability("p_prior"), "likelihood": cp.Probability("p_likelihood")}
study = cp.Study(ratings, rating=cp.Scale("slider", 0, 100), sources=sources)
fit = cp.fit(study, "ci_full", seed=1)
print(fit)
print(cp.contrasts(fit)[["parameter", "contrast", "median", "lower", "upper"]])
cp.plots.psychometric(fit, by="group").savefig("fisher_task.png")
