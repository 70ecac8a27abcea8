"""A methods paragraph, built from what was run."""

from circpymc.assembly.describing import describe_options, describe_priors
from circpymc.data.evidence import Counts, Encoding, LogOdds, Probability, Proportion
from circpymc.errors import counted
from circpymc.inference.result import Fit
from circpymc.reporting.sections import Contents
from circpymc.validation.loo import loo
from circpymc.validation.ppc import ppc


def methods(contents: Contents) -> str:
    """Describe the data, models, sampling and checks behind a report."""
    best, fits = contents.best, contents.ranked
    study, versions = best.study, best.versions
    sentences = [
        f"We analysed {study.description}"
        + (f", after leaving out {counted(study.left_out, 'trial')} with no response." if study.left_out else "."),
        " ".join(f"The source '{name}' was {_encoding(source)}." for name, source in study.columns.sources.items()),
        f"We fitted {_models(fits)} to the {best.specification.response.label}, with circpymc {versions['circpymc']} "
        f"(PyMC {versions['pymc']}, nutpie {versions['nutpie']}, arviz-stats {versions['arviz-stats']}).",
    ]
    for name, fit in contents.featured.items():
        lead = "The results reported in full" if fit is best else "The group contrasts"
        options = describe_options(fit.model).replace("\n", "; ")
        sentences.append(f"{lead} are those of {name}" + (f" ({options})." if options else "."))
        if fit.state:
            sentences += [
                f"Its priors were the '{fit.specification.prior_set}' "
                f"set{', with changes' if fit.specification.priors else ''}: {'; '.join(describe_priors(fit.model))}.",
                f"It was sampled by NUTS, in {fit.run}.",
            ]
    return " ".join([*sentences, _convergence(fits), *_checks(contents)])


def _encoding(source: Encoding) -> str:
    smoothed = "turned into log-odds as log((k + 1/2) / (n - k + 1/2))"
    match source:
        case Proportion():
            repeated = f", each counted {source.times} times" if source.times > 1 else ""
            return f"a count among {source.n} items{repeated}, {smoothed}"
        case Counts():
            return f"a count, {smoothed}"
        case Probability():
            return f"a probability, held within {source.clip:g} of 0 and 1"
        case LogOdds():
            return "given in log-odds"
    return f"coded vote by vote, each taken to be right with probability {source.reliability:g}"


def _models(fits: dict[str, Fit]) -> str:
    levels: dict[str, list[str]] = {}
    for fit in fits.values():
        levels.setdefault(fit.specification.agent.label, []).append(
            fit.specification.level if fit.state else "no free parameters"
        )
    return "; ".join(f"{label} ({', '.join(dict.fromkeys(each))})" for label, each in levels.items())


def _convergence(fits: dict[str, Fit]) -> str:
    sampled = [fit.convergence for fit in fits.values() if fit.state]
    if not sampled:
        return "No model had free parameters, so nothing was sampled."
    if failed := [name for name, fit in fits.items() if not fit.converged]:
        return f"The sampling of {', '.join(failed)} did NOT converge."
    r_hat, ess = (
        max(each.table["r_hat"].max() for each in sampled),
        min(each.table["ess_bulk"].min() for each in sampled),
    )
    return f"All sampling converged (R-hat at most {r_hat:.3f}, bulk ESS at least {ess:,.0f}, no divergences)."


def _checks(contents: Contents) -> list[str]:
    result = loo(contents.best)
    high, left = (int((k > result.good_k).sum()) for k in (result.influence_pareto_k, result.pareto_k))
    sentences = [
        "Predictive accuracy was estimated by Pareto-smoothed importance sampling, leaving out one trial at a time"
        + (
            f"; in the reported model, {high - left} of {counted(high, 'trial')} with a high Pareto k were recomputed "
            "by integration or refitting."
            if high
            else "."
        ),
        f"Predictive checks used {len(ppc(contents.best).replicates):,} simulated studies.",
    ]
    if any(fit.state for fit in contents.featured.values()):
        sentences.append(
            "Prior sensitivity was assessed by power-scaling. Estimates are posterior medians with 90% equal-tailed "
            "intervals."
        )
    if contents.levels:
        sentences.append(
            "Group contrasts were computed at the group and hierarchical levels under the same priors; a "
            "hierarchical group value is that of its typical participant."
        )
    return sentences + [
        f"Simulation-based calibration of {each.name} used {len(each.runs.table)} replicates."
        for each in contents.calibrations
    ]
