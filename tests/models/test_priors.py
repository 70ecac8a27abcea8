import numpy as np
import pytest
from bambi import Prior
from scipy import stats

import circpymc as cp
from tests import oracle
from tests.support import QUIET, draws_of, model_of

PRIORS = {
    "weak": ("weak", lambda p: stats.norm.pdf(oracle.link("p", p), 0, 1.5) / (p * (1 - p))),
    "textbook": ("textbook", stats.beta(2, 2).pdf),
    "own": ({"p": Prior("Beta", alpha=20, beta=3)}, stats.beta(20, 3).pdf),
    "narrower": ({"p": Prior("Uniform", lower=0.6, upper=0.7)}, stats.uniform(0.6, 0.1).pdf),
    "own bounds": (
        {"p": Prior("TruncatedNormal", mu=0.3, sigma=0.2, lower=0.1, upper=0.9)},
        stats.truncnorm(-1, 3, 0.3, 0.2).pdf,
    ),
    "truncated": ({"p": Prior("Gamma", alpha=3, beta=9, upper=1)}, stats.gamma(3, scale=1 / 9).pdf),
}


@pytest.mark.parametrize("case", PRIORS)
def test_posterior_and_prior_draws_match_quadrature(trials, case):
    (priors, density), trials = PRIORS[case], trials[:40]
    grid = np.linspace(0, 1, 4001)[1:-1]
    likelihood = np.exp(oracle.log_likelihood("pba", trials, {"p": grid[:, None]}).sum(axis=1))
    fit = cp.fit(trials, "pba", "pooled", priors=priors, draws=5000, **QUIET)
    prior = fit.model.report(fit.model.draw_prior(np.random.default_rng(0), 20_000))["p"][0]
    for draws, weights in ((draws_of(fit, "p"), density(grid) * likelihood), (prior, density(grid))):
        cdf = np.interp(np.quantile(draws, [0.1, 0.5, 0.9]), grid, np.cumsum(weights) / weights.sum())
        np.testing.assert_allclose(cdf, [0.1, 0.5, 0.9], atol=0.025)
    x = np.linspace(-30, 30, 60_001)
    on_link = fit.model.structure.blocks[0].prior.log_density(x, on_link_scale=True)
    assert np.trapezoid(np.exp(on_link), x) == pytest.approx(1, abs=3e-3)


def test_the_textbook_set_and_one_replacement(trials):
    model = model_of(trials, priors={"set": "textbook", "alpha_social": Prior("Uniform", lower=2, upper=3)})
    draws = {name: each[0] for name, each in model.report(model.draw_prior(np.random.default_rng(0), 4000)).items()}
    expected = {
        "w_self": stats.truncnorm(-1, 1, 0.75, 0.25),
        "alpha_self": stats.halfnorm(1),
        "alpha_social": stats.uniform(2, 1),
    }
    for name, distribution in expected.items():
        assert stats.kstest(draws[name], distribution.cdf).pvalue > 0.001


@pytest.mark.parametrize("eta", [None, 1, 5])
def test_correlations_have_the_lkj_marginal(trials, eta):
    model = model_of(trials, level="hierarchical", priors={"correlation": Prior("LKJ", eta=eta)} if eta else "weak")
    shape = (eta or 2) + 1
    for draws in model.report(model.draw_prior(np.random.default_rng(0), 4000))["correlation"]:
        assert stats.kstest((draws + 1) / 2, stats.beta(shape, shape).cdf).pvalue > 0.0005


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ("textbok", "'weak', 'textbook'"),
        ({"alpha_slef": Prior("Gamma", alpha=2, beta=1, lower=1)}, "Did you mean 'alpha_self'"),
        ({"w_self": Prior("Beta", alpha=2, beta=2)}, "lower=0.5, upper=1"),
        ({"set": "textbook", "alpha_self": Prior("HalfNormal", sigma=2)}, "adding lower=1"),
        ({"w_self_sd": Prior("Normal", mu=0, sigma=1)}, "adding lower=0"),
        ({"w_self_sd": Prior("HalfNormal", sigma=-1)}, "not valid"),
        ({"w_self_sd": Prior("HalfNormal", scale=1)}, "not valid"),
        ({"w_self_sd": Prior("Normal", mu=3, sd=0.001, lower=0)}, "has no 'sd'. Use 'mu', 'sigma'"),
        ({"w_self_sd": Prior("Exponential", rate=3)}, "has no 'rate'"),
        ({"w_self_sd": Prior("Gamma", alpha=2, beta=1, mu=9)}, "settled without 'mu'"),
        ({"w_self": Prior("sample")}, "prior family"),
        ({"w_self": 0.7}, "bambi.Prior"),
        ({"correlation": Prior("Normal", mu=0)}, "LKJ"),
    ],
)
def test_bad_priors(trials, priors, message):
    with pytest.raises(cp.InputError, match=message):
        cp.fit(trials, priors=priors)
