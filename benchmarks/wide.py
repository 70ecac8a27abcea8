"""Time each public function and command on three kinds of study: `make bench-wide`."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import circpymc as cp
from benchmarks.measuring import timed
from circpymc import analysis, plots, validation
from circpymc.inference.simulate import EXAMPLE_PARAMETERS
from circpymc.plots.style import to_bytes
from studies.shared import print_header, print_row

QUIET = {"seed": 1, "progressbar": False}


def simulated(size, *, is_distinct=False):
    """Two groups of `size`, on the marble design or with a new value of evidence on every trial."""
    frame = cp.design(participants={"control": size, "patient": size}).frame
    if is_distinct:
        own, others = np.random.default_rng(0).normal(0, 1.5, (2, len(frame)))
        frame = frame[["participant", "group"]].assign(lSelf=own, lOthers=others)
    return cp.simulate(frame, parameters=EXAMPLE_PARAMETERS, seed=1)


def command(*words):
    """Run the command line in a new process."""
    subprocess.run([sys.executable, "-m", "circpymc", *words], check=True, capture_output=True)


def seconds(trials, folder):
    """Each step's time, with nothing kept from the steps before it."""
    path, saved = folder / "trials.csv", folder / "fit.nc"
    trials.to_csv(path, index=False)
    times = {"`Study` from a file": timed(cp.Study, path)[0]}
    for level in ("pooled", "individual", "hierarchical"):
        times[f"`fit`, {level}"], fit = timed(cp.fit, trials, level=level, **QUIET)
    steps = {
        "`build_model`": lambda: cp.models.build_model(trials),
        "`predict`": fit.predict,
        "`simulate`": lambda: cp.simulate(fit),
        "`loo`": lambda: cp.loo(fit),
        "`loo_participants`": lambda: validation.loo_participants(fit, progressbar=False),
        "`ppc`": lambda: cp.ppc(fit),
        "`sensitivity`": lambda: validation.sensitivity(fit),
        "`describe`, `contrasts`, `marginal_effects`": lambda: (
            cp.describe(trials),
            cp.contrasts(fit),
            analysis.marginal_effects(fit),
        ),
        "`latent_signals`": lambda: analysis.latent_signals(fit),
        "`plots.psychometric`, drawn": lambda: to_bytes(plots.psychometric(fit, "group"), "png", 100),
        "`save`": lambda: fit.save(saved),
        "`load`": lambda: cp.load(saved),
        "`report`": lambda: cp.report(fit, folder / "report.html"),
        "`circpymc --help`": lambda: command("--help"),
        "`circpymc check`": lambda: command("check", path),
    }
    for name, step in steps.items():
        fit.cache.clear()
        times[name] = timed(step)[0]
    return times


def main():
    """Print one column for each study."""
    warnings.simplefilter("ignore", cp.ConvergenceWarning)
    studies = {
        "10 people": simulated(5),
        "750 people": simulated(375),
        "76 people, all evidence distinct": simulated(38, is_distinct=True),
    }
    with tempfile.TemporaryDirectory() as folder:
        seconds(simulated(2), Path(folder))  # Imports and compiling have their own rows in `make bench`.
        columns = [seconds(trials, Path(folder)) for trials in studies.values()]
    print_header("Seconds for", *studies)
    for name in columns[0]:
        print_row(name, *(f"{column[name]:.2g}" if column[name] < 10 else f"{column[name]:.0f}" for column in columns))


if __name__ == "__main__":
    main()
