import pickle

import numpy as np
import pandas as pd
import pytest

import circpymc as cp
from circpymc.data.covariates import read_variables
from circpymc.data.meaning import check_keys


def as_marbles(trials):
    own = {"RedChoice": trials.choice, "Self": trials.k_self / 8, "Others": trials.k_social / 8, "Trial": trials.trial}
    return pd.DataFrame(own | {"Group": (trials.group == "patient") * 1, "SubjectPair": trials.participant % 5})


@pytest.mark.parametrize("name", ["ID", "pid", "Subj", "subject_nr", "PROLIFIC_PID"])
def test_usual_names_for_participants(trials, name):
    shuffled = trials.rename(columns={"participant": name}).sample(frac=1, random_state=0)
    assert len(cp.Study(shuffled).participants) == 10


@pytest.mark.parametrize("drop", [[], ["trial"], ["trial", "group"]])
def test_ids_under_another_name_stop_the_reading(trials, drop):
    frame = trials.rename(columns={"participant": "navn"}).drop(columns=drop)
    with pytest.raises(cp.DataError, match="participant='navn'"):
        cp.Study(frame)
    assert not cp.Study(frame, participant=False).has_participants


def test_one_persons_blocks_conditions_and_row_numbers_are_not_people(trials):
    own = trials.query("participant == 1").drop(columns=["participant", "group"])
    assert not cp.Study(own.assign(id=own.trial, block=own.trial // 11, valid=own.trial % 2)).has_participants


@pytest.mark.parametrize("options", [{}, {"trial": False}])
def test_a_pair_is_not_a_person(trials, options):
    frame = as_marbles(trials).rename(columns={"Group": "Dx"})
    with pytest.raises(cp.DataError, match="group='Dx'"):
        cp.Study(frame, **options)
    assert len(cp.Study(frame.query("Dx == 1"), **options).participants) == 5


def test_ids_that_restart_at_each_site(trials):
    frame = trials.assign(site=trials.group, participant=trials.participant % 5).drop(columns=["group", "trial"])
    with pytest.raises(cp.DataError, match="site='site'"):
        cp.Study(frame)
    assert [len(cp.Study(frame, site=site).participants) for site in ("site", False)] == [10, 5]


@pytest.mark.parametrize("name", ["trial_index", "time_elapsed"])
def test_a_file_joined_twice(trials, name):
    frame = trials.rename(columns={"trial": name})
    with pytest.raises(cp.DataError, match="joined twice"):
        cp.Study(pd.concat([frame, frame.query("participant == 3")]))


def test_trial_ids_restart_in_each_visit_and_give_the_order(trials):
    visits = pd.concat([trials.assign(when="drug"), trials.assign(when="placebo")], ignore_index=True)
    shuffled = visits.sample(frac=1, random_state=0)
    with pytest.raises(cp.DataError, match=r"'when' tells the repeats apart.*visit="):
        cp.Study(shuffled)
    study = cp.Study(shuffled.assign(trial=shuffled.trial.map("t{}".format)), visit="when")
    previous = (2 * visits.choice - 1).groupby([visits.participant, visits.when]).shift(fill_value=0)
    stored = study.only()
    for each in (study, cp.Study.from_columns(stored.all_rows, stored.columns)):
        variables = read_variables(each, ["trial_position", "previous_choice"], [])
        assert variables.to_numpy().T.tolist() == [shuffled.trial.tolist(), previous[shuffled.index].tolist()]


def test_a_table_of_people(trials, tmp_path):
    people = pd.DataFrame({"id": [f"{i:03}" for i in range(2, 12)], "score": np.arange(2, 12) * 1.5})
    people.to_csv(tmp_path / "people.csv", index=False)
    study = cp.Study(trials, people=tmp_path / "people.csv")
    expected = (trials.participant * 1.5).mask(trials.participant == 1)
    np.testing.assert_array_equal(read_variables(study, ["score"], [])["score"], expected)
    assert study.notes == [
        "1 participant with trials but not in the table of people: '1'.",
        "1 participant in the table of people only: '011'.",
    ]
    groups = trials[["participant", "group"]].drop_duplicates()
    assert cp.Study(trials.drop(columns="group"), people=groups).description == study.description
    with pytest.raises(cp.DataError, match="no 'group' for participant '1'"):
        cp.Study(trials.drop(columns="group"), people=groups[1:])
    assert len(cp.Study(trials.drop(columns="group"), people=groups[1:], where="participant != 1").participants) == 9
    for table, message in (
        (groups.assign(group="control"), "differs from the table of people"),
        (pd.concat([people, people[:1]]), "'002' more than once"),
        (people.assign(id=people.id + "x"), "No id is in both"),
    ):
        with pytest.raises(cp.DataError, match=message):
            cp.Study(trials, people=table)


def test_people_who_share_an_id_are_joined_by_group_too(trials):
    frame = as_marbles(trials).assign(score=trials.participant)
    people = frame[["SubjectPair", "Group", "score"]].drop_duplicates()
    assert cp.Study(frame.drop(columns="score"), people=people).frame["score"].tolist() == trials.participant.tolist()


def test_unused_columns_are_named_and_do_not_travel(trials):
    correct = trials.choice == (trials.k_self + trials.k_social > 8)
    study = cp.Study(trials.assign(name="Secret", score=trials.participant, load=trials.trial % 2, correct=correct))
    assert (study.unused_columns, list(study.conditions())) == (["name", "score", "load", "correct"], ["load"])
    for reduced in (study.only(["score"]), cp.design_from(study, keep=["score"], participants=2)):
        assert reduced.unused_columns == ["score"]
        assert b"Secret" not in pickle.dumps(reduced)


def test_labels(trials):
    frame = as_marbles(trials).assign(OthersConfidenceRed=1, OthersConfidenceGreen=0.5)
    for study in (cp.Study(frame), cp.Study(frame).richest()):
        ticks = [study.labels.evidence("social", each) for each in np.unique(study.log_odds_by_role()["social"])]
        assert (ticks, study.labels.group(1)) == ([f"{k} of 4" for k in range(5)], "patients")
    assert len(study.sources) == 5
    given = {"groups": {1: "cases"}, "sources": {"self": "what they saw"}, "options": ("left", "right")}
    labels = cp.Study(cp.Study(frame, labels=given).to_frame()).labels
    assert (labels.group(1), labels.group(0), labels.source("self")) == ("cases", "group 0", "what they saw")
    assert labels.options == ("left", "right")
    for wrong in ({"groups": {2: "x"}}, {"sources": {"own": "x"}}, {"options": "ab"}, {"groups": {0: "x", 1: "x"}}):
        with pytest.raises(cp.InputError, match="label"):
            cp.Study(frame, labels=wrong)


def test_only_those_who_follow_no_source_are_flagged(trials):
    own, other = (trials.k_self > 4) * 1, (trials.k_social > 4) * 1
    ways = [own, other, 1 - trials.choice, trials.trial > 35, 1]
    choice = np.select([trials.participant == i + 1 for i in range(5)], ways, trials.choice)
    sources = {"self": cp.Counts("k_self", 8), "social": cp.LogOdds("loud")}
    study = cp.Study(trials.assign(choice=choice, loud=9.0 * (trials.k_social - 4.1)), sources=sources)
    flags = ["", "", "goes against the evidence", "no better than guessing", "never varies"]
    assert cp.describe(study).participants["flag"].tolist() == flags + [""] * 5
    check_keys(study)


def test_one_groups_swapped_keys_stop_a_fit(trials):
    swapped = cp.Study(trials.assign(choice=trials.choice ^ (trials.group == "patient")))
    with pytest.raises(cp.DataError, match=r"5 of the 5 participants of 'patient'.*red="):
        check_keys(swapped)
    assert "red=" in cp.describe(swapped).verdict


def test_identical_sources_are_noted(trials):
    assert "cannot be told apart" in repr(cp.Study(trials.assign(k_social=trials.k_self)))
    assert not cp.Study(trials).notes


def test_a_design_from_a_study_takes_group_sizes_and_repetitions(trials):
    design = cp.design_from(trials, participants={"patient": 3, "control": 1}, repetitions=5)
    assert design.description == "700 trials by 4 participants in 2 groups (patient: 3, control: 1)"
    assert set(design.frame.groupby(["participant", "k_self", "k_social"]).size()) == {5}
    with pytest.raises(cp.InputError, match="Unknown group 'cases'"):
        cp.design_from(trials, participants={"cases": 3})
