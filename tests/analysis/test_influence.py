import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import circpymc as cp
from circpymc import analysis
from circpymc.analysis.influence import _population_mean, _sampling_errors, influence_draws, influence_positions
from tests import oracle
from tests.support import IN_PROCESS, VALUES, draws_of


def by_hand(agent, cells, values, source):
    """P(red) with a source on red's side minus that with it on green's, where it takes one."""
    k = cells[f"k_{source}"]
    red, green = (cells[k != 4].assign(**{f"k_{source}": 4 + sign * abs(k - 4)}) for sign in (1, -1))
    return (expit(oracle.belief(agent, red, values)) - expit(oracle.belief(agent, green, values))).mean(axis=-1)


@pytest.mark.parametrize("agent", ["ci_full", "wba"])
def test_a_persons_influence_matches_the_equation(trials, fitted, agent):
    fit = fitted(agent, "hierarchical" if agent == "wba" else "group")
    suffix, own = ("_participant", 7) if agent == "wba" else ("", 1)
    chosen = influence_positions(fit.run)
    values = {name: draws_of(fit, name + suffix)[chosen, own, None] for name in fit.model.free_parameters}
    for source, found in influence_draws(fit).people.items():
        np.testing.assert_allclose(found[7], by_hand(agent, trials[:35], values, source), atol=1e-9)


def test_groups_shown_different_evidence_are_judged_on_the_same(trials):
    uneven = trials[(trials.group == "control") | trials.k_self.between(3, 5)]
    found = influence_draws(cp.fit(uneven, "simple_bayes")).people["self"]
    np.testing.assert_allclose(found, by_hand("simple_bayes", uneven, {}, "self"))


def test_influence_at_every_level(fitted, level):
    found = analysis.influence(fitted("ci_loops", level))
    assert len(found.differences) == (0 if level == "pooled" else 2)
    assert len(found.participants) == (20 if level in ("hierarchical", "individual") else 0)
    assert found.table.query("kind == 'group'")["median"].between(0.1, 0.95).all()


def test_the_group_level_is_widened_to_the_hierarchical_one(fitted):
    def width(level):
        table = analysis.influence(fitted("ci_loops", level)).differences
        return (table["upper"] - table["lower"]).to_numpy()

    people = influence_draws(fitted("ci_loops", "group")).people["self"]
    assert width("group")[0] > 1.5 * np.ptp(np.quantile(people[-1] - people[0], [0.05, 0.95]))
    np.testing.assert_allclose(width("group"), width("hierarchical"), rtol=0.3)


def test_people_measured_exactly_give_students_interval():
    values, rng = np.array([0.31, 0.42, 0.35, 0.5, 0.28]), np.random.default_rng(0)
    draws = _population_mean(np.tile(values[:, None], 200_000), None, _sampling_errors(5, 200_000, rng))
    half = 2.1318 * values.std(ddof=1) / np.sqrt(5)
    np.testing.assert_allclose(np.quantile(draws, [0.05, 0.95]), values.mean() + np.array([-half, half]), atol=1e-3)


def test_without_participants_no_difference_is_a_finding():
    design = cp.design(participants={"a": 2, "b": 2}, repetitions=4)
    trials = cp.simulate(design, parameters=VALUES | {"w_self": {"a": 0.6, "b": 0.97}}, seed=1)
    fit = cp.fit(trials[["group", "k_self", "n_self", "k_social", "n_social", "choice"]], level="group", **IN_PROCESS)
    found = analysis.influence(fit)
    assert found.differences["lower"].max() > 0
    assert set(found.differences["conclusion"]) == {"not judged"}
    assert "higher" not in found.verdict
    assert "No participants are known" in cp.contrasts(fit)["caution"][0]
    claims = cp.hypothesis(fit, ["w_self[b] > w_self[a]", "w_self[b] = w_self[a]", "w_self[b] > 0.8"])
    assert claims.table["conclusion"].tolist() == ["not judged", "not judged", "supported"]
    assert cp.robustness(fit, {"itself": fit}).conclusions.index.tolist() == ["influence_self - influence_social"]


def test_what_the_design_cannot_show_is_said(trials):
    assert "'social' never takes a side" in analysis.influence(cp.fit(trials.assign(k_social=4), "sba")).verdict
    twins = cp.fit(trials.assign(k_social=np.where(trials.k_self > 4, 8, np.where(trials.k_self < 4, 0, 4))), "sba")
    assert "rests on the agent's form" in analysis.influence(twins).verdict


def test_in_sequences_one_step_is_reversed_and_the_carried_belief_is_a_source():
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(6, 5))
    steps = pd.DataFrame({"round": np.repeat(range(6), 5), "step": np.tile(range(5), 6), "x": evidence.ravel()})
    steps = steps.assign(participant=steps["round"] // 3, choice=np.where(steps.step == 1, np.nan, steps.x > 0))
    sources = {"prior": cp.Carried(), "evidence": cp.LogOdds("x")}
    fit = cp.fit(cp.Study(steps, sequence="round", step="step", sources=sources), "simple_bayes")
    before = evidence.cumsum(axis=1) - evidence
    for source, own, other, answered in (
        ("evidence", evidence, before, [0, 2, 3, 4]),
        ("prior", before, evidence, [2, 3, 4]),
    ):
        moved = (expit(other + abs(own)) - expit(other - abs(own)))[:, answered]
        np.testing.assert_allclose(influence_draws(fit).people[source][:, 0], moved.reshape(2, -1).mean(axis=1))
    curve = analysis.marginal_effects(fit, at=0).curves.query("source == 'prior'")
    np.testing.assert_allclose(curve["median"], expit(curve["log_odds"]))
    assert curve["log_odds"].max() == pytest.approx(before[:, [0, 2, 3, 4]].max())


def test_influence_on_ratings(trials):
    rated = trials.drop(columns="choice").assign(rating=np.random.default_rng(0).uniform(0.1, 0.9, len(trials)))
    found = analysis.influence(cp.fit(cp.Study(rated, rating="rating"), "sba", "pooled", fixed={"sigma": 1}))
    assert found.table["median"][0] == pytest.approx(by_hand("sba", trials, {}, "self"))
    assert "the rating moves" in found.verdict
