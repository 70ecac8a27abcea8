"""Collapsing trials to cells: trials alike in their parameters and their evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from circpymc.data.cells import Distinct, distinct
from circpymc.data.evidence import Evidence
from circpymc.graphs.inputs import Key
from circpymc.models.likelihood import source_axis


class Cells(NamedTuple):
    """The arrays that `Likelihood` reads, each trial's cell and, where cells hold means, its outcome."""

    arrays: dict[Key, np.ndarray]
    trials: Distinct
    outcome: np.ndarray | None

    def keeping(self, keep: np.ndarray) -> dict[Key, np.ndarray]:
        """The arrays with some trials left out. Units and levels stay, so states keep their shape."""
        trials = self.trials.total(keep)
        arrays = self.arrays | {Key("cell", "trials"): trials}
        if self.outcome is not None:
            arrays[Key("cell", "outcome")] = self.trials.total(keep * self.outcome) / np.maximum(trials, 1)
        return {key: values[trials > 0] if key.axis == "cell" else values for key, values in arrays.items()}


def collapse(
    evidence: Sequence[Evidence],
    kind: np.ndarray,
    unit: np.ndarray,
    outcome: np.ndarray | None = None,
    *,
    by_outcome: bool = False,
    mirror: bool = False,
) -> Cells:
    """Collapse trials.

    Parameters
    ----------
    evidence : list of Evidence
        Each source's, for every kind of evidence that occurs.
    kind, unit : ndarray
        Each trial's kind of evidence, and its unit.
    outcome : ndarray, optional
        Each trial's outcome. A cell holds their mean.
    by_outcome : bool
        Keep trials with different outcomes apart.
    mirror : bool
        Also merge trials that are each other's image with red and green swapped.
    """
    if mirror:
        is_swapped = _leans_green(evidence)
        evidence = [source.mirrored(is_swapped) for source in evidence]
        if outcome is not None:
            outcome = outcome * np.where(is_swapped, -1.0, 1.0)[kind]
        merged = distinct((values for source in evidence for values in source.arrays.values()), len(is_swapped))
        kind, evidence = merged.code[kind], [source.take(merged.example) for source in evidence]
    cells = distinct([unit, kind, outcome] if by_outcome and outcome is not None else [unit, kind], len(kind))
    trials, unit, kind = cells.total(), unit[cells.example], kind[cells.example]
    arrays = {Key("cell", "trials"): trials, Key("cell", "unit"): unit}
    if outcome is not None:
        arrays[Key("cell", "outcome")] = outcome[cells.example] if by_outcome else cells.total(outcome) / trials
    for position, source in enumerate(evidence):
        axis = source_axis(position)
        pairs = distinct([unit, distinct(source.arrays.values(), len(source.log_odds)).code[kind]], cells.size)
        arrays |= {Key("cell", axis): pairs.code, Key(axis, "unit"): unit[pairs.example]}
        arrays |= {Key(axis, field): values[kind[pairs.example]] for field, values in source.arrays.items()}
    return Cells(arrays, cells, None if by_outcome else outcome)


def _leans_green(evidence: Sequence[Evidence]) -> np.ndarray:
    """Whether the first source that takes a side says green."""
    side = np.zeros(len(evidence[0].log_odds))
    for source in reversed(evidence):
        side = np.where(source.log_odds != 0, source.log_odds, side)
    return side < 0
