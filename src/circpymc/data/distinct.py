"""Finding rows that are alike."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd


class Distinct(NamedTuple):
    """The distinct rows of a table, numbered in sorted order.

    Attributes
    ----------
    code : ndarray of shape (rows,)
        Each row's number among the distinct rows.
    example : ndarray of shape (distinct rows,)
        The position of one row of each kind.
    """

    code: np.ndarray
    example: np.ndarray

    @property
    def size(self) -> int:
        """The number of distinct rows."""
        return len(self.example)

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        """Sum `values` over the rows of each kind; without values, count the rows."""
        return np.bincount(self.code, values, self.size).astype(float)


def distinct(columns: Iterable[np.ndarray], rows: int) -> Distinct:
    """Group the rows of `columns` in linear time, whatever their order."""
    code, size = np.zeros(rows, dtype=np.int64), 1
    for column in columns:
        ranks, levels = _ranks(column)
        if levels > 1:
            if size * levels > 2**62:
                code, size = _ranks(code)
            if size > 1:
                code *= levels
            code += ranks
            size *= levels
    if size > 4 * rows:
        code, size = _ranks(code)
    if size == 1:
        return Distinct(code, np.arange(rows - 1, rows)[:rows])
    example = np.full(size, -1)
    example[code] = np.arange(rows)
    is_present = example >= 0
    return Distinct(code if is_present.all() else (np.cumsum(is_present) - 1)[code], example[is_present])


def _ranks(column: np.ndarray) -> tuple[np.ndarray, int]:
    """Small integers that sort as the column does, and a bound on them."""
    if column.dtype.kind in "ib" and len(column):
        least, most = int(column.min()), int(column.max())
        if most - least < len(column):
            return column if least == 0 or least == most else column - np.int64(least), most - least + 1
    ranks, levels = pd.factorize(column, sort=True)
    return ranks, len(levels)
