"""Each benchmark, as the rows that it adds to the table."""

import logging
import tempfile
from functools import cache, cached_property
from typing import NamedTuple

import arviz_stats
import numpy as np

import circpymc as cp
from benchmarks import plain_pymc, stan
from benchmarks.measuring import CHAINS, CORES, DRAWS, in_new_process, least_ess, rate, timed
from circpymc.inference.simulate import EXAMPLE_PARAMETERS
from studies.shared import MARBLES, require

_SETTINGS = {"chains": CHAINS, "cores": CORES, "progressbar": False}
_SAME_DRAWS = {"draws": DRAWS, "tune": DRAWS, **_SETTINGS}
_WHOLE_JOB = "import circpymc as cp; cp.loo(cp.fit({path!r}, **{arguments!r}))"
_SCALED_JOB = """
import json, re, time
import circpymc as cp
from circpymc.inference.simulate import EXAMPLE_PARAMETERS
design = cp.design(participants={{"control": {size}, "patient": {size}}}, repetitions={repetitions})
large = cp.simulate(design, parameters=EXAMPLE_PARAMETERS, seed=1)
del design
times = []
for data in [cp.read_trials({path!r})] * 4 + [large] * {repeats}:
    start = time.perf_counter()
    cp.loo(cp.fit(data, level={level!r}, seed=len(times), **{arguments!r}))
    times.append(time.perf_counter() - start)
# getrusage's peak would include that of the process which started this one.
kibibytes = int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
print(json.dumps([sorted(times[1:4])[1], sorted(times[4:])[{repeats} // 2], kibibytes * 1024 / 1e9]))
"""


class Row(NamedTuple):
    """One line of the table. `ratio` must reach `target`, or stay under it if that is negative."""

    work: str
    against: str
    ours: str
    theirs: str
    ratio: float
    target: float
    fits_memory: bool = True


def by_rate(work, against, ours, theirs, target):
    """A row of effective samples a second."""
    return Row(work, against, f"{rate(ours):,.3g} /s", f"{rate(theirs):,.3g} /s", rate(ours) / rate(theirs), target)


def by_time(work, against, ours, theirs, target):
    """A row of median times."""
    ours, theirs = np.median(ours), np.median(theirs)
    return Row(work, against, f"{ours:,.3g} s", f"{theirs:,.4g} s", theirs / ours, target)


class Benchmarks:
    """The benchmarks of one run, which share the baselines that they have in common."""

    def __init__(self, seeds):
        self.seeds, self.study = range(1, seeds + 1), cp.Study(require(MARBLES))
        self.our_runs = cache(self._our_runs)

    def _our_runs(self, study, agent, draws=DRAWS, **options):
        """Whole calls of `fit`, with the pilot run and the convergence checks."""
        options = {name: dict(value) if name == "formulas" else value for name, value in options.items()}
        cp.fit(study, agent, draws=10, tune=10, **_SETTINGS, **options)
        runs = []
        for seed in self.seeds:
            seconds, fit = timed(cp.fit, study, agent, draws=draws, tune=draws, seed=seed, **_SETTINGS, **options)
            names = [each.name for each in fit.model.quantities if each.kind in ("typical", "spread")]
            runs.append((seconds, least_ess(fit.idata.posterior[name] for name in names)))
        return runs

    @cached_property
    def stan_hierarchical(self):
        """Stan's time to compile, and its runs."""
        return stan.compile_program("hierarchical_cells", afresh=True), [
            stan.sample("hierarchical_cells", self.study, seed) for seed in self.seeds
        ]

    def _whole_job(self, **environment):
        arguments = {"level": "pooled", "priors": "textbook"} if environment.pop("pooled", False) else {}
        return in_new_process(_WHOLE_JOB.format(path=str(MARBLES), arguments=arguments | _SAME_DRAWS), **environment)[0]

    def stan(self):
        """The hierarchical model against tuned Stan."""
        compiling, runs = self.stan_hierarchical
        yield by_rate(
            "Hierarchical `ci_loops`, ESS a second",
            "`hierarchical_cells.stan`",
            self.our_runs(self.study, "ci_loops"),
            runs,
            20,
        )
        sampling = np.array(runs)[:, 0]
        yield by_time(
            "New process: import, read, hierarchical fit, LOO",
            "Stan's sampling",
            [self._whole_job() for _ in self.seeds],
            sampling,
            5,
        )
        with tempfile.TemporaryDirectory() as empty:
            first = self._whole_job(PYTENSOR_FLAGS=f"base_compiledir={empty}")
        yield by_time("The same, first run ever", "Stan's compiling and sampling", first, compiling + sampling, 3)

    def stan_trials(self):
        """A whole pooled job against the Stan program that users write."""
        ours = [self._whole_job(pooled=True) for _ in range(4)][1:]
        yield by_time(
            "New process: import, read, pooled fit, LOO",
            "`pooled_trials.stan`'s sampling",
            ours,
            stan.sample("pooled_trials", self.study, 1)[0],
            30,
        )

    def stan_pooled(self):
        """A further pooled fit against tuned Stan."""
        cp.fit(cp.example_study(), level="pooled", priors="textbook", **_SAME_DRAWS)
        frame = cp.read_trials(MARBLES)
        ours = [
            timed(cp.fit, frame, level="pooled", priors="textbook", seed=seed, **_SAME_DRAWS)[0] for seed in self.seeds
        ]
        yield by_time(
            "A further pooled fit",
            "`pooled_cells.stan`'s sampling",
            ours,
            [stan.sample("pooled_cells", self.study, seed)[0] for seed in self.seeds],
            2,
        )

    def pymc(self):
        """The chapter's two circular agents against plain PyMC."""
        for agent, target in (("ci_loops", 10), ("ci_full", 4)):
            theirs = plain_pymc.sample(plain_pymc.choices(self.study, agent), self.seeds[:2], DRAWS)
            yield by_rate(
                f"Hierarchical `{agent}`, ESS a second",
                "plain PyMC + nutpie",
                self.our_runs(self.study, agent),
                theirs,
                target,
            )

    def loo(self):
        """LOO against ArviZ, which cannot take the trials whose likelihood is constant."""

        def with_arviz(fit):
            tree = fit.with_log_likelihood()
            varies = np.ptp(tree["log_likelihood"]["choice"].values, axis=(0, 1)) > 1e-9
            tree["log_likelihood"] = tree["log_likelihood"].dataset.isel(trial=varies)
            return arviz_stats.loo(tree, pointwise=True)

        for level, target in (("pooled", 30), ("hierarchical", 4)):
            fits = [cp.fit(self.study, level=level, seed=seed, **_SAME_DRAWS) for seed in self.seeds[:2]]
            ours, theirs = ([timed(function, fit)[0] for fit in fits] for function in (cp.loo, with_arviz))
            yield by_time(f"`loo`, {level}", "per-trial log-likelihood and `az.loo`", ours, theirs, target)

    def sbc(self):
        """SBC against simuk, whose time is scaled up from five replicates after a first."""
        import simuk

        logging.disable(logging.CRITICAL)
        study = cp.Study(cp.simulate(cp.design(repetitions=6), level="pooled", seed=1))
        sampling = {"draws": 500, "tune": 500, "chains": CHAINS}

        def with_simuk(replicates):
            options = sampling | {"cores": CORES, "nuts_sampler": "nutpie"}
            simuk.SBC(
                plain_pymc.pooled_trials(study),
                num_simulations=replicates,
                sample_kwargs=options,
                seed=1,
                progress_bar=False,
            ).run_simulations()

        with_simuk(1)
        ours = timed(cp.sbc, study, replicates=300, seed=1, **sampling, cores=CORES, progressbar=False)[0]
        yield by_time("Pooled SBC, 300 replicates of 210 trials", "simuk", ours, timed(with_simuk, 5)[0] * 60, 50)

    def scale(self):
        """Large studies against our own time for the real one, with default settings."""
        cases = [
            (
                "750 participants, hierarchical fit and LOO",
                {"size": 375, "repetitions": 3, "level": "hierarchical", "repeats": 3},
                18,
                2,
            ),
            (
                "1,000,300 trials, pooled fit and LOO",
                {"size": 5, "repetitions": 2858, "level": "pooled", "repeats": 3},
                3,
                1,
            ),
        ]
        for work, sizes, target, memory in cases:
            usual, large, gigabytes = in_new_process(
                _SCALED_JOB.format(path=str(MARBLES), arguments=_SETTINGS, **sizes)
            )[1]
            yield Row(
                work,
                f"the real study; under {memory} GB",
                f"{large:.3g} s, {gigabytes:.2f} GB",
                f"{usual:.3g} s",
                large / usual,
                -target,
                gigabytes < memory,
            )

    def extensions(self):
        """Formulas and responses against plain PyMC, on 20 simulated people with 500 + 500 draws."""
        frame = cp.design(participants={"control": 10, "patient": 10}).frame
        symptoms = np.random.default_rng(0).normal(50, 10, 20)
        frame["symptoms"] = symptoms[frame["participant"] - 1]

        def simulated(values, columns, **options):
            truth = EXAMPLE_PARAMETERS | values | {f"{name}_sd": 0.2 for name in values}
            return cp.Study(cp.simulate(frame, parameters=truth, seed=1, **options), **columns)

        plain, lapsing = simulated({}, {}), simulated({"bias": 0.2, "lapse": 0.05}, {}, bias=True, lapse=True)
        rated = simulated({"sigma": 1}, {"rating": "rating"}, response="rating")
        timing = simulated(
            {"drift_scale": 0.6, "boundary": 1.8, "non_decision_time": 0.3},
            {"response_time": "response_time"},
            response="diffusion",
        )
        formula = {"formulas": (("alpha_self", "0 + group + symptoms + (1 | participant)"),)}
        cases = {
            "A symptom slope": (plain, formula, plain_pymc.choices(plain, "ci_loops", symptoms=symptoms)),
            "Choices with bias and lapse": (
                lapsing,
                {"bias": True, "lapse": True},
                plain_pymc.choices(lapsing, "ci_loops", bias=True, lapse=True),
            ),
            "Ratings": (rated, {}, plain_pymc.ratings(rated)),
            "Response times": (timing, {}, plain_pymc.response_times(timing)),
        }
        for name, (study, options, model) in cases.items():
            ours = self.our_runs(study, "ci_loops", 500, **options)
            yield by_rate(
                f"{name}, ESS a second", "plain PyMC + nutpie", ours, plain_pymc.sample(model, self.seeds[:2], 500), 2
            )

    def simonsen(self):
        """The five-source model against plain PyMC, with 300 + 300 draws."""
        study, options = cp.Study(MARBLES, layout="marble_votes"), {"alpha_floor": 0, "bias": True}
        theirs = plain_pymc.sample(plain_pymc.choices(study, "ci_full", **options), self.seeds[:1], 300)
        yield by_rate(
            "The Simonsen model, ESS a second",
            "plain PyMC + nutpie",
            self.our_runs(study, "ci_full", 300, **options),
            theirs,
            2,
        )
