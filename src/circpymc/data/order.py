"""The order in which each person met their trials, and the variables that follow from it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from circpymc.data import text
from circpymc.data.distinct import distinct
from circpymc.data.sequences import Places, places_by
from circpymc.data.table import Table
from circpymc.errors import DataError

if TYPE_CHECKING:
    from circpymc.data.study import Study


def trial_places(study: "Study") -> Places:
    """Each trial's place in its person's visit: by block and trial id where given, and else as the rows stand."""
    if study.sequences is not None:
        places = study.steps.places
        return places_by(study.at_trials(places.code), study.at_trials(places.position))
    table, columns = Table(study.frame), study.columns
    visit = [table.codes(columns.visit)] if columns.visit else []
    series = distinct([study.participant.codes, *visit], len(study)).code
    return places_by(series, *(in_time(table, name, series) for name in (columns.block, columns.trial) if name))


def in_time(table: Table, name: str, series: np.ndarray) -> np.ndarray:
    """Numbers that sort as a column's values came: by the numbers in them, and else by their first row."""
    column = table.column(name)
    if column is not None and column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=np.nan)
    codes, texts = table.texts(name)
    if len({text.without_digits(each) for each in texts if each}) <= 1:
        rank = {each: i for i, each in enumerate(sorted(set(texts), key=text.natural_order))}
        return np.array([rank[each] for each in texts])[codes]
    return pd.factorize(distinct([series, codes], len(series)).code)[0]


def trial_position(study: "Study") -> np.ndarray:
    """Each trial's place, from 1, among its person's trials of one visit, or among the steps of its sequence."""
    return study.at_trials(study.steps.places.position + 1.0)


def previous_choice(study: "Study") -> np.ndarray:
    """The last answer in the same visit or sequence: +1 for red, -1 for green, and 0 before the first."""
    steps = study.steps
    if steps.sides is None:
        raise DataError(
            "previous_choice needs earlier responses, and a design has none. Plan from real trials or a fit, "
            "or give the design a column of that name."
        )
    order, previous = steps.places.order, np.empty(len(steps))
    sides, position, here = steps.sides[order], steps.places.position[order], np.arange(len(order))
    last = np.append(-1, np.maximum.accumulate(np.where(np.isnan(sides), -1, here))[:-1])
    previous[order] = np.where(last >= here - position, sides[last], 0)
    return study.at_trials(previous)


DERIVED: dict[str, Callable[["Study"], np.ndarray]] = {
    "trial_position": trial_position,
    "previous_choice": previous_choice,
}
