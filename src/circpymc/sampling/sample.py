"""Drawing from a model's posterior until the draws pass their checks."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from circpymc import limits
from circpymc.accelerator.inputs import Key
from circpymc.assembly.model import Model
from circpymc.models.responses import Observed
from circpymc.progress import SILENT, Progress
from circpymc.sampling.convergence import FOR_FITS, FOR_REPLICATES, Convergence, diagnose
from circpymc.sampling.nuts import Chains, run_nuts
from circpymc.sampling.posterior import Posterior
from circpymc.sampling.settings import Run, Settings, child_seed

_DRAWS_FOR_COORDINATES = 1000
# NUTS stops when the many participants' effects turn, before the spreads have moved far. So trajectories
# get a fixed length, unless the pilot's long ones or a high target_accept show that it would be too short.
_FIXED_DEPTH = 5
_FIXED_UP_TO_ACCEPT = 0.9


class Sample(NamedTuple):
    """Posterior draws. Arrays of `state` and `values` have the shape (length, chains × draws)."""

    state: Mapping[Key, np.ndarray]
    values: Mapping[str, np.ndarray]
    statistics: Mapping[str, np.ndarray]
    run: Run
    convergence: Convergence


def sample(
    model: Model,
    observed: Observed,
    settings: Settings,
    progress: Progress = SILENT,
    *,
    keep: np.ndarray | None = None,
    is_replicate: bool = False,
) -> Sample:
    """Sample a model given each trial's observed, leaving out any trials not in `keep`.

    A replicate, one of many simulated fits, takes fewer draws and meets a looser standard, which
    is not applied to participants' own values.
    """
    run = settings.first_attempt(500 if is_replicate else 2000 if model.structure.effects else 1000)
    if not model.structure.keys:
        return Sample({}, {}, {}, replace(run, draws=1, tune=0, chains=1), diagnose({}, {}, FOR_FITS))
    limits.check_limit(
        "stored values",
        stored_values(model, run),
        limits.STORED_VALUES,
        "Ask for fewer draws, warm-up draws or chains.",
    )
    draw = _with_kernel(model, observed, keep, run, progress) if run.sampler == "nutpie" else _with_other_sampler(model)
    kept, missing = None, run.draws
    while True:
        progress.stage("sampling" if run.attempt == 1 else "sampling again" if kept is None else "sampling further")
        state, every = draw(replace(run, draws=missing, seed=child_seed(run.seed, run.attempt)))
        state, statistics = _joined(kept, Chains(state, _thinned(every, run.thin)), run.chains)
        progress.stage("checking convergence")
        values = model.report(state)
        convergence = _check(model, values, every, is_replicate=is_replicate)
        following = None if convergence.ok else settings.next_attempt(run, convergence)
        if following is None or stored_values(model, following) > limits.STORED_VALUES:
            return Sample(state, values, statistics, run, convergence)
        # Draws that were only too few are thinned as the next run will be, and keep their place in each chain.
        worth = run.draws * run.thin // following.thin if convergence.is_only_short else 0
        kept = _spaced(Chains(state, statistics), run, worth) if worth else None
        run, missing = following, run.draws - worth
        del state, values


def _spaced(drawn: Chains, run: Run, draws: int) -> Chains:
    """Some evenly spaced draws of each chain."""
    chosen = np.arange(draws) * run.draws // draws
    return Chains(
        {key: each.reshape(-1, run.chains, run.draws)[..., chosen] for key, each in drawn.values.items()},
        {name: each[:, chosen] for name, each in drawn.statistics.items()},
    )


def _joined(earlier: Chains | None, later: Chains, chains: int) -> Chains:
    """Each chain's later draws, after those that `_spaced` kept of it."""
    if earlier is None:
        return later
    return Chains(
        {
            key: np.dstack([earlier.values[key], each.reshape(len(each), chains, -1)]).reshape(len(each), -1)
            for key, each in later.values.items()
        },
        {name: np.hstack([earlier.statistics[name], each]) for name, each in later.statistics.items()},
    )


def _check(
    model: Model, values: Mapping[str, np.ndarray], statistics: Mapping[str, np.ndarray], *, is_replicate: bool = False
) -> Convergence:
    """Diagnose what `Model.report` gave."""
    labelled = {
        label: draws.reshape(len(statistics["energy"]), -1)
        for each in (model.headline if is_replicate else model.quantities)
        for label, draws in zip(model.labels(each), values[each.name], strict=True)
    }
    return diagnose(labelled, statistics, FOR_REPLICATES if is_replicate else FOR_FITS)


def _thinned(statistics: Mapping[str, np.ndarray], thin: int) -> dict[str, np.ndarray]:
    """The statistics of the draws that are kept, which inherit the divergences of those that are not."""
    diverging = statistics["diverging"].reshape(len(statistics["diverging"]), -1, thin).any(axis=2)
    return {name: values[:, ::thin] for name, values in statistics.items()} | {"diverging": diverging}


def stored_values(model: Model, run: Run) -> int:
    """How many numbers a run holds at once: the sampler's, and the draws that are kept of them."""
    return sum(model.regression.sizes.values()) * run.chains * (run.draws * (1 + run.thin) + run.tune)


def _with_kernel(
    model: Model, observed: Observed, keep: np.ndarray | None, first: Run, progress: Progress
) -> Callable[[Run], Chains]:
    """A sampler that fits its coordinates to a short pilot run, and afterwards to its last run."""
    progress.stage("compiling")
    posterior = Posterior.of(model, observed, keep)
    kernel, seen, depth = posterior.kernel(), None, None
    if model.structure.effects:
        progress.stage("choosing coordinates")
        pilot = replace(first, tune=150, draws=150, chains=2, target_accept=0.8, seed=child_seed(first.seed, 0))
        seen, statistics = run_nuts(kernel, posterior.start, pilot, progress.advance)
        depth = _FIXED_DEPTH if np.median(statistics["tree_depth"]) <= _FIXED_DEPTH + 1 else None

    def draw(run: Run) -> Chains:
        nonlocal posterior, kernel, seen
        if seen is not None:
            posterior = posterior.recentred(seen)
            kernel = posterior.kernel()
        positions, statistics = run_nuts(
            kernel, posterior.start, run, progress.advance, depth if run.target_accept <= _FIXED_UP_TO_ACCEPT else None
        )
        if seen is not None:
            seen = positions[:, :: max(1, positions.shape[1] // _DRAWS_FOR_COORDINATES)].copy()
        return Chains(posterior.state(positions), statistics)

    return draw


def _with_other_sampler(model: Model) -> Callable[[Run], Chains]:
    from circpymc.sampling.other_samplers import run_other_sampler

    return partial(run_other_sampler, model)
