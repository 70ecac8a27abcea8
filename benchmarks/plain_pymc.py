"""The same posteriors, written as a PyMC user would write them."""

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from benchmarks.measuring import CHAINS, CORES, least_ess, timed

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


def _people(study, priors):
    """Non-centred, correlated effects around each group's value."""
    mean, sd = np.transpose(list(priors.values()))
    mu = pm.Normal("mu", mean, sd, shape=(len(study.groups), len(priors)))
    cholesky, _, _ = pm.LKJCholeskyCov(
        "cholesky", n=len(priors), eta=2, sd_dist=pm.HalfNormal.dist(1, shape=len(priors))
    )
    values = mu[study.group_of_participant] + pm.Normal("z", shape=(len(study.participants), len(priors))) @ cholesky.T
    return {name: values[:, i] for i, name in enumerate(priors)}


def _belief(study, cells, values, agent, floor):
    person, evidence, weights, loops = cells["person"].to_numpy(), [], [], []
    for name, source in study.evidence.items():
        evidence.append(cells[f"log_odds_{name}"].to_numpy())
        weights.append(values[f"w_{source.role}"][person])
        if source.confidence is not None:
            weights[-1] += values["confidence"][person] * cells[f"confidence_{name}"].to_numpy()
        loops.append(_transform((floor + pt.exp(values[f"alpha_{source.role}"]))[person] * evidence[-1], weights[-1]))
    if agent == "ci_loops":
        return sum(loops)
    return sum(_transform(each + sum(loops), weight) for each, weight in zip(evidence, weights, strict=True))


def choices(study, agent, *, alpha_floor=1, bias=False, lapse=False, symptoms=None):
    """A Binomial on each participant's evidence cells."""
    cells, priors = _cells(study, collapse=True), dict(_CIRCULAR)
    wanted = {"confidence": ((0, 1), len(study.evidence) > 2), "bias": ((0, 1), bias), "lapse": ((-3, 1), lapse)}
    priors |= {name: prior for name, (prior, is_wanted) in wanted.items() if is_wanted}
    with pm.Model() as model:
        values, person = _people(study, priors), cells["person"].to_numpy()
        if symptoms is not None:
            values["alpha_self"] += pm.Normal("slope") * (symptoms - symptoms.mean()) / symptoms.std()
        logit = _belief(study, cells, values, agent, alpha_floor) + (values["bias"][person] if bias else 0)
        rate = pm.math.sigmoid(values["lapse"])[person] if lapse else None
        chance = {"p": rate / 2 + (1 - rate) * pm.math.sigmoid(logit)} if lapse else {"logit_p": logit}
        pm.Binomial("red", cells["trials"].to_numpy(), **chance, observed=cells["red"].to_numpy())
    return model


def ratings(study):
    """A censored normal on each trial's logit."""
    cells, edge = _cells(study, collapse=False), np.log(99)
    logit = np.log(study.observed["rating"] / (1 - study.observed["rating"]))
    with pm.Model() as model:
        values = _people(study, _CIRCULAR | {"sigma": (0, 1)})
        normal = pm.Normal.dist(
            _belief(study, cells, values, "ci_loops", 1), pt.exp(values["sigma"])[cells["person"].to_numpy()]
        )
        pm.Censored(
            "rating", normal, -edge, edge, observed=np.where(np.abs(logit) > edge - 1e-9, np.sign(logit) * edge, logit)
        )
    return model


def response_times(study):
    """PyMC has no Wiener density, so this borrows circpymc's, as an ordinary PyTensor graph."""
    from circpymc.models.wiener import log_density

    cells, times = _cells(study, collapse=False), study.observed["response_time"]
    priors = _CIRCULAR | {"drift_scale": (0, 1), "boundary": (0, 1), "delay": (np.log(0.3), 0.5)}
    with pm.Model() as model:
        values = _people(study, priors)
        scale, boundary, delay = (pt.exp(values[name])[cells["person"].to_numpy()] for name in list(priors)[4:])
        signed = pt.as_tensor(times * (2 * study.observed["choice"] - 1))
        pm.Potential(
            "times", log_density(signed, scale * _belief(study, cells, values, "ci_loops", 1), boundary, delay)
        )
    start = np.zeros((len(study.groups), len(priors)))
    start[:, -1] = np.log(times.min()) - 4
    model.set_initval(model["mu"], start)
    return model


def pooled_trials(study):
    """One Bernoulli for each trial, which simuk needs."""
    cells = _cells(study, collapse=False).assign(person=0)
    with pm.Model() as model:
        values = {name: pm.Normal(name, *prior)[None] for name, prior in _CIRCULAR.items()}
        pm.Bernoulli(
            "red", logit_p=_belief(study, cells, values, "ci_loops", 1), observed=study.observed["choice"].astype(int)
        )
    return model


def sample(model, seeds, draws):
    """Return the seconds and least ESS of each seed's sampling. Compiling is not counted."""
    compiled, runs = nutpie.compile_pymc_model(model), []
    for seed in seeds:
        seconds, trace = timed(
            nutpie.sample,
            compiled,
            draws=draws,
            tune=draws,
            chains=CHAINS,
            cores=CORES,
            seed=seed,
            progress_bar=False,
            save_warmup=False,
        )
        runs.append((seconds, least_ess(trace.posterior[name] for name in ("mu", "cholesky_stds"))))
    return runs
