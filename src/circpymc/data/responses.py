"""Reading and writing the response columns."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from circpymc.data import text
from circpymc.data.layouts import CHOICE_NAMES, Columns
from circpymc.data.table import Table, find_column
from circpymc.errors import counted, listed

_LONGEST_RESPONSE_SECONDS = 100


def keep_answered_trials(table: Table, columns: Columns) -> tuple[np.ndarray, int]:
    """Leave out rows with no response. Returns the positions kept, and how many trials were not."""
    if any(table.column(name) is None for name in columns.responses.values()):
        return np.arange(len(table.frame)), 0
    unanswered = np.any([table.is_empty(name) for name in columns.responses.values()], axis=0)
    no_evidence = np.ones(len(table.frame), bool)
    for name in columns.evidence:
        no_evidence &= table.is_empty(name) if no_evidence.any() else False
    no_trial = no_evidence & (unanswered | _is_no_answer(table, columns)) if no_evidence.any() else no_evidence
    missed = unanswered & ~no_trial
    if no_trial.any():
        table.notes.append(f"Left out {counted(no_trial.sum(), 'row')} holding no trial, such as instructions.")
    if missed.any():
        table.notes.append(f"Left out {counted(missed.sum(), 'trial')} with no response.")
        _note_silent_participants(table, columns, missed, ~(missed | no_trial))
    if (missed | no_trial).all():
        table.problems.append(f"No trial has a response in {listed(columns.responses.values())}. Check the columns.")
        table.raise_problems()
    if (missed | no_trial).any():
        table.frame = table.frame[~(missed | no_trial)]
    return np.flatnonzero(~(missed | no_trial)), int(missed.sum())


def _is_no_answer(table: Table, columns: Columns) -> np.ndarray:
    """Rows whose response, such as 'space', is none of those given on trials with evidence."""
    codes, texts = table.texts(next(iter(columns.responses.values())))
    on_trials = np.unique(codes[~table.is_empty(columns.evidence[0])])
    is_word = np.array([np.isnan(text.to_quantity(each)) for each in texts])
    return is_word[codes] & ~np.isin(codes, on_trials) & bool(len(on_trials))


def _note_silent_participants(table: Table, columns: Columns, missed: np.ndarray, kept: np.ndarray) -> None:
    if columns.participant is not None:
        codes, ids = table.texts(columns.participant)
        if silent := [ids[code] for code in np.setdiff1d(codes[missed], codes[kept]) if ids[code]]:
            table.notes.append(f"No response at all, and so no estimate, for participant {listed(silent, 10)}.")


def read_responses(table: Table, columns: Columns) -> dict[str, np.ndarray]:
    """Check the responses and return them by kind."""
    observed = {}
    if columns.choice is not None:
        observed["choice"] = table.binary(columns.choice, columns.red)
    if columns.rating is not None:
        observed["rating"] = table.proportions(columns.rating)
    if columns.response_time is not None:
        times = observed["response_time"] = table.numbers(columns.response_time)
        table.flag(
            columns.response_time,
            (times <= 0) | (times > _LONGEST_RESPONSE_SECONDS),
            f"a response time must be in seconds, above 0 and at most {_LONGEST_RESPONSE_SECONDS}",
            "Divide milliseconds by 1000, and leave the cell empty where there was no response.",
        )
    return observed


def write_responses(
    frame: pd.DataFrame, columns: Columns, observed: Mapping[str, np.ndarray]
) -> tuple[pd.DataFrame, Columns]:
    """A frame with new responses in place of the old, and the meaning of its columns."""
    old = {kind: find_column(frame, name) or name for kind, name in columns.responses.items()}
    names = {kind: old.get(kind, kind) for kind in observed}
    # Real choices under a second name must not stay beside simulated ones.
    stale = [find_column(frame, name) for name in CHOICE_NAMES] + list(old.values())
    written = frame.drop(columns=[name for name in stale if name in frame and name not in names.values()])
    for kind, values in observed.items():
        written[names[kind]] = _coded(frame, names[kind], columns.red, values) if kind == "choice" else values
    return written, replace(
        columns, choice=names.get("choice"), rating=names.get("rating"), response_time=names.get("response_time")
    )


def _coded(frame: pd.DataFrame, name: str, red: object, choices: np.ndarray) -> np.ndarray:
    if red is None:
        return choices.astype(np.int64)
    green: object = "not red"
    if name in frame:
        table = Table(frame)
        others = frame[name][(table.binary(name, red) == 0) & ~table.is_empty(name)]
        green = others.iloc[0] if len(others) else green
    return pd.Series([green, red]).to_numpy()[choices.astype(np.int64)]
