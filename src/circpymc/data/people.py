"""Who made each trial."""

import numpy as np
import pandas as pd

from circpymc import limits
from circpymc.data.cells import distinct
from circpymc.data.layouts import Columns
from circpymc.data.table import Table
from circpymc.errors import counted

EVERYONE = "all"


def read_people(table: Table, columns: Columns, has_responses: bool) -> tuple[pd.Categorical, pd.Categorical]:
    """Each trial's participant and group. Participants are nested in groups."""
    rows, earlier_problems = len(table.frame), len(table.problems)
    everyone = pd.Categorical.from_codes(np.zeros(rows, np.int8), pd.Index([EVERYONE], dtype=object), ordered=True)
    group = everyone if columns.group is None else table.labels(columns.group, merge_case=True)
    ids = group if columns.participant is None else table.labels(columns.participant, merge_case=False)
    if len(table.problems) > earlier_problems or not rows:
        return ids, group
    people = distinct([group.codes, ids.codes], rows)
    limits.check_limit("groups", len(group.categories), limits.GROUPS, "Check which column is the group.")
    limits.check_limit("participants", people.size, limits.PARTICIPANTS, "Check which column is the participant.")
    labels = ids.categories[ids.codes[people.example]]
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
    return pd.Categorical.from_codes(people.code, labels, ordered=True), group


def _check_repeats(table: Table, column: str, participant: np.ndarray) -> None:
    cells = table.column(column)
    if cells is None:
        return
    codes = pd.factorize(cells)[0] if cells.dtype.kind in "fiu" else _text_codes(table, column)
    trials = distinct([participant, codes + 1], len(codes))
    if trials.size < len(codes):
        table.flag(
            column,
            (trials.total() > 1)[trials.code] & (codes >= 0),
            "one participant has the same trial more than once",
            "If files were joined twice, remove the repeats. If the numbers restart in each block, "
            "pass trial=False to Study (--no-trial-check).",
        )


def _text_codes(table: Table, column: str) -> np.ndarray:
    codes, texts = table.texts(column)
    return np.where(table.is_empty(column), -1, pd.factorize(np.array(texts, dtype=object))[0][codes])
