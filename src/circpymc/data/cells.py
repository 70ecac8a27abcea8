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
        if size * levels > 2**62:
            code, size = _ranks(code)
        code *= levels
        code += ranks
        size *= levels
    if size <= 4 * rows:
        present = np.bincount(code, minlength=size) > 0
        code, size = (np.cumsum(present) - 1)[code], int(present.sum())
    else:
        code, size = _ranks(code)
    example = np.empty(size, dtype=np.int64)
    example[code] = np.arange(rows)
    return Distinct(code, example)


def _ranks(column: np.ndarray) -> tuple[np.ndarray, int]:
    """Small integers that sort as the column does, and a bound on them."""
    if column.dtype.kind in "iub" and len(column) and column.min() >= 0:
        bound = int(column.max()) + 1
        if bound <= len(column):
            return column, bound
    ranks, levels = pd.factorize(column, sort=True)
    return ranks, len(levels)
