"""The real study's figures that the docs quote: `make real-study`."""

import time

import circpymc as cp
from studies.shared import MARBLES, require


def main():
    """Fit the Simonsen model, and rank it beside the chapter's models and Bambi's regression."""
    study, quiet = cp.Study(require(MARBLES)), {"seed": 1, "progressbar": False}
    start = time.perf_counter()
    simonsen = cp.fit(cp.Study(MARBLES, layout="marble_votes"), "ci_full", alpha_floor=0, bias=True, **quiet)
    print(f"Simonsen model: {time.perf_counter() - start:.0f} s; {simonsen.run}; {simonsen.convergence}")
    print(cp.contrasts(simonsen).round(3).to_string(), flush=True)
    fits = {"Simonsen": simonsen}
    for level in ("pooled", "group", "hierarchical"):
        for agent in ("weighted_bayes", "ci_loops", "ci_full"):
            fits[f"{agent} ({level})"] = cp.fit(study, agent, level, **quiet)
        fits[f"Bambi ({level})"] = cp.fit(study, "glm", level, sampler="bambi", **quiet)
    print(cp.compare(fits))
    print(cp.compare_levels(fits["ci_loops (hierarchical)"], progressbar=False))


if __name__ == "__main__":
    main()
