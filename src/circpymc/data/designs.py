"""Designs: trials with evidence and no responses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from circpymc import limits
from circpymc.data.evidence import Counts, Encoding, LogOdds, Probability
from circpymc.data.study import Data, Study, as_study
from circpymc.data.table import find_column
from circpymc.errors import InputError, check_choice, check_count

MARBLE_LEVELS = {"self": range(1, 8), "social": range(0, 9, 2)}
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_TOO_LARGE = "Plan fewer participants or trials."


def design(
    levels: Mapping[str, Sequence[float]] | None = None,
    *,
    scale: str = "counts",
    n: int = 8,
    repetitions: int = 3,
    participants: int | Mapping[str, int] = 1,
) -> Study:
    """Cross every source's levels of evidence, for every participant.

    Parameters
    ----------
    levels : dict, optional
        Each source's levels. By default the marble task's 7 × 5 cells.
    scale : {"counts", "probability", "log_odds"}
        What the levels are.
    n : int
        The number of items, when the levels are counts.
    repetitions : int
        How often each participant meets each cell.
    participants : int or dict
        Their number, or the number in each group: ``{"control": 40, "patient": 35}``.

    Returns
    -------
    Study
        With no responses. Its ``frame`` has one row for each trial.
    """
    check_choice("scale", scale, ["counts", "probability", "log_odds"])
    check_count("repetitions", repetitions)
    levels = MARBLE_LEVELS if levels is None else levels
    if (
        not isinstance(levels, Mapping)
        or not levels
        or not all(np.ndim(each) == 1 and len(each) for each in levels.values())
    ):
        raise InputError("levels must give each source a list of values, as in {'self': [2, 4, 6], 'social': [0, 8]}.")
    size = int(np.prod([float(len(values)) for values in levels.values()]))
    limits.check_limit("rows", size * repetitions, limits.ROWS, _TOO_LARGE)
    prefix = {"counts": "k", "probability": "p", "log_odds": "l"}[scale]
    names = [f"{prefix}_{source}" for source in levels]
    cells = pd.MultiIndex.from_product(list(levels.values()), names=names).to_frame(index=False)
    sources: dict[str, Encoding] = {}
    for source, column in zip(levels, names, strict=True):
        if scale == "counts":
            cells[f"n_{source}"] = n
            sources[source] = Counts(column, f"n_{source}")
        else:
            sources[source] = Probability(column) if scale == "probability" else LogOdds(column)
    sizes = participants if isinstance(participants, Mapping) else {None: participants}
    for count in sizes.values():
        check_count("participants", count, most=limits.PARTICIPANTS)
    trials, people = size * repetitions, sum(sizes.values())
    limits.check_limit("rows", trials * people, limits.ROWS, _TOO_LARGE)
    frame = cells.iloc[np.tile(np.arange(size), repetitions * people)].reset_index(drop=True)
    frame.insert(0, "trial", np.tile(np.arange(1, trials + 1), people))
    if isinstance(participants, Mapping):
        codes = np.repeat(np.arange(len(sizes)), [count * trials for count in sizes.values()])
        frame.insert(0, "group", pd.Categorical.from_codes(codes, pd.Index(list(sizes))))
    frame.insert(0, "participant", np.repeat(np.arange(1, people + 1), trials))
    return Study(frame, sources=sources, has_responses=False)


def design_from(data: Data, *, participants: int | None = None, trials: int | None = None) -> Study:
    """Take a study's design, and resize it.

    Parameters
    ----------
    data : DataFrame, path or Study
    participants : int, optional
        The number in each group. The group's own participants are reused in turn, with their
        covariates; those with under half the usual number of trials are passed over.
    trials : int, optional
        The number for each participant, spread evenly over their own evidence cells.

    Returns
    -------
    Study
        With no responses.
    """
    study = as_study(data, has_responses=False)
    columns = study.columns
    responses = [find_column(study.frame, name) for name in columns.responses.values()]
    frame = study.frame.drop(columns=[name for name in responses if name is not None])
    if participants is None and trials is None:
        return Study.from_columns(frame, columns, has_responses=False)
    # Shuffled within each cell, so that a shorter session does not favour one condition.
    order = np.lexsort([np.random.default_rng(0).random(len(study)), study.cells.code, study.participant.codes])
    own_rows = np.split(order, np.cumsum(np.bincount(study.participant.codes))[:-1])
    donors, rounds = _donors(study, np.array([len(rows) for rows in own_rows]), participants)
    if trials is not None:
        check_count("trials", trials)
    total = sum(trials or len(own_rows[donor]) for donor in donors)
    limits.check_limit("rows", total, limits.ROWS, _TOO_LARGE)
    chosen = []
    for i, donor in enumerate(donors):
        rows, count = own_rows[donor], trials or len(own_rows[donor])
        # A different start for each person, so that a short session still covers every cell.
        start = (0.5 + i * _GOLDEN_RATIO) % 1
        chosen.append(rows[((np.arange(count) + start) * len(rows) / count).astype(int)])
    lengths = [len(rows) for rows in chosen]
    frame = frame.iloc[np.concatenate(chosen)].reset_index(drop=True)
    if columns.pair is not None:
        pairs = pd.factorize(frame[find_column(frame, columns.pair)])[0]
        frame["pair"] = pairs + 1 + np.repeat(rounds, lengths) * (pairs.max() + 1)
    frame["participant"] = np.repeat(np.arange(1, len(donors) + 1), lengths)
    columns = replace(columns, participant="participant", pair=columns.pair and "pair", trial=None)
    return Study.from_columns(frame, columns, has_responses=False)


def _donors(study: Study, trials: np.ndarray, participants: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Whose trials each new participant gets, and how often that person was used before."""
    if participants is None:
        return np.arange(len(trials)), np.zeros(len(trials), int)
    check_count("participants", participants, most=limits.PARTICIPANTS)
    donors, rounds = [], []
    for group in range(len(study.groups)):
        members = np.flatnonzero(study.group_of_participant == group)
        members = members[2 * trials[members] >= np.median(trials[members])]
        donors.append(np.resize(members, participants))
        rounds.append(np.arange(participants) // len(members))
    return np.concatenate(donors), np.concatenate(rounds)
