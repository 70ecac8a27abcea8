"""SBC of every agent at every level, and SBC and recovery of every extension: `make calibration`."""

import numpy as np

import circpymc as cp
from examples.custom_agent import SATURATING
from studies.shared import print_header, print_row

AGENTS = ("pba", "wba", "weighted_bayes", "ci_loops", "ci_full", "ci_self_loops", "glm")
REPLICATES = {"pooled": 300, "group": 300, "hierarchical": 100, "individual": 100}
SYMPTOMS = {"alpha_self": "0 + group + symptoms + (1 | participant)"}


def people(size=6):
    """Two groups with a symptom score, matched in pairs, and two conditions within each person."""
    frame = cp.design(repetitions=4, participants={"a": size, "b": size}).frame
    person = frame["participant"].to_numpy() - 1
    scores = np.random.default_rng(0).normal(50, 12, 2 * size).round()
    condition = np.where(frame["trial"] <= 70, "calm", "stress")
    return frame.assign(symptoms=scores[person], pair=person % size, condition=condition)


def advisers():
    """One's own marbles, and three advisers who each vote with a confidence."""
    frame, rng = cp.design(repetitions=12).frame, np.random.default_rng(0)
    sources = {"self": cp.Counts("k_self", 8)}
    for i in "123":
        frame[f"vote{i}"], frame[f"sure{i}"] = rng.integers(2, size=(2, len(frame)))
        sources[f"adviser{i}"] = cp.Vote(f"vote{i}", f"sure{i}", role="social")
    return cp.Study(frame, sources=sources, has_responses=False)


def extensions():
    """Each extension's arguments. Parameters without a formula stay pooled, to keep runs short."""
    pooled = {"model": "ci_loops", "level": "pooled"}
    on_people = {"data": people(), **pooled}
    return {
        "textbook priors": {**pooled, "priors": "textbook"},
        "symptom slope": {**on_people, "formulas": SYMPTOMS},
        "varying slope": {**on_people, "formulas": {"w_social": "1 + condition + (1 + condition | participant)"}},
        "matched pairs": {**on_people, "formulas": {"w_self": "0 + group + (1 + group | pair)"}},
        "a spread for each group": {
            **on_people,
            "formulas": {"w_self": "0 + group + (1 | participant)"},
            "spread_by_group": True,
        },
        "fixed and tied": {**pooled, "fixed": {"w_self": 0.95}, "tied": {"alpha_social": "alpha_self"}},
        "α ≥ 0": {**pooled, "model": "ci_full", "alpha_floor": 0},
        "votes with confidence": {**pooled, "data": advisers(), "model": "ci_full", "alpha_floor": 0, "bias": True},
        "bias": {**pooled, "bias": True},
        "lapse": {**pooled, "lapse": True},
        "inverse temperature": {**pooled, "inverse_temperature": True},
        "ratings": {**pooled, "response": "rating"},
        "response times": {**pooled, "response": "diffusion"},
        "another package's agent": {**pooled, "model": SATURATING},
    }


def calibrate(seed, replicates, error_rate, **arguments):
    """One table cell. A failure is run once more, four times as long, and both are shown."""
    outcomes = []
    for count, own_seed in ((replicates, seed), (4 * replicates, 1000 + seed)):
        result = cp.sbc(**arguments, replicates=count, seed=own_seed, error_rate=error_rate, progressbar=False)
        trouble = "".join(f", {n} {status}" for status in ("unconverged", "failed") if (n := result.runs.count(status)))
        outcomes.append(f"{'pass' if result.passed else 'FAIL'} (p = {result.p_value:.2g}{trouble})")
        if result.passed:
            break
    return ", then ".join(outcomes)


def main():
    """Seeds count up from 1 in the order of the tables."""
    further = extensions()
    runs = len(AGENTS) * len(REPLICATES) + len(further)
    seeds, error_rate = iter(range(1, runs + 1)), 0.05 / runs
    print(f"{runs} runs, each at an error rate of {error_rate:.4f}")
    print_header("Agent", *(f"{level} ({count})" for level, count in REPLICATES.items()))
    for agent in AGENTS:
        print_row(
            f"`{agent}`",
            *(calibrate(next(seeds), n, error_rate, model=agent, level=level) for level, n in REPLICATES.items()),
        )
    print_header("Extension", "SBC (200)", "Coverage of 90% intervals (100)", "Least contraction")
    for name, arguments in further.items():
        seed = next(seeds)
        table = cp.validation.recovery(**arguments, replicates=100, seed=2000 + seed, progressbar=False).table
        coverage = f"{table['coverage'].min():.2f} to {table['coverage'].max():.2f}"
        print_row(
            name,
            calibrate(seed, 200, error_rate, **arguments),
            coverage,
            f"{table['contraction'].min():.2f} (`{table['contraction'].idxmin()}`)".replace(" | ", " \\| "),
        )
    truth = {
        "w_self": 0.95,
        "w_social": 0.93,
        "alpha_self": 3,
        "alpha_social": 2,
        "alpha_self_sd": 0.8,
        "alpha_self:symptoms": 0.04,
    }
    known = cp.validation.recovery(
        people(20),
        "ci_loops",
        "pooled",
        parameters=truth,
        formulas=SYMPTOMS,
        replicates=200,
        seed=3000,
        progressbar=False,
    )
    print(f"\nA known symptom slope of 0.04. {known.runs}\n{known.table.loc['alpha_self_slope[symptoms]']}")


if __name__ == "__main__":
    main()
