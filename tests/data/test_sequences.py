import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import circpymc as cp
from circpymc.data.covariates import read_variables

BEADS = {"sequence": "jar", "step": "draw", "sources": {"prior": cp.Carried(), "bead": cp.Bead("red", "75:25")}}


def beads(*sequences):
    """One person's sequences, each a list of (bead, choice)."""
    rows = [(1, i, j + 1, *step) for i, steps in enumerate(sequences) for j, step in enumerate(steps)]
    return pd.DataFrame(rows, columns=["participant", "jar", "draw", "red", "choice"])


STEPS = st.tuples(st.integers(0, 1), st.sampled_from([0, 1, None]))


@given(st.lists(st.lists(STEPS, min_size=1, max_size=6), min_size=1, max_size=4), st.randoms())
def test_steps_in_any_order_match_a_plain_loop(sequences, random):
    frame = beads([(1, 1)], *sequences)
    frame = frame.iloc[random.sample(range(len(frame)), len(frame))]
    study, answered = cp.Study(frame, **BEADS), frame.dropna()
    assert study.sequences.code.tolist() == frame.jar.tolist()
    assert study.sequences.position.tolist() == (frame.draw - 1).tolist()
    assert study.all_rows.index[study.sequences.of_trial].tolist() == study.index.tolist() == answered.index.tolist()
    earlier = [frame[(frame.jar == row.jar) & (frame.draw < row.draw)].sort_index() for row in answered.itertuples()]
    summed = [np.log(3) * (2 * each.red - 1).sum() for each in earlier]
    np.testing.assert_allclose(study.log_odds_by_role()["prior"], summed, atol=1e-5)
    previous = [[0, *(2 * each.choice.dropna() - 1)][-1] for each in earlier]
    for same in (
        study,
        study.as_design(),
        study.read(frame, has_responses=False),
        cp.Study(study.only(["previous_choice"]).to_frame()),
    ):
        variables = read_variables(same, ["previous_choice", "trial_position"], [])
        assert variables.to_numpy().T.tolist() == [previous, answered.draw.tolist()]
    again = study.read(study.as_design().all_rows, has_responses=False).with_responses(study.observed)
    np.testing.assert_array_equal(again.all_rows["choice"], frame.choice.astype(float))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([0, 1, 2, 3, 4, 4, 5], "participant 1, in the sequence with jar 1, has step 2 more than once"),
        ([0, 1, 2, 3, 5], "jar 1, lacks step 2"),
        ([0, 1, 2, 4, 5], "jar 1, lacks step 1"),
    ],
)
def test_a_repeated_or_missing_step_is_named(rows, message):
    with pytest.raises(cp.DataError, match=message):
        cp.Study(beads([(1, 1)] * 3, [(0, 0)] * 3).iloc[rows], **BEADS)


def test_steps_may_count_on_through_the_session():
    study = cp.Study(beads([(1, 1)] * 3, [(0, 0)] * 2).assign(draw=range(1, 6)), **BEADS)
    assert study.sequences.position.tolist() == [0, 1, 2, 0, 1]


def test_the_initial_belief_and_the_jars_ratio_may_be_columns():
    frame = beads([(1, 1), (0, 1)], [(0, 0)]).assign(start=[0.5, None, -2], ratio=["85:15", "85%", "60/40"])
    sources = {"prior": cp.Carried("start"), "bead": cp.Bead("red", "ratio", red=0)}
    evidence = cp.Study(frame, **BEADS | {"sources": sources}).evidence
    assert (evidence["prior"].is_carried, evidence["prior"].log_odds.tolist()) == (True, [0.5, 0, -2])
    np.testing.assert_allclose(evidence["bead"].log_odds, np.log([15 / 85, 85 / 15, 1.5]))


def test_someone_with_no_answer_is_left_out_by_name():
    frame = pd.concat([beads([(1, None)] * 2).assign(participant=0), beads([(1, None), (1, 1)])])
    study = cp.Study(frame, **BEADS)
    assert (list(study.steps.participants), study.steps.rows.tolist(), study.rows.tolist()) == ([1], [2, 3], [3])
    assert "no estimate, for participant '0'" in repr(study)


@pytest.mark.parametrize("again", [None, "more"])
def test_draws_to_decision(again):
    frame = beads([(1, again), (1, 1), (0, None)], [(0, 0), (0, None)], [(1, again), (0, again)])
    study = cp.Study(frame, **BEADS, draws_to_decision=again or True)
    assert study.observed["choice"].tolist() == [0.5, 1, 0, 0.5, 0.5]
    assert (study.sequences.of_trial.tolist(), len(study.as_design())) == ([0, 1, 3, 5, 6], 7)
    assert cp.describe(study).table["draws"].tolist() == [pytest.approx(5 / 3)]
    # The second sequence runs out of the steps that were simulated: its last must not become a draw.
    simulated = study.with_responses({"choice": np.array([0, np.nan, 0.5, 0.5, 1])})
    for each in (simulated, cp.Study(simulated.to_frame())):
        assert (each.observed["choice"].tolist(), each.sequences.lengths.tolist()) == ([0, 0.5, 0.5, 1], [3, 1, 2])
    with pytest.raises(cp.DataError, match="row 1: a second decision"):
        cp.Study(beads([(1, 1), (1, 1)]), **BEADS, draws_to_decision=True)


def test_a_carried_belief_needs_steps():
    with pytest.raises(cp.DataError, match="step="):
        cp.Study(beads([(1, 1)]), sources=BEADS["sources"])


def test_designed_beads_follow_their_ratio_and_hazard():
    steps = cp.design(task="reversals", sequences=2, steps=5000, ratio=[0.6, 0.9], hazard=0.2).all_rows
    np.testing.assert_allclose((steps.bead == steps.jar).groupby(steps.ratio).mean(), [0.6, 0.9], atol=0.025)
    assert steps.jar.diff().abs().mean() == pytest.approx(0.2, abs=0.015)
    with pytest.raises(cp.InputError, match="'steps' does not apply"):
        cp.design(steps=10)


def test_a_design_is_resized_by_whole_sequences_and_survives_a_file(tmp_path):
    design = cp.design(task="beads", sequences=4, steps=5, answers="last", participants=2)
    larger = cp.design_from(design, participants={"a": 1, "b": 2}, trials=6)
    assert (
        larger.description
        == "18 trials by 3 participants in 2 groups (a: 1, b: 2), from 18 sequences of 90 steps in all"
    )
    original, resized = (
        set(map(tuple, each.steps.evidence["evidence"].log_odds.reshape(-1, 5))) for each in (design, larger)
    )
    assert resized == original
    larger.all_rows.to_csv(tmp_path / "a.csv", index=False)
    assert cp.Study(tmp_path / "a.csv", has_responses=False).description == larger.description


def test_other_sequences_are_labelled_as_a_known_studys():
    design = cp.design(task="beads", sequences=2, steps=3, answers="last", participants={"a": 1, "b": 2})
    last = design.read(design.all_rows.query("participant == 3"), has_responses=False).among(
        design, by_participant=True
    )
    assert (last.participant.codes.tolist(), last.steps.group.codes.tolist()) == ([2, 2], [1] * 6)
    fewer = design.with_responses({"choice": np.array([0, 0, 1, 0, 1, 1.0])}).without([1])
    assert (list(fewer.groups), fewer.observed["choice"].tolist()) == (["b"], [1, 0, 1, 1])
    assert (fewer.sequences.of_trial.tolist(), fewer.sequences.lengths.tolist()) == ([2, 5, 8, 11], [3] * 4)
