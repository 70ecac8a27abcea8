"""Time whole fits, and each public function and command, on many kinds of study."""

import json
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import circpymc as cp
from benchmarks import cases
from benchmarks.measuring import in_new_process, peak_gigabytes, timed
from circpymc import analysis, plots, validation
from circpymc.cli.options import NOT_CONVERGED
from circpymc.data.study import as_study
from circpymc.plots.style import to_bytes
from studies.shared import QUIET, dots, faces, marbles, print_header, print_row, read_command, reversals, watched

_VOTES = partial(marbles, layout="marble_votes")
_BY_PAIR = dict.fromkeys(
    ["w_self", "w_social", "alpha_self", "alpha_social", "confidence_social", "bias"], "0 + group + (1 + group | pair)"
)
_ON_TRIAL = {"w_social": "0 + group + Trial + (1 | participant)"}
FITS = {
    "marbles": ("`ci_loops` on the marble study", marbles, {}),
    "simonsen": ("The Simonsen model", _VOTES, cases.SIMONSEN),
    "pairs": (
        "The same, with `(1 + group | pair)` on every parameter",
        _VOTES,
        cases.SIMONSEN | {"formulas": _BY_PAIR},
    ),
    "slope": ("A slope of `w_social` on `Trial`", marbles, {"formulas": _ON_TRIAL}),
    "distinct": ("76 simulated people, all evidence distinct", partial(cases.simulated, size=38, is_distinct=True), {}),
    "faces": ("The faces study, 663 people", faces, {}),
    "5000": ("5,000 simulated people", partial(cases.simulated, size=2500), {}),
}
STUDIES = {
    "steps_10": ("10 people", partial(cases.simulated, size=5)),
    "steps_marbles": ("Marbles", marbles),
    "steps_750": ("750 people", partial(cases.simulated, size=375)),
    "steps_distinct": ("76 people, all evidence distinct", FITS["distinct"][1]),
    "steps_reversals": ("Reversals", partial(reversals, confidence=cp.Scale("confidence", 1, 2))),
    "steps_dots": ("Dots", partial(dots, rating=cp.Scale("confidence", 0, 100, of_choice=True))),
    "steps_faces": ("Faces, 40 people", partial(faces, 40, response_time="rt", time_unit="ms")),
}


def time_fits(name, seeds):
    """Print each seed's seconds and whether it converged, and the peak memory. It runs in a process of its own."""
    _, make, options = FITS[name]
    study = as_study(make())
    cp.fit(study, **options, **QUIET, chains=1, draws=10, tune=10)  # It warms the cache.
    runs = []
    for seed in range(1, seeds + 1):
        seconds, fit = timed(cp.fit, study, seed=seed, **options, **QUIET)
        runs.append((seconds, fit.converged))
        print(f"[{name}, seed {seed}: {seconds:.1f} s, {fit.convergence}]", file=sys.stderr, flush=True)
        del fit
    print(json.dumps([runs, peak_gigabytes()]))


def command(*words):
    """Run the command line in a new process."""
    done = subprocess.run([sys.executable, "-m", "circpymc", *words], check=False, capture_output=True, text=True)
    if done.returncode not in (0, NOT_CONVERGED):
        raise SystemExit(done.stderr)


def steps(fit, folder):
    """Each function and command that is timed on a fit's study, by name."""
    study, saved, norms, trials = fit.study, folder / "fit.nc", folder / "norms.nc", folder / "trials.csv"
    first, second = fit.summary().index[:2]
    one_person = study.without(study.participants[1:])
    fit.save(saved)
    study.all_rows.to_csv(trials, index=False)
    found = {
        "read_trials": lambda: cp.read_trials(trials),
        "fit, pooled": lambda: cp.fit(study, level="pooled", seed=1, **QUIET),
        "fit, individual": lambda: cp.fit(study, level="individual", seed=1, **QUIET),
        "build_model": lambda: cp.models.build_model(study),
        "predict": fit.predict,
        "simulate": lambda: cp.simulate(fit),
        "loo": lambda: cp.loo(fit),
        "loo_participants": lambda: validation.loo_participants(fit, **QUIET),
        "ppc": lambda: cp.ppc(fit),
        "sensitivity": lambda: validation.sensitivity(fit),
        "describe": lambda: cp.describe(study),
        "marginal_effects": lambda: analysis.marginal_effects(fit),
        "latent_signals": lambda: analysis.latent_signals(fit),
        "influence": lambda: analysis.influence(fit),
        "hypothesis": lambda: cp.hypothesis(fit, f"{first} > {second}"),
        "robustness": lambda: cp.robustness(fit, ["floor"], **QUIET),
        "with_groups": lambda: fit.with_groups("prior", "log_prior"),
        "norms": lambda: fit.norms().save(norms),
        "score": lambda: fit.norms().score(one_person, **QUIET),
        "plots.psychometric": lambda: to_bytes(plots.psychometric(fit), "png", 100),
        "save": lambda: fit.save(saved),
        "load": lambda: cp.load(saved),
        "report": lambda: cp.report(fit, folder / "report.html"),
        "circpymc --help": lambda: command("--help"),
        "circpymc influence": lambda: command("influence", saved),
        "circpymc hypothesis": lambda: command("hypothesis", saved, f"{first} > {second}"),
    }
    if len(study.groups) > 1:
        found |= {
            "contrasts": lambda: cp.contrasts(fit, bayes_factors=True),
            "classification": lambda: analysis.classification(fit, folds=2, **QUIET),
            "circpymc check": lambda: command("check", trials),
            "circpymc analyze": lambda: command("analyze", trials, "--out", folder / "results", "--seed", "1"),
        }
    return found


def time_steps(name, only, skip):
    """Each step's time on the hierarchical `ci_loops` fit, with nothing kept from the steps before it."""
    seconds, fit = timed(cp.fit, as_study(STUDIES[name][1]()), seed=1, **QUIET)
    times = {"fit, hierarchical": seconds}
    with tempfile.TemporaryDirectory() as folder:
        for step, run in steps(fit, Path(folder)).items():
            if (step in only or not only) and step not in skip:
                fit.cache.clear()
                times[step] = timed(run)[0]
                print(f"[{name}, {step}: {times[step]:.3g} s]", file=sys.stderr, flush=True)
    return times


def _shown(seconds):
    return "" if seconds is None else f"{seconds:.2g}" if seconds < 10 else f"{seconds:.0f}"


def main():
    """Print a row for each fit, and then a column for each study."""
    asked = read_command(
        __doc__,
        [*FITS, *STUDIES],
        seeds=(1, "runs of each whole fit, of which the median is shown"),
        only=("", "the steps to time, between semicolons"),
        skip=("", "the steps to leave out"),
    )
    warnings.simplefilter("ignore", cp.ConvergenceWarning)
    if fits := [name for name in asked.parts if name in FITS]:
        print_header("Fit", "Seconds", "Converged", "Peak memory")
    for name in fits:
        runs, gigabytes = in_new_process(f"from benchmarks import wide; wide.time_fits({name!r}, {asked.seeds})")[1]
        seconds, converged = np.transpose(runs)
        print_row(
            FITS[name][0], _shown(np.median(seconds)), f"{converged.sum():.0f} of {len(runs)}", f"{gigabytes:.2f} GB"
        )
    if studies := [name for name in asked.parts if name in STUDIES]:
        only, skip = ([step for step in text.split(";") if step] for text in (asked.only, asked.skip))
        cp.fit(cases.simulated(size=2), draws=10, tune=10, **QUIET)  # Imports have their own rows in `make bench`.
        columns = [time_steps(name, only, skip) for name in watched(studies)]
        print_header("Seconds for", *(STUDIES[name][0] for name in studies))
        for step in dict.fromkeys(step for column in columns for step in column):
            print_row(f"`{step}`", *(_shown(column.get(step)) for column in columns))


if __name__ == "__main__":
    main()
