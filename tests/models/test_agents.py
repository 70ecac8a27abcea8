from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

import circpymc as cp
from circpymc.models import AGENTS, Agent, Parameter
from tests import oracle
from tests.support import QUIET, VALUES, draws_of


def predicted(data, agent, values, **options):
    """P(red) with every parameter fixed."""
    return cp.fit(data, agent, "pooled", fixed=values, **options).predict()["p_red"].to_numpy()


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ("simple_bayes", 0.5),
        ("weighted_bayes", 0.372880),
        ("ci_loops", 0.698241),
        ("ci_full", 0.960821),
        ("ci_self_loops", 0.680374),
    ],
)
def test_check_values(agent, expected):
    values = {"w_self": 0.8, "w_social": 0.7, "alpha_self": 2, "alpha_social": 1.5}
    own = {
        name: value
        for name, value in values.items()
        if any(name.startswith(each.name) for each in AGENTS[agent].parameters)
    }
    trial = pd.DataFrame({"RedChoice": [1], "lSelf": 1.0, "lOthers": -0.5})
    assert logit(predicted(trial, agent, own)[0]) == pytest.approx(expected, abs=1e-6)


@given(st.floats(0.5, 1), st.floats(0.5, 1), st.sampled_from([("ci_loops", 1), ("ci_full", 0), ("ci_self_loops", 0)]))
def test_circular_agents_reduce_to_weighted_bayes(trials, w_self, w_social, case):
    (agent, alpha), weights = case, {"w_self": w_self, "w_social": w_social}
    reduced = predicted(trials[:35], agent, {**weights, "alpha_self": alpha, "alpha_social": alpha}, alpha_floor=0)
    np.testing.assert_allclose(reduced, predicted(trials[:35], "weighted_bayes", weights), atol=1e-12)


def test_other_reductions(trials):
    np.testing.assert_allclose(
        predicted(trials, "weighted_bayes", {"w_self": 1, "w_social": 1}), predicted(trials, "simple_bayes", {})
    )
    np.testing.assert_allclose(predicted(trials, "wba", {"rho": 0.5, "kappa": 2}), predicted(trials, "sba", {}))
    np.testing.assert_allclose(predicted(trials, "wba", {"rho": 0.3, "kappa": 1}), predicted(trials, "pba", {"p": 0.3}))


def test_bias_lapse_and_temperature(trials):
    extra = {"bias": 0.4, "lapse": 0.1, "inverse_temperature": 1.7}
    found = predicted(trials, "ci_full", VALUES | extra, **dict.fromkeys(extra, True))
    np.testing.assert_allclose(found, 0.05 + 0.9 * expit(1.7 * oracle.belief("ci_full", trials, VALUES) + 0.4))


def test_five_sources_with_confidence_match_the_papers_equation():
    rng = np.random.default_rng(0)
    votes, red, green = rng.integers(5, size=60), rng.choice([0.5, 1], 60), rng.choice([0.5, 1], 60)
    own = rng.integers(1, 8, 60)
    frame = pd.DataFrame(
        {
            "RedChoice": 1,
            "Self": own / 8,
            "Others": votes / 4,
            "OthersConfidenceRed": red,
            "OthersConfidenceGreen": green,
        }
    )
    evidence = [oracle.log_odds(own), *(np.where(i < votes, 1, -1) * np.log(9) for i in range(4))]
    w = [0.9, *(0.5 + expit(logit(0.4) + 1.2 * (2 * np.where(i < votes, red, green) - 1.5)) / 2 for i in range(4))]
    expected = expit(oracle.log_odds_belief("ci_full", evidence, w, [2] + [0.4] * 4) - 0.1)
    values = {
        "w_self": 0.9,
        "w_social": 0.7,
        "alpha_self": 2,
        "alpha_social": 0.4,
        "confidence_social": 1.2,
        "bias": -0.1,
    }
    np.testing.assert_allclose(
        predicted(cp.Study(frame, layout="marble_votes"), "ci_full", values, alpha_floor=0, bias=True), expected
    )


def test_counting_agents_refuse_what_they_cannot_count(trials):
    counts = {name: cp.Counts("k_self", 8) for name in "abc"}
    with pytest.raises(cp.InputError, match="exactly 2 sources"):
        cp.fit(cp.Study(trials, sources=counts), "wba")
    with pytest.raises(cp.InputError, match="not a count"):
        cp.fit(cp.Study(trials, sources={"self": cp.LogOdds("k_self")}), "sba")


def test_p_weighs_the_own_source_whatever_the_order(trials):
    study = cp.Study(trials, sources={"social": cp.Counts("k_social", 8), "self": cp.Counts("k_self", 8)})
    np.testing.assert_allclose(predicted(study, "pba", {"p": 0.8}), expit(oracle.belief("pba", trials, {"p": 0.8})))


def test_a_tied_parameter_follows_its_leader(trials):
    fit = cp.fit(trials, "weighted_bayes", "pooled", tied={"w_social": "w_self"}, **QUIET)
    w = draws_of(fit, "w_self")[:, None]
    assert list(fit.summary().index) == ["w_self"]
    np.testing.assert_allclose(
        fit.predict()["p_red"],
        expit(oracle.belief("weighted_bayes", trials, {"w_self": w, "w_social": w})).mean(axis=0),
    )


LINEAR = Agent(
    "linear",
    lambda sources, shared: shared.intercept + sum(s.beta * s.log_odds for s in sources),
    [Parameter("intercept"), Parameter("beta", sd=2.5, per_source=True)],
)


def test_another_packages_agent_gets_every_level_and_check(trials, fitted, level, tmp_path):
    fit = cp.fit(trials, LINEAR, level, **QUIET)
    pd.testing.assert_frame_equal(fit.summary(), fitted("glm", level).summary())
    assert cp.compare([fit, fitted("glm", level)]).table["elpd_diff"].abs().max() < 1e-9
    assert len(cp.ppc(fit, draws=50).table) == 7
    fit.save(tmp_path / "fit.nc")
    assert cp.loo(cp.load(tmp_path / "fit.nc", agent=LINEAR)).elpd == cp.loo(fit).elpd
    with pytest.raises(cp.InputError, match="agent="):
        cp.load(tmp_path / "fit.nc")
    with pytest.raises(cp.InputError, match="does not give the likelihood"):
        cp.load(tmp_path / "fit.nc", agent=replace(LINEAR, belief=lambda sources, shared: shared.intercept))


def test_mistakes_in_an_agent_are_explained(trials):
    with pytest.raises(cp.InputError, match="treats red and green differently"):
        cp.fit(trials, replace(LINEAR, is_symmetric=True))
    with pytest.raises(cp.InputError, match="A source has log_odds"):
        cp.fit(trials, Agent("typo", lambda sources, _: sources[0].logodds, [Parameter("a")]), **QUIET)
    with pytest.raises(cp.InputError, match="never uses 'a'"):
        cp.fit(trials, Agent("unused", lambda sources, _: sources[0].log_odds, [Parameter("a")]), **QUIET)
