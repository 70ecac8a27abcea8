from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import circpymc as cp
from circpymc.analysis.auc import auc_interval, placements
from circpymc.analysis.classification import _score_fold
from circpymc.sampling.settings import Settings
from tests.support import IN_PROCESS, model_of

SCORES = st.lists(st.integers(0, 5), min_size=1, max_size=8)


@given(SCORES, SCORES)
def test_the_auc_is_the_share_of_pairs_ranked_rightly(cases, others):
    is_case = np.arange(len(cases) + len(others)) < len(cases)
    wins, found = (np.sign(np.subtract.outer(cases, others)) + 1) / 2, placements(np.array(cases + others), is_case)
    np.testing.assert_allclose(found, np.concatenate([wins.mean(axis=1), wins.mean(axis=0)]), atol=1e-12)


@pytest.mark.parametrize("distance", [0, 1.2])
def test_the_interval_covers_a_cross_validated_rules_auc(distance):
    rng, is_case, fold, covered = np.random.default_rng(0), np.arange(60) < 30, np.arange(60) % 10, []
    for _ in range(300):
        x = rng.standard_normal((60, 4)) + np.outer(is_case - 0.5, [distance, 0, 0, 0])
        rules = np.array([(2 * is_case - 1)[fold != i] @ x[fold != i] for i in range(10)])
        lower, upper = auc_interval(placements((x * rules[fold]).sum(axis=1), is_case).mean(), 30, 30, 4, 0.9)
        truth = stats.norm.cdf(distance * rules[:, 0] / np.linalg.norm(rules, axis=1) / np.sqrt(2)).mean()
        covered.append(lower <= truth <= upper)
    assert 0.86 < np.mean(covered) < 0.96


def test_a_persons_own_label_does_not_reach_their_score(trials):
    def evidence(data):
        model = model_of(data, "pba", "hierarchical")
        found = _score_fold(model, Settings(seed=1, cores=1, draws=2000), np.asarray(model.study.participants == 5))
        return found["log_evidence"][0]

    relabelled = trials.assign(group=trials.group.mask(trials.participant == 5, "patient"))
    np.testing.assert_allclose(evidence(relabelled), evidence(trials), atol=0.1)


def test_the_model_tells_apart_groups_that_accuracy_cannot():
    levels = {"self": [1, 3, 5, 7], "social": [1, 3, 5, 7]}
    design = cp.design(levels, participants={"a": 12, "b": 12}, repetitions=8)
    trials = cp.simulate(design, "pba", parameters={"p": {"a": 0.2, "b": 0.8}, "p_sd": 0.3}, seed=1)
    found = cp.analysis.classification(cp.fit(trials, "pba", "group", **IN_PROCESS), folds=3, **IN_PROCESS)
    assert found.auc > 0.95
    assert "does better" in found.verdict
    assert (found.participants.groupby(["fold", "group"]).size() == 4).all()


def test_a_covariate_cannot_give_the_group_away(trials, fitted):
    people = trials.assign(dose=trials.participant.where(trials.group == "patient"))
    plain = fitted("pba")
    dosed = replace(plain, model=model_of(people, "pba", "hierarchical", formulas={"p": "0 + group + dose"}))
    found, expected = (cp.analysis.classification(fit, folds=2, **IN_PROCESS) for fit in (dosed, plain))
    np.testing.assert_array_equal(found.participants["model"], expected.participants["model"])
    assert "formulas were left out" in found.verdict


def test_classification_needs_groups_of_people(trials, fitted):
    for fit in (fitted("sba"), cp.fit(trials[trials.participant < 8], "pba", "pooled", **IN_PROCESS)):
        with pytest.raises(cp.InputError, match="two groups of at least 3"):
            cp.analysis.classification(fit)
