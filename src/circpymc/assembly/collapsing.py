"""Collapsing trials to cells: trials alike in their parameters and their evidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from circpymc.accelerator.inputs import Arrays, Key
from circpymc.assembly.likelihood import source_axis
from circpymc.assembly.structure import Structure
from circpymc.data.distinct import Distinct, distinct
from circpymc.data.evidence import Evidence

_UNITS_IN_TURN = 8


class Collapsed(NamedTuple):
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
    structure: Structure,
    evidence: Sequence[Evidence],
    kind: np.ndarray,
    unit: np.ndarray,
    outcome: np.ndarray | None = None,
    *,
    by_outcome: bool = False,
    mirror: bool = False,
) -> Collapsed:
    """Collapse trials.

    Parameters
    ----------
    structure : Structure
    evidence : list of Evidence
        Each source's, for every kind of evidence that occurs.
    kind, unit : ndarray
        Each trial's kind of evidence, and its unit.
    outcome : ndarray, optional
        Each trial's outcome. A cell holds their mean.
    by_outcome : bool
        Keep trials with different outcomes apart.
    mirror : bool
        Also merge trials that are each other's image with red and green swapped or, where the
        structure shares beliefs, only those.
    """
    side = np.ones(len(evidence[0].log_odds))
    image = np.arange(len(side))
    if mirror:
        side[_leans_green(evidence)] = -1
        evidence = [source.mirrored(side < 0) for source in evidence]
        merged = distinct((values for source in evidence for values in source.arrays.values()), len(side))
        image = merged.example[merged.code]
        if not structure.shares_beliefs:
            outcome, kind = None if outcome is None else outcome * side[kind], image[kind]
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
    if structure.shares_beliefs:
        beliefs = distinct([unit, image[kind]], cells.size)
        coarser = ["unit", *map(source_axis, range(len(evidence)))]
        arrays |= {Key("belief", axis): arrays[Key("cell", axis)][beliefs.example] for axis in coarser}
        arrays |= {Key("cell", "belief"): beliefs.code, Key("cell", "side"): side[kind]}
    return Collapsed(arrays, cells, None if by_outcome else outcome)


def with_twins(structure: Structure, evidence: Sequence[Evidence]) -> Structure:
    """A structure that holds for this evidence alone: sources that never differ, as in a panel, are computed once."""
    said = [(each.role, [(name, values.tobytes()) for name, values in each.arrays.items()]) for each in evidence]
    sources = (each._replace(twin=said.index(own)) for each, own in zip(structure.sources, said, strict=True))
    return replace(structure, sources=tuple(sources))


def interleaved(arrays: Arrays) -> dict[Key, np.ndarray]:
    """The same cells, with a few units taking turns, so that no sum waits for the addition before it."""
    arrays = dict(arrays)
    for axis in ("cell", "belief"):
        if (unit := arrays.get(Key(axis, "unit"))) is not None:
            turn = np.arange(len(unit)) - np.searchsorted(unit, unit)
            order = np.lexsort((turn, unit // _UNITS_IN_TURN))
            arrays |= {key: values[order] for key, values in arrays.items() if key.axis == axis}
            if Key("cell", axis) in arrays:
                arrays[Key("cell", axis)] = np.argsort(order)[arrays[Key("cell", axis)]]
    return arrays


def _leans_green(evidence: Sequence[Evidence]) -> np.ndarray:
    """Whether the first source that takes a side says green."""
    side = np.zeros(len(evidence[0].log_odds))
    for source in reversed(evidence):
        side = np.where(source.log_odds != 0, source.log_odds, side)
    return side < 0
