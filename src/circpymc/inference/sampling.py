"""Drawing from a model's posterior until the draws pass their checks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from circpymc import limits
from circpymc.graphs.inputs import Key
from circpymc.inference.convergence import FOR_FITS, FOR_REPLICATES, Convergence, diagnose
from circpymc.inference.nuts import Chains, run_nuts
from circpymc.inference.posterior import Posterior
from circpymc.inference.settings import Run, Settings, child_seed
from circpymc.models.model import Model
from circpymc.progress import SILENT, Progress

_PILOT = {"tune": 150, "draws": 150, "chains": 2, "target_accept": 0.8}


class Sample(NamedTuple):
    """Posterior draws. Arrays of `state` and `values` have the shape (length, chains × draws)."""

    state: Mapping[Key, np.ndarray]
    values: Mapping[str, np.ndarray]
    statistics: Mapping[str, np.ndarray]
    run: Run
    convergence: Convergence


def sample(
    model: Model,
    outcome: np.ndarray,
    settings: Settings,
    progress: Progress = SILENT,
    *,
    keep: np.ndarray | None = None,
    is_replicate: bool = False,
) -> Sample:
    """Sample a model given each trial's outcome, leaving out any trials not in `keep`.

    A replicate, one of many simulated fits, takes fewer draws and meets a looser standard, which
    is not applied to participants' own values.
    """
    run = settings.first_attempt(500 if is_replicate else 2000 if model.structure.effects else 1000)
    if not model.structure.keys:
        return Sample({}, {}, {}, replace(run, draws=1, tune=0, chains=1), diagnose({}, {}, FOR_FITS))
    limits.check_limit("stored values", stored_values(model, run), limits.STORED_VALUES, "Ask for fewer draws or chains.")
    posterior = _prepare(model, outcome, keep, run, progress) if run.sampler == "nutpie" else None
    while True:
        progress.stage("sampling" if run.attempt == 1 else "sampling again, more carefully")
        state, statistics = _draw(model, posterior, run, progress)
        progress.stage("checking convergence")
        values = model.report(state)
        convergence = check(model, values, statistics, is_replicate=is_replicate)
        following = None if convergence.ok else settings.next_attempt(run, convergence)
        if following is None or stored_values(model, following) > limits.STORED_VALUES:
            return Sample(state, values, statistics, run, convergence)
        run = following
        del state, values


def check(model: Model, values: Mapping[str, np.ndarray], statistics: Mapping[str, np.ndarray], *, is_replicate: bool = False) -> Convergence:
    """Diagnose what `Model.report` gave."""
    has_typical = any(each.kind == "typical" for each in model.quantities)
    checked = [each for each in model.quantities if not (is_replicate and has_typical and each.kind == "participant")]
    labelled = {
        label: draws.reshape(statistics["energy"].shape)
        for each in checked
        for label, draws in zip(model.labels(each), values[each.name], strict=True)
    }
    return diagnose(labelled, statistics, FOR_REPLICATES if is_replicate else FOR_FITS)


def stored_values(model: Model, run: Run) -> int:
    """How many numbers a fit will hold: the state, and as many again on the natural scale."""
    return 2 * sum(model.regression.sizes.values()) * run.chains * run.draws


def _prepare(model: Model, outcome: np.ndarray, keep: np.ndarray | None, run: Run, progress: Progress) -> Posterior:
    progress.stage("compiling")
    posterior = Posterior.of(model, outcome, keep)
    kernel = posterior.kernel()
    if not model.structure.effects:
        return posterior
    progress.stage("tuning the parameterisation")
    pilot = run_nuts(kernel, posterior.start, replace(run, **_PILOT, seed=child_seed(run.seed, 0)), progress.advance)  # type: ignore[arg-type]
    return posterior.recentred(pilot.values)


def _draw(model: Model, posterior: Posterior | None, run: Run, progress: Progress) -> Chains:
    seeded = replace(run, seed=child_seed(run.seed, run.attempt))
    if posterior is None:
        from circpymc.inference.other_samplers import run_other_sampler

        return run_other_sampler(model, seeded)
    positions, statistics = run_nuts(posterior.kernel(), posterior.start, seeded, progress.advance)
    return Chains(posterior.state(positions), statistics)
