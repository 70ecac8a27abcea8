"""The same posteriors, written as a PyMC user would write them, with α ≥ 1."""

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

from benchmarks.measuring import CORES, Run, timed

_CIRCULAR = {"w_self": (1, 1.5), "w_social": (1, 1.5), "alpha_self": (0, 1.5), "alpha_social": (0, 1.5)}


def _transform(evidence, link_weight):
    return 2 * pt.arctanh(pm.math.sigmoid(link_weight) * pt.tanh(evidence / 2))


def _cells(study, collapse):
    columns = {
        f"{field}_{name}": values for name, source in study.evidence.items() for field, values in source.arrays.items()
    }
    frame = pd.DataFrame(columns | {"person": study.participant.codes.astype(int)})
    if not collapse:
        return frame
    return (
        frame.assign(red=study.observed["choice"].astype(int))
        .groupby(list(frame))["red"]
        .agg(red="sum", trials="size")
        .reset_index()
    )


def _population(priors, groups, people):
    """Each group's values, and each person's non-centred, correlated effects."""
    mean, sd = np.transpose(list(priors.values()))
    mu = pm.Normal("mu", mean, sd, shape=(groups, len(priors)))
    cholesky, _, _ = pm.LKJCholeskyCov(
        "cholesky", n=len(priors), eta=2, sd_dist=pm.HalfNormal.dist(1, shape=len(priors))
    )
    return mu, pm.Normal("z", shape=(people, len(priors))) @ cholesky.T


def _people(study, priors):
    mu, effects = _population(priors, len(study.groups), len(study.participants))
    values = mu[study.group_of_participant] + effects
    return {name: values[:, i] for i, name in enumerate(priors)}


def _belief(study, cells, values, agent):
    person, evidence, weights, loops = cells["person"].to_numpy(), [], [], []
    for name, source in study.evidence.items():
        evidence.append(cells[f"log_odds_{name}"].to_numpy())
        weights.append(values[f"w_{source.role}"][person])
        loops.append(_transform((1 + pt.exp(values[f"alpha_{source.role}"]))[person] * evidence[-1], weights[-1]))
    if agent == "ci_loops":
        return sum(loops)
    return sum(_transform(each + sum(loops), weight) for each, weight in zip(evidence, weights, strict=True))


def choices(study, agent, *, bias=False, lapse=False, symptoms=None):
    """A Binomial on each participant's evidence cells."""
    cells, priors = _cells(study, collapse=True), dict(_CIRCULAR)
    wanted = {"bias": ((0, 1), bias), "lapse": ((-3, 1), lapse)}
    priors |= {name: prior for name, (prior, is_wanted) in wanted.items() if is_wanted}
    with pm.Model() as model:
        values, person = _people(study, priors), cells["person"].to_numpy()
        if symptoms is not None:
            values["alpha_self"] += pm.Deterministic("slope", pm.Normal("per_sd") / symptoms.std()) * (
                symptoms - symptoms.mean()
            )
        logit = _belief(study, cells, values, agent) + (values["bias"][person] if bias else 0)
        rate = pm.math.sigmoid(values["lapse"])[person] if lapse else None
        chance = {"p": rate / 2 + (1 - rate) * pm.math.sigmoid(logit)} if lapse else {"logit_p": logit}
        pm.Binomial("red", cells["trials"].to_numpy(), **chance, observed=cells["red"].to_numpy())
    return model


def carried_belief(given):
    """`carried_belief.stan`'s model on that program's data: a `scan` over steps, with the sequences side by side."""
    with pm.Model() as model:
        mu, effects = _population(_CIRCULAR, given["C"], given["P"])
        link = mu[given["condition"] - 1] + effects[given["person"] - 1]
        trust, alpha = pm.math.sigmoid(link[:, 0]), 1 + pt.exp(link[:, 2])
        beliefs = pytensor.scan(
            lambda news, belief, trust, alpha: 2 * pt.arctanh(trust * pt.tanh(alpha * belief / 2)) + news,
            sequences=_transform((1 + pt.exp(link[:, 3])) * given["evidence"], link[:, 1]),
            outputs_info=pt.zeros(given["S"]),
            non_sequences=[trust, alpha],
            return_updates=False,
        )
        pm.Bernoulli("choice", logit_p=beliefs, observed=given["choice"])
    return model


def pooled_trials(study):
    """One Bernoulli for each trial, which simuk needs."""
    cells = _cells(study, collapse=False).assign(person=0)
    with pm.Model() as model:
        values = {name: pm.Normal(name, *prior)[None] for name, prior in _CIRCULAR.items()}
        pm.Bernoulli(
            "red", logit_p=_belief(study, cells, values, "ci_loops"), observed=study.observed["choice"].astype(int)
        )
    return model


def sample(model, seeds, length, **tuning):
    """A run for each seed. Compiling is not counted. Only people's effects are jittered, as far starts stall."""
    compiled, runs = nutpie.compile_pymc_model(model, jitter_rvs={model["z"]}), []
    settings = length._asdict() | tuning | {"cores": CORES, "progress_bar": False, "save_warmup": False}
    for seed in seeds:
        seconds, trace = timed(nutpie.sample, compiled, seed=seed, **settings)
        found = {name: each.values for name, each in trace.posterior.data_vars.items()}
        runs.append(Run.of(seconds, found["mu"], found["cholesky_stds"], found["cholesky_corr"], found.get("slope")))
    return runs
