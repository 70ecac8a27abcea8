"""Coverage of a slope, and of a correlation, when a fifth of the people have no score.

Run it as `python -m studies.missing_scores [replicates] [cores]`.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import circpymc as cp
from studies.shared import print_header, print_row

PEOPLE, TRIALS, MISSING = 60, 40, 12
SCORE_SLOPE, AGE_SLOPE, SPREAD, SCORE_WITH_AGE = 0.6, 0.3, 0.6, 0.5
CASES = ("none missing", "at random", "of those who lean most", "at random, skewed scores")
MODEL = {"formulas": {"intercept": "1 + score + age"}, "fixed": {"beta_self": 1, "beta_social": 1}}
SAMPLING = {"chains": 2, "draws": 300, "tune": 200, "cores": 1, "target_accept": 0.85, "progressbar": False}


def study(case, rng):
    """Choices from a logistic regression, simulated without circpymc. Scores and ages have an SD of 1."""
    age = rng.normal(size=PEOPLE)
    own = (rng.gamma(2, size=PEOPLE) - 2) / np.sqrt(2) if "skewed" in case else rng.normal(size=PEOPLE)
    score = SCORE_WITH_AGE * age + np.sqrt(1 - SCORE_WITH_AGE**2) * own
    lean = SCORE_SLOPE * score + AGE_SLOPE * age + SPREAD * rng.normal(size=PEOPLE)
    evidence = rng.choice([-1.0, 1.0], (PEOPLE, TRIALS))
    choice = rng.random((PEOPLE, TRIALS)) < expit(lean[:, None] + evidence)
    chance = np.exp(4 * choice.mean(axis=1)) if "lean" in case else np.ones(PEOPLE)
    score[rng.choice(PEOPLE, 0 if "none" in case else MISSING, replace=False, p=chance / chance.sum())] = np.nan
    person = np.repeat(np.arange(PEOPLE), TRIALS)
    trials = {"participant": person, "lSelf": evidence.ravel(), "lOthers": 0.0, "choice": choice.ravel().astype(int)}
    return pd.DataFrame(trials).assign(score=score[person], age=age[person])


def replicate(case, seed):
    """The median and the 90% interval of the score's slope, the age's slope and the score's correlation."""
    with warnings.catch_warnings(action="ignore", category=cp.ConvergenceWarning):
        fit = cp.fit(study(case, np.random.default_rng(seed)), "glm", "hierarchical", seed=seed, **MODEL, **SAMPLING)
    table = cp.analysis.effects(fit).table.set_index(["kind", "effect"])
    return table.loc[[("slope", "score"), ("slope", "age"), ("correlation", "score")], ["median", "lower", "upper"]]


def main(replicates=400, cores=1):
    """Print each estimate's mean and coverage."""
    variance = SCORE_SLOPE**2 + AGE_SLOPE**2 + 2 * SCORE_SLOPE * AGE_SLOPE * SCORE_WITH_AGE + SPREAD**2
    truths = np.array([SCORE_SLOPE, AGE_SLOPE, (SCORE_SLOPE + AGE_SLOPE * SCORE_WITH_AGE) / np.sqrt(variance)])
    names = ("Slope of the score", "Slope of age", "Correlation")
    print_header(
        "Missing", *(f"{name} ({truth:.2f}): mean, coverage" for name, truth in zip(names, truths, strict=True))
    )
    with ProcessPoolExecutor(cores) as pool:
        for case in CASES:
            median, lower, upper = np.transpose(list(pool.map(partial(replicate, case), range(replicates))), (2, 0, 1))
            covered = ((lower < truths) & (truths < upper)).mean(axis=0)
            print_row(
                case, *(f"{mean:.2f}, {share:.1%}" for mean, share in zip(median.mean(axis=0), covered, strict=True))
            )
    print(f"\nThe standard error of a coverage of 90% is {np.sqrt(0.09 / replicates):.1%}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
