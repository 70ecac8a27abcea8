import mpmath
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit, logit

import circpymc as cp
from circpymc.accelerator.computation import apply
from circpymc.models import wiener
from tests import oracle
from tests.support import QUIET, VALUES

DIFFUSIONS = [(0.0, 1.0), (1.3, 2.0), (-4.0, 0.6), (0.4, 5.0)]
DELAY = 0.3


def wiener_log_density(times, drift, boundary):
    import pytensor.tensor as pt

    arguments = [pt.as_tensor(np.float64(each)) for each in (drift, boundary, DELAY)]
    return apply(lambda time: wiener.log_density(time, *arguments), np.atleast_1d(np.asarray(times, float)))


def fourier_series(time, drift, boundary):
    """The density at the lower boundary, as an eigenfunction expansion summed in high precision."""
    with mpmath.workdps(700):
        t, pi = mpmath.mpf(time), mpmath.pi
        series = sum(
            k * mpmath.exp(-(k**2) * pi**2 * t / (2 * boundary**2)) * mpmath.sinpi(mpmath.mpf(k) / 2)
            for k in range(1, 1400, 2)
        )
        return float(mpmath.log(pi / boundary**2 * series) - drift * boundary / 2 - drift**2 * t / 2)


@pytest.mark.parametrize(("drift", "boundary"), DIFFUSIONS)
def test_the_wiener_density_matches_its_series_and_integrates_to_one(drift, boundary):
    times = np.array([0.005, 0.05, 0.15, 0.17, 0.6, 0.65, 3, 30])
    for side in (-1, 1):
        expected = [fourier_series(time, -side * drift, boundary) for time in times]
        np.testing.assert_allclose(wiener_log_density(side * (DELAY + times), drift, boundary), expected, rtol=1e-10)
    grid = np.geomspace(1e-5, 400, 20_001)
    upper, lower = (
        integrate.simpson(np.exp(wiener_log_density(side * (DELAY + grid), drift, boundary)), grid) for side in (1, -1)
    )
    assert upper + lower == pytest.approx(1, abs=1e-8)
    assert upper == pytest.approx(expit(drift * boundary), abs=1e-8)
    assert wiener_log_density(0.29, drift, boundary) == -np.inf


@pytest.mark.parametrize(("drift", "boundary"), DIFFUSIONS)
def test_wiener_draws_follow_the_density(drift, boundary):
    draws = wiener.draw(np.random.default_rng(0), *(np.full(40_000, each) for each in (drift, boundary, DELAY)))
    grid = np.geomspace(1e-5, 400, 20_001) + DELAY
    signed = np.r_[-grid[::-1], grid]
    cdf = integrate.cumulative_trapezoid(np.exp(wiener_log_density(signed, drift, boundary)), signed, initial=0)
    assert stats.kstest(draws, lambda x: np.interp(x, signed, cdf)).pvalue > 0.001


@pytest.mark.parametrize("sigma", [1.3, 0.05])
def test_ratings_are_normal_on_the_logit_and_censored_at_the_ends(trials, sigma):
    rating = np.resize([0, 0.004, 0.01, 0.02, 0.5, 0.73, 0.99, 1], len(trials))
    fit = cp.fit(cp.Study(trials.assign(rating=rating), rating="rating"), fixed=VALUES | {"sigma": sigma})
    normal, edge = stats.norm(oracle.belief("ci_loops", trials, VALUES), sigma), logit(0.99)
    expected = np.select(
        [rating <= 0.01, rating >= 0.99], [normal.logcdf(-edge), normal.logsf(edge)], normal.logpdf(logit(rating))
    )
    np.testing.assert_allclose(cp.loo(fit).elpd_i, expected, rtol=1e-9)
    assert "censor=0.01" in repr(fit)


RESPONSES = {
    "rating": ({"sigma": 0.8}, {"rating": "rating"}),
    "diffusion": ({"drift_scale": 0.7, "boundary": 1.6, "non_decision_time": 0.35}, {"response_time": "response_time"}),
}


@pytest.mark.parametrize("response", RESPONSES)
def test_a_response_is_recovered_and_goes_through_everything(trials, response, tmp_path):
    values, columns = RESPONSES[response]
    truth = VALUES | values
    study = cp.Study(cp.simulate(trials, response=response, parameters=truth, seed=1), **columns)
    fit = cp.fit(study, level="group", **QUIET)
    summary = fit.summary(0.999)
    for label, row in summary.iterrows():
        assert row["lower"] < truth[label.partition("[")[0]] < row["upper"]
    loaded = cp.load(fit.save(tmp_path / "fit.nc"))
    assert cp.ppc(loaded).passed
    assert not cp.loo(loaded).warning
    again, predicted = cp.simulate(fit, seed=2), fit.predict()
    if response == "diffusion":
        assert again["response_time"].mean() == pytest.approx(predicted["response_time"].mean(), rel=0.08)
    else:
        assert np.mean(again["rating"] > predicted["rating"]) == pytest.approx(0.5, abs=0.07)
    assert fit.specification.response.label in cp.report(loaded, tmp_path / "report.html").read_text()
    with pytest.raises(cp.InputError, match="cannot be compared"):
        cp.compare([fit, cp.fit(trials, "sba")])


def test_responses_need_their_columns_and_their_own_options(trials):
    with pytest.raises(cp.InputError, match="response_time="):
        cp.fit(trials, response="diffusion")
    with pytest.raises(cp.InputError, match="lapse applies to plain choices"):
        cp.simulate(trials, response="rating", lapse=True)


def test_an_anticipation_is_named_and_decides_no_ranking():
    truth = VALUES | {"drift_scale": 0.6, "boundary": 1.8, "non_decision_time": 0.35}
    trials = cp.simulate(cp.design(repetitions=6), response="diffusion", parameters=truth, seed=1)
    trials.loc[17, "response_time"] = 0.05
    fit = cp.fit(cp.Study(trials, response_time="response_time"), **QUIET)
    assert any("row 17 is far faster" in note for note in fit.notes)
    assert "quantile of response times" in cp.ppc(fit).verdict
    assert cp.loo(fit).warning
    comparison = cp.compare([cp.fit(fit.study, "simple_bayes", **QUIET), fit])
    assert comparison.best == fit.name
    assert comparison.table["elpd"].iloc[0] == pytest.approx(np.delete(cp.loo(fit).elpd_i.values, 17).sum())
    assert np.isfinite(comparison.by_group[["elpd", "dse"]]).all(axis=None)
    assert "omits trial 17" in comparison.verdict
    assert "clear." not in comparison.verdict
