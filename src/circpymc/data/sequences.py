"""Evidence that comes a step at a time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from circpymc.data.distinct import distinct
from circpymc.data.layouts import Columns
from circpymc.data.table import Table, find_column

if TYPE_CHECKING:
    from circpymc.data.study import Study

# Short sequences come from one jar. In long ones the truth tends to reverse, and old evidence says little.
_LONGEST_STABLE = 20
_RECENT_STEPS = 4


class Places(NamedTuple):
    """Each row's series of trials, and its place there, both counted from 0."""

    code: np.ndarray
    position: np.ndarray

    @property
    def order(self) -> np.ndarray:
        """The rows, series by series and each from its start."""
        lengths = np.bincount(self.code)
        order = np.empty(len(self.code), np.int64)
        order[(np.cumsum(lengths) - lengths)[self.code] + self.position] = np.arange(len(order))
        return order

    def sum_before(self, values: np.ndarray, most: int | None = None) -> np.ndarray:
        """For each row, the sum of `values` over the earlier rows of its series, or the last `most` of them."""
        order, sums = self.order, np.empty(len(values))
        running, here = np.append(0.0, np.cumsum(values[order])), np.arange(len(order))
        sums[order] = running[here] - running[here - np.minimum(self.position[order], most or len(order))]
        return sums


def places_by(code: np.ndarray, *keys: np.ndarray) -> Places:
    """Rank the rows of each series by `keys`, of which the first counts most, and then by their order."""
    order, lengths = np.lexsort([*keys[::-1], code]), np.bincount(code)
    position = np.empty(len(code), np.int64)
    position[order] = np.arange(len(code)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return Places(code, position)


@dataclass(frozen=True, eq=False)
class Sequences:
    """A study's steps, whether or not they were answered.

    Attributes
    ----------
    steps : Study
        A design with a row for every step, in the user's order.
    of_trial : ndarray
        Each answered trial's row in `steps`.
    """

    steps: "Study"
    of_trial: np.ndarray

    @property
    def code(self) -> np.ndarray:
        """Each step's sequence, counted from 0."""
        return self.steps.places.code

    @property
    def position(self) -> np.ndarray:
        """Each step's place in its sequence, counted from 0."""
        return self.steps.places.position

    @property
    def lengths(self) -> np.ndarray:
        """Each sequence's number of steps."""
        return np.bincount(self.code)

    @property
    def labels(self) -> pd.DataFrame:
        """A row for each sequence: its participant, its group, and the columns that tell it from their others."""
        steps, rows = self.steps, distinct([self.code], len(self.code)).example
        own = [find_column(steps.frame, name) for name in steps.columns.sequence_keys]
        who = {"participant": steps.participant[rows], "group": steps.group[rows]}
        return pd.DataFrame(who | {name: steps.frame[name].array[rows] for name in own if name not in who})


def read_places(table: Table, columns: Columns, participant: pd.Categorical) -> Places:
    """Each step's sequence and place. Raises if a step is repeated or missing."""
    assert columns.step is not None
    keys = [table.labels(name, merge_case=True) for name in columns.sequence_keys]
    step = table.numbers(columns.step)
    table.flag(columns.step, step % 1 > 0, "a step must be a whole number", "Number each sequence's steps 1, 2, 3 ...")
    table.raise_problems()
    sequences = distinct([participant.codes, *(key.codes for key in keys)], len(step))
    places = places_by(sequences.code, step)
    order, is_first = places.order, places.position == 0
    gap = np.empty(len(step))
    gap[order] = np.diff(step[order], prepend=0)
    visit = [table.codes(columns.visit)] if columns.visit else []
    visits = distinct([participant.codes, *visit], len(step))
    counts_on = sequences.size > visits.size and distinct([visits.code, step], len(step)).size == len(step)
    start = 0 if step.min() == 0 else 1
    gap[is_first] = 1 if counts_on else step[is_first] - start + 1

    def flag(bad: np.ndarray, problem: str, which: np.ndarray, remedy: str) -> None:
        if bad.any():
            row = int(np.argmax(bad))
            named = ", ".join(f"{name} {key[row]}" for name, key in zip(columns.sequence_keys, keys, strict=True))
            who = f"participant {participant[row]}" + (f", in the sequence with {named}," if named else "")
            table.flag(str(columns.step), bad, f"{who} {problem.format(int(which[row]))}", remedy)

    flag(
        gap == 0,
        "has step {} more than once",
        step,
        "Remove the repeats, or name every column that tells sequences apart: sequence=[...] (--sequence).",
    )
    flag(
        (gap > 1) | (gap < 0),
        "lacks step {}",
        np.where(is_first, start, step - gap + 1),
        "Each step moves the belief, so each needs a row: leave its response empty if there was none.",
    )
    table.raise_problems()
    return places


def earlier_evidence(steps: "Study") -> np.ndarray:
    """What stands in for the carried belief where there is no model: the evidence of the steps before."""
    places, sources = steps.places, steps.evidence.values()
    initial = sum(each.log_odds for each in sources if each.is_carried)
    shown = sum(each.log_odds for each in sources)
    most = None if places.position.max() < _LONGEST_STABLE else _RECENT_STEPS
    return np.round(places.sum_before(np.asarray(shown), most) + initial, 6) + 0.0
