"""The way from a user's trials and arguments to a `Study`, with the checks that only new input gets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from circpymc.data import counting, layouts, meaning
from circpymc.data.labels import check_labels, has_marble_groups
from circpymc.data.layouts import Columns
from circpymc.data.people_table import join_people
from circpymc.data.reading import FILE_ROW, Trials, as_frame
from circpymc.data.recognising import find_participant, settle_columns
from circpymc.data.selection import select_rows, selecting_columns
from circpymc.data.table import READING, Table, find_column
from circpymc.data.text import header_key
from circpymc.errors import counted

if TYPE_CHECKING:
    from circpymc.data.study import Study


def admit(
    study: "Study",
    data: Trials,
    people: Trials | None,
    layout: str | None,
    stated: Mapping[str, Any],
    *,
    has_responses: bool,
    encoding: str,
    sheet: str | None,
) -> None:
    """Fill `study` from `Study`'s arguments."""
    table = _table(data, encoding, sheet)
    if (people := table.frame.attrs.get(READING, {}).get("people") if people is None else people) is not None:
        participant = stated["participant"] or find_participant(table.frame)
        others = (stated["group"] or find_column(table.frame, *layouts.GROUP_NAMES), stated["site"] or None)
        table.frame = join_people(table, as_frame(people, encoding), participant, others)
    table, rows = _selected(table, stated["where"])
    columns = counting.with_restarts(table, settle_columns(table.frame, layout, stated), stated)
    _read(study, table, columns, has_responses, rows, stated)
    check_labels(study)
    if has_marble_groups(study) and "groups" not in columns.labels:
        study.notes.append("Group 0 is called controls and 1 patients, as in the marble study. labels= changes that.")


def admit_like(study: "Study", data: Trials, people: Trials | None, columns: Columns, *, has_responses: bool) -> None:
    """Fill `study` from trials whose columns mean what another study's do."""
    table = _table(data, "utf-8-sig", None)
    if people is not None:
        table.frame = join_people(table, as_frame(people), columns.participant, (columns.group, columns.site))
    frame = table.frame
    table, rows = _selected(table, None if None in selecting_columns(frame, columns.where) else columns.where)
    optional = ["pair", "visit", "block", "trial", *(() if has_responses else ("participant", "site", "group"))]
    present: dict[str, Any] = {
        name: (own or name in ("participant", "group", "pair") or None) and find_column(frame, own or name, name)
        for name in optional
        for own in [getattr(columns, name)]
    }
    present["answered"] = columns.step and find_column(frame, "answered")
    stated = {"participant": columns.participant or False, "time_unit": None, "trial": columns.trial or False}
    _read(study, table, replace(columns, **present), has_responses, rows, stated)


def _table(data: Trials, encoding: str, sheet: str | None) -> Table:
    frame = as_frame(data, encoding, sheet)
    return Table(frame, notes=list(frame.attrs.get(READING, {}).get("notes", [])))


def _selected(table: Table, where: str | None) -> tuple[Table, np.ndarray]:
    if where is None:
        return table, np.arange(len(table.frame))
    is_kept = select_rows(table.frame, where)
    if not is_kept.all():
        table.notes.append(f"Left out {counted((~is_kept).sum(), 'row')} by the condition {where}.")
    return table.where(is_kept), np.flatnonzero(is_kept)


def _read(
    study: "Study", table: Table, columns: Columns, has_responses: bool, rows: np.ndarray, stated: Mapping[str, Any]
) -> None:
    lacking = table.frame.attrs.get(READING, {}).get("lacking", {}) if table.frame.index.name == FILE_ROW else {}
    for name in columns.responses.values() if has_responses else ():
        if file := lacking.get(header_key(name)):
            table.problems.append(f"Column {name!r} is missing from {file}. Rename it there, or remove that file.")
    study._read(table, columns, has_responses, rows)
    doubts = Table(study.frame, notes=study.notes)
    counting.check_people(doubts, study, stated)
    if has_responses:
        meaning.check_responses(doubts, study, stated)
    doubts.raise_problems()
