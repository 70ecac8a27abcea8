"""Reading every source's evidence, once for each distinct combination."""

from dataclasses import replace

import numpy as np

from circpymc import limits
from circpymc.data.distinct import Distinct, distinct
from circpymc.data.evidence import Carried, Evidence
from circpymc.data.layouts import Columns
from circpymc.data.sequences import Places
from circpymc.data.table import Table
from circpymc.errors import InputError, listed


def read_sources(table: Table, columns: Columns, places: Places | None = None) -> tuple[dict[str, Evidence], Distinct]:
    """Each source's evidence in each cell, and each row's cell. Sequences come with their `places`."""
    is_first = np.ones(len(table.frame), bool) if places is None else places.position == 0
    keys = [table.codes(name) for name in columns.evidence]
    written = distinct(keys if places is None else [*keys, is_first], len(table.frame))
    examples = Table(table.frame.iloc[written.example])
    evidence = _read(examples, columns, is_first[written.example])
    if examples.problems:
        _read(table, columns, is_first)  # Again on every trial, so that the problems name the right rows.
        return evidence, written
    # Cells written differently, such as 0.13 and 0.125, can hold the same evidence.
    cells = distinct((values for source in evidence.values() for values in source.arrays.values()), written.size)
    merged = {name: source.take(cells.example) for name, source in evidence.items()}
    is_unchanged = np.array_equal(cells.code, np.arange(written.size))
    return merged, written if is_unchanged else Distinct(cells.code[written.code], written.example[cells.example])


def _read(table: Table, columns: Columns, is_first: np.ndarray) -> dict[str, Evidence]:
    evidence: dict[str, Evidence] = {}
    for name, source in columns.sources.items():
        if isinstance(source, Carried):
            initial, log_odds = source.read(table.where(is_first), name)[name], np.zeros(len(is_first))
            log_odds[is_first] = initial.log_odds
            read = {name: replace(initial, log_odds=log_odds)}
        else:
            read = source.read(table, name)
        if clash := read.keys() & evidence.keys():
            raise InputError(f"Two sources are named {listed(clash)}. Rename one.")
        evidence |= read
    limits.check_limit("sources", len(evidence), limits.SOURCES, "Pool some into counts.")
    return evidence
