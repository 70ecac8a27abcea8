"""Who made each trial."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from circpymc import limits
from circpymc.data import text
from circpymc.data.distinct import distinct
from circpymc.data.layouts import Columns
from circpymc.data.table import Table
from circpymc.errors import DataError, counted, listed

EVERYONE = "all"


class People(NamedTuple):
    """Each trial's participant and group, each participant's id as written, and if groups were given."""

    participant: pd.Categorical
    group: pd.Categorical
    ids: pd.Index
    has_groups: bool


def read_people(table: Table, columns: Columns, has_responses: bool) -> People:
    """Each trial's participant and group. Participants are nested in groups."""
    rows, earlier_problems = len(table.frame), len(table.problems)
    everyone = pd.Categorical.from_codes(np.zeros(rows, np.int8), pd.Index([EVERYONE], dtype=object), ordered=True)
    group = everyone if columns.group is None else table.labels(columns.group, merge_case=True)
    ids = group if columns.participant is None else table.labels(columns.participant, merge_case=False)
    if len(table.problems) > earlier_problems or not rows:
        return People(ids, group, ids.categories, False)
    people = distinct([group.codes, ids.codes], rows)
    limits.check_limit("groups", len(group.categories), limits.GROUPS, "Check which column is the group.")
    limits.check_limit("participants", people.size, limits.PARTICIPANTS, "Check which column is the participant.")
    labels = written = ids.categories[ids.codes[people.example]]
    if shared := labels[labels.duplicated()].nunique():
        table.notes.append(
            f"{counted(shared, 'id')} found in more than one group: one id in two groups is two people, "
            "labelled 'id (group)'."
        )
        pairs = zip(labels, group[people.example], strict=True)
        labels = pd.Index([f"{id_} ({label})" for id_, label in pairs], dtype=object)
    if columns.participant is None and has_responses:
        table.notes.append("There is no participant column, so each group's trials count as one person's.")
    if columns.trial is not None and columns.participant is not None and has_responses:
        _check_repeats(table, columns.trial, people.code)
    participant = pd.Categorical.from_codes(people.code, labels, ordered=True)
    return People(participant, group, written, columns.group is not None)


def match_people(new: People, known: People, by_participant: bool) -> tuple[pd.Categorical, pd.Categorical]:
    """New trials' participants and groups, under the labels that they have in a known study."""
    group = new.group
    if new.has_groups and known.has_groups:
        positions = {text.folded(label): i for i, label in enumerate(known.group.categories)}
        if unknown := [label for label in group.categories if text.folded(label) not in positions]:
            raise DataError(
                f"The fit has no group {listed(unknown, 5)}. Its groups are {listed(known.group.categories)}."
            )
        codes = np.array([positions[text.folded(label)] for label in group.categories])[group.codes]
        group = pd.Categorical.from_codes(codes, dtype=known.group.dtype)
    elif len(known.group.categories) == 1:
        group = pd.Categorical.from_codes(np.zeros(len(group), int), dtype=known.group.dtype)
    if not by_participant:
        return new.participant, group
    known_groups = _groups_of_people(known.participant, known.group)
    candidates = defaultdict(list)
    for i, names in enumerate(zip(known.ids, known.participant.categories, strict=True)):
        for name in set(map(str, names)):
            candidates[name].append(i)
    found = []
    for id_, label in zip(new.ids, _groups_of_people(new.participant, group), strict=True):
        matches = [i for i in candidates[str(id_)] if not new.has_groups or known_groups[i] == label]
        if len(matches) != 1:
            cause = "is in more than one group, so add the group column" if matches else "is not one of the fit's"
            raise DataError(
                f"Participant {id_!r} {cause}. For people outside the study, pass participants='new' or 'typical'."
            )
        found.append(matches[0])
    codes = np.array(found)[new.participant.codes]
    return pd.Categorical.from_codes(codes, dtype=known.participant.dtype), known_groups[codes]


def _groups_of_people(participant: pd.Categorical, group: pd.Categorical) -> pd.Categorical:
    return group[distinct([participant.codes], len(group)).example]


def _check_repeats(table: Table, column: str, participant: np.ndarray) -> None:
    cells = table.column(column)
    if cells is None:
        return
    codes = table.codes(column) if cells.dtype.kind in "fiu" else _text_codes(table, column)
    trials = distinct([participant, codes], len(codes))
    if trials.size < len(codes):
        table.flag(
            column,
            (trials.total() > 1)[trials.code] & ~table.is_empty(column),
            "one participant has the same trial more than once",
            "If files were joined twice, remove the repeats. If the numbers restart in each block, "
            "pass trial=False to Study (--no-trial-check).",
        )


def _text_codes(table: Table, column: str) -> np.ndarray:
    codes, texts = table.texts(column)
    return pd.factorize(np.array(texts, dtype=object))[0][codes]
