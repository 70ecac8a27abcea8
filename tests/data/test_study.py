import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import circpymc as cp
from circpymc.data.distinct import distinct
from tests import oracle


def test_every_problem_is_listed_at_once_with_its_column_and_row(trials):
    bad = trials.astype({"k_social": float}).drop(columns="n_social")
    bad.loc[3, "choice"], bad.loc[5, "k_self"], bad.loc[8, "k_social"] = 2, 9, np.nan
    with pytest.raises(cp.DataError) as caught:
        cp.fit(bad)
    for expected in ("4 problems", "'choice', row 3", "'k_self', row 5", "'k_social', row 8", "'n_social' is missing"):
        assert expected in str(caught.value)
    assert isinstance(caught.value, ValueError)


def test_the_marble_layout_doubles_the_votes_and_checks_its_grid():
    frame = pd.DataFrame({"RedChoice": [1, 0], "Self": [0.125, 0.88], "Others": [1, 0.25]})
    study = cp.Study(frame)
    np.testing.assert_allclose(study.evidence["social"].log_odds, oracle.log_odds(np.array([8, 2])))
    np.testing.assert_allclose(study.evidence["self"].k, [1, 7])
    undoubled = cp.Study(frame, sources={"self": cp.Proportion("Self", 8), "social": cp.Proportion("Others", 4)})
    assert undoubled.evidence["social"].log_odds[0] == pytest.approx(np.log(9))
    for column, value, message in (
        ("Others", 0.125, "multiple of 1/4"),
        ("Self", 0.254, "multiple of 1/8"),
        ("Self", 1.25, r"\[0, 1\]"),
    ):
        with pytest.raises(cp.DataError, match=message):
            cp.Study(frame.assign(**{column: value}))


def test_the_chapters_prepared_frame():
    frame = pd.DataFrame(
        {
            "choice_red": [1, 0],
            "group_label": ["Control", "Patient"],
            "Group": [0, 1],
            "SubjectPair": 1,
            "Self": 0.5,
            "Others": 0.75,
        }
    )
    study = cp.Study(frame)
    assert list(study.participants) == ["1 (Control)", "1 (Patient)"]
    assert "two people" in study.notes[0]


@pytest.mark.parametrize(("green", "red"), [(1, 2), (1, 0), ("Left", "right")])
def test_other_codings_need_the_red_value(trials, green, red):
    coded = trials.assign(choice=trials.choice.map({0: green, 1: red}))
    if red:
        with pytest.raises(cp.DataError, match="which value is red"):
            cp.Study(coded)
    np.testing.assert_array_equal(cp.Study(coded, red=red).observed["choice"], trials.choice)
    with pytest.raises(cp.DataError, match="no value is 'blue'"):
        cp.Study(coded, red="blue")


def test_a_third_answer_is_not_taken_for_green(trials):
    coded = trials.assign(choice=trials.choice.map({0: "f", 1: "j"}))
    coded.loc[4, "choice"] = "timeout"
    with pytest.raises(cp.DataError, match=r"row 4.*'timeout'"):
        cp.Study(coded, red="j")


def test_unanswered_trials_are_counted_and_the_frame_is_untouched(trials):
    trials["choice"] = trials.choice.where(trials.index % 100 > 0)
    before = trials.copy()
    fit = cp.fit(trials, "sba")
    assert fit.study.left_out == 7
    assert "7 trials with no response" in repr(fit)
    pd.testing.assert_frame_equal(trials, before)
    pd.testing.assert_index_equal(fit.predict().index, trials.index[trials.choice.notna()])


def test_later_changes_to_the_callers_frame_do_not_reach_the_study(trials):
    frame = trials.astype({"choice": float, "k_self": float})
    study = cp.Study(frame)
    frame.loc[:, "choice"] = 1 - frame["choice"]
    np.testing.assert_array_equal(study.observed["choice"], trials.choice)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.convert_dtypes(),
        lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
        lambda f: f.astype("category"),
        lambda f: f.astype(object),
        lambda f: f.astype(str),
        lambda f: f.astype({"choice": bool, "participant": float}),
        lambda f: f.assign(group=pd.Categorical(f.group, ["unused", "control", "patient"])),
        lambda f: f.set_axis([0] * len(f)),
        lambda f: f.set_index(["group", "participant"]),
    ],
)
def test_dtypes_and_indexes_do_not_matter(trials, change):
    study, clean = cp.Study(change(trials)), cp.Study(trials)
    assert list(study.participant) == list(clean.participant)
    assert list(study.groups) == ["control", "patient"]
    np.testing.assert_array_equal(study.evidence["self"].log_odds, clean.evidence["self"].log_odds)
    np.testing.assert_array_equal(study.observed["choice"], trials.choice)


def test_ids_that_differ_only_by_case_are_ambiguous(trials):
    with pytest.raises(cp.DataError, match="only by letter case"):
        cp.Study(trials.assign(participant=trials.participant.map(lambda i: {1: "ab", 2: "AB"}.get(i, i))))


def test_identical_rows_are_normal_and_repeated_trial_ids_are_not(trials):
    twice = pd.concat([trials, trials])
    assert len(cp.Study(twice.drop(columns="trial"))) == len(cp.Study(twice, trial=False)) == 2 * len(trials)
    with pytest.raises(cp.DataError, match="same trial more than once"):
        cp.Study(twice)


def test_probabilities_are_clipped_and_votes_carry_confidence():
    frame = pd.DataFrame({"y": [0, 1, 1], "p": [0, 0.8, 1], "vote": ["g", "r", "r"], "sure": [1, 3, 5]})
    study = cp.Study(
        frame, choice="y", sources={"prior": cp.Probability("p"), "friend": cp.Vote("vote", "sure", (1, 5), red="r")}
    )
    np.testing.assert_allclose(study.evidence["prior"].log_odds, np.log([1 / 99, 4, 99]))
    np.testing.assert_allclose(study.evidence["friend"].log_odds, np.log([1 / 9, 9, 9]))
    np.testing.assert_allclose(study.evidence["friend"].confidence, [-0.5, 0, 0.5])


def test_a_panel_becomes_one_source_for_each_adviser():
    frame = pd.DataFrame(
        {
            "RedChoice": 1,
            "Self": 0.5,
            "Others": [0.25, 1],
            "OthersConfidenceRed": [1, 0.5],
            "OthersConfidenceGreen": [0.5, 0],
        }
    )
    advisers = list(cp.Study(frame, layout="marble_votes").evidence.values())[1:]
    np.testing.assert_array_equal(np.sign([each.log_odds for each in advisers]).T, [[-1, -1, -1, 1], [1, 1, 1, 1]])
    np.testing.assert_array_equal(
        np.transpose([each.confidence for each in advisers]), [[-0.5, -0.5, -0.5, 0.5], [-0.5] * 4]
    )
    assert {each.role for each in advisers} == {"social"}


def test_milliseconds_and_thousands_marks_are_not_misread(trials):
    with pytest.raises(cp.DataError, match="milliseconds"):
        cp.Study(trials.assign(rt=850), response_time="rt")
    with pytest.raises(cp.DataError, match="thousands or decimals"):
        cp.Study(trials.assign(rt="1,250"), response_time="rt")


@pytest.mark.parametrize("data", [pd.DataFrame(), pd.DataFrame({"a": [1]}), 3, [], "no such file.csv"])
def test_no_trials(data):
    with pytest.raises(cp.DataError):
        cp.Study(data)


def test_designs_cross_their_levels_and_can_be_resized():
    design = cp.design(
        {"prior": [0, 0.5], "sign": [0.1, 0.6, 1]}, scale="probability", repetitions=2, participants={"b": 2, "a": 1}
    )
    assert design.description == "36 trials by 3 participants in 2 groups (b: 2, a: 1)"
    larger = cp.design_from(design, participants=4, trials=18)
    assert larger.description == "144 trials by 8 participants in 2 groups (b: 4, a: 4)"
    assert set(larger.frame.groupby(["participant", "p_prior", "p_sign"]).size()) == {3}


@given(st.lists(st.tuples(st.integers(-2, 50), st.sampled_from([0.5, -1.0, 3.0])), min_size=1, max_size=40))
def test_distinct_rows_match_numpy(rows):
    table = np.array(rows)
    found = distinct([table[:, 0].astype(int), table[:, 1]], len(table))
    unique, inverse = np.unique(table, axis=0, return_inverse=True)
    np.testing.assert_array_equal(found.code, inverse)
    np.testing.assert_array_equal(table[found.example], unique)


CELLS = st.one_of(
    st.integers(-1, 9),
    st.floats(),
    st.none(),
    st.text(max_size=3),
    st.booleans(),
    st.dates(),
    st.lists(st.integers(), max_size=1),
)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 7), CELLS), max_size=6))
def test_any_cells_give_a_study_or_our_own_error(changes):
    frame = cp.example_study().head(4).astype(object)
    for row, column, value in changes:
        frame.iat[row, column] = value
    with contextlib.suppress(cp.InputError):
        study = cp.Study(frame)
        assert np.isfinite(study.evidence["social"].log_odds).all()
        assert set(study.observed["choice"]) <= {0, 1}


def test_a_shorter_design_keeps_both_conditions_in_both_groups(trials):
    shorter = cp.design_from(trials.assign(late=trials.trial > 35), trials=35, keep=["late"]).frame
    assert shorter.groupby("group")["late"].mean().between(0.4, 0.6).all()


def test_simulated_choices_replace_the_real_ones_under_every_name(trials):
    assert "RedChoice" not in cp.simulate(trials.assign(RedChoice=trials.choice), seed=1)


@pytest.mark.parametrize("typed", ["control.", "\uff43ontrol"])
def test_a_stray_full_stop_or_wide_letter_makes_no_new_group(trials, typed):
    trials.loc[3, "group"] = typed
    study = cp.Study(trials)
    assert (study.groups.tolist(), len(study.participants)) == (["control", "patient"], 10)
    assert typed in study.notes[0]
