"""Redo "Circular Inference in Social Learning", from Fusaroli's Advanced Cognitive Modeling.

Usage: python examples/chapter.py CleanCircularDatav2.csv
"""

import sys

import circpymc as cp

# What the chapter's tables print.
ACCURACY = {0: (0.829, 0.0616), 1: (0.763, 0.0606)}
BEST_LOO = (-3086.8, 47.6, 3.9)
BEHIND = [
    {"wba": (0, 0), "sba": (-62.9, 1.6), "pba": (-130.0, 2.6)},
    {"ci_loops": (0, 0), "ci_full": (-40.7, 8.1), "weighted_bayes": (-285.4, 20.8), "simple_bayes": (-448.3, 31.0)},
]
ESTIMATES = {
    ("pba", "pooled"): {"p": (0.478, 0.455, 0.503)},
    ("wba", "pooled"): {
        "rho": (0.495, 0.473, 0.517),
        "kappa": (17.7, 11.5, 28.3),
        "v_self": (8.79, 5.7, 14.1),
        "v_social": (8.94, 5.78, 14.5),
    },
    ("ci_loops", "pooled"): {
        "w_self": (0.9, 0.89, 0.91),
        "w_social": (0.91, 0.901, 0.919),
        "alpha_self": (4.14, 3.75, 4.56),
        "alpha_social": (2.34, 2.15, 2.55),
    },
    ("ci_loops", "group"): {
        "w_self[0]": (0.897, 0.879, 0.914),
        "w_self[1]": (0.92, 0.91, 0.931),
        "w_social[0]": (0.943, 0.934, 0.951),
        "w_social[1]": (0.87, 0.852, 0.887),
        "alpha_self[0]": (2.94, 2.53, 3.39),
        "alpha_self[1]": (5.11, 4.53, 5.77),
        "alpha_social[0]": (2.49, 2.28, 2.73),
        "alpha_social[1]": (2.02, 1.72, 2.38),
    },
}
P_PATIENTS_HIGHER = {"alpha_self": (1.0,), "w_social": (0.0,)}


def show(heading, table, published):
    """Print our numbers beside the chapter's."""
    print(f"\n{heading:<42}{'circpymc':<28}chapter")
    for label, theirs in published.items():
        ours, printed = (
            ", ".join(f"{x:.1f}" if abs(x) > 20 else f"{x:.3g}" for x in each) for each in (table.loc[label], theirs)
        )
        print(f"  {label!s:<40}{ours:<28}{printed}")


if len(sys.argv) != 2:
    sys.exit(__doc__)
study = cp.Study(sys.argv[1])
textbook = {"priors": "textbook", "seed": 1, "progressbar": False}
fits = {(agent, "pooled"): cp.fit(study, agent, "pooled", **textbook) for family in BEHIND for agent in family}
by_group = fits["ci_loops", "group"] = cp.fit(study, "ci_loops", "group", **textbook)

show("Accuracy by group: mean, SD", cp.describe(study, ties="chapter").table[["accuracy", "accuracy_sd"]], ACCURACY)
for family in BEHIND:
    comparison = cp.compare({agent: fits[agent, "pooled"] for agent in family}).table
    show("LOO: difference, SE", comparison[["elpd_diff", "dse_trials"]], family)
show("LOO: elpd, SE, p_loo", comparison[["elpd", "se", "p_loo"]], {"ci_loops": BEST_LOO})
for key, published in ESTIMATES.items():
    show(f"{fits[key].name}: median, 5%, 95%", fits[key].summary()[["median", "lower", "upper"]], published)
show("P(patients > controls)", cp.contrasts(by_group).set_index("parameter")[["p_greater"]], P_PATIENTS_HIGHER)

print("\nThe chapter's checks")
print(cp.ppc(fits["ci_loops", "pooled"]).verdict)
print(cp.validation.sensitivity(by_group).verdict)
print(cp.validation.recovery(model="ci_loops", replicates=100, **textbook).verdict)
print(cp.sbc(model="ci_loops", replicates=300, **textbook).verdict)
