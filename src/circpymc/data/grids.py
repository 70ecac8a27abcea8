"""From delimited text, or a sheet's grid of cells, to the named columns under its header."""

import csv
import io
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from circpymc import limits
from circpymc.data import text
from circpymc.errors import DataError, listed

TOO_MANY_ROWS = "Split the study, or leave out rows that are not trials."
_SEPARATORS = ",;\t|"
_ROWS_SEARCHED = 50


def split_text(content: str, file: Path) -> pd.DataFrame:
    """A grid of cells, by the separator that suits the text."""
    limits.check_limit("rows", content.count("\n") - _ROWS_SEARCHED, limits.ROWS, TOO_MANY_ROWS)
    try:
        start = content[:4_000_000]
        samples = {
            separator: list(islice(csv.reader(io.StringIO(start), delimiter=separator), _ROWS_SEARCHED))
            for separator in _SEPARATORS
        }
        separator = max(samples, key=lambda each: _width_shared_with_header(samples[each]))
        width = max(map(len, samples[separator]), default=0)
        limits.check_limit("columns", width, limits.COLUMNS, "Give one row for each trial.")
        if not width:
            return pd.DataFrame()
        grid = pd.read_csv(
            io.BytesIO(content.encode()),
            sep=separator,
            header=None,
            names=range(width),
            index_col=False,
            dtype="category",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise DataError(
            f"{file} is not a regular table ({cause}). Look there for a stray quote or separator."
        ) from error
    _check_no_rows_in_cells(grid, separator, file)
    return grid


def _check_no_rows_in_cells(grid: pd.DataFrame, separator: str, file: Path) -> None:
    """Two stray quotes make one cell of all the rows between them."""
    for _, column in grid.items():
        for cell in (each for each in column.cat.categories if "\n" in str(each)):
            first, *middle, last = (line.count(separator) for line in cell.split("\n"))
            if grid.shape[1] - 1 in (middle or [first + last]):
                row = np.argmax(column == cell) + 1
                raise DataError(f"A stray quote in row {row} of {file} swallows the rows after it. Remove that quote.")


def _names_in(row: Sequence[str]) -> int:
    return sum(bool(re.search(r"[^\W\d_]", cell)) for cell in row)


def _width_shared_with_header(rows: list[list[str]]) -> float:
    """How many columns a separator gives both to the header and to a typical row."""
    if not any(rows):
        return 0
    header = max(range(len(rows)), key=lambda i: _names_in(rows[i]))
    widths = [len(row) for row in rows[header:] if row] or [0]
    return min(_names_in(rows[header]), statistics.median(widths))


def under_header(grid: pd.DataFrame, file: Path) -> pd.DataFrame:
    """Turn a grid of cells into the named columns beneath its header."""
    grid = pd.DataFrame({i: column.map(text.tidy).astype("category") for i, column in grid.items()})
    grid.index += 1
    grid = grid[(grid != "").any(axis=1)]
    if grid.empty:
        raise DataError(f"{file} is empty.")
    start = grid.head(_ROWS_SEARCHED).to_numpy().tolist()
    position = max(range(len(start)), key=lambda i: _names_in(start[i]))
    header = start[position]
    if _names_in(header) < 2 or _is_like_the_rest(header, start[position + 1 :]):
        raise DataError(
            f"{file} has no header row that names its columns. Add one, and separate the columns "
            "with commas, semicolons or tabs."
        )
    for row, cells in zip(grid.index, start[:position], strict=False):
        if sum(not np.isnan(text.to_number(cell)) for cell in cells) > _names_in(header) / 2:
            raise DataError(f"Row {row} of {file} holds numbers above the header. Put the header first.")
    body = _without_repeated_headers(grid.iloc[position + 1 :], header, file)
    return _named_columns(body, header, file)


def _is_like_the_rest(header: list[str], rows: list[list[str]]) -> bool:
    """Whether most of a supposed header is numbers, or values that are common in their own columns."""
    others = [row for row in rows if row != header]
    alike = [
        not np.isnan(text.to_number(cell)) or sum(row[i] == cell for row in others) > max(1, len(others) / 5)
        for i, cell in enumerate(header)
        if cell
    ]
    return 2 * sum(alike) > len(alike)


def _without_repeated_headers(body: pd.DataFrame, header: list[str], file: Path) -> pd.DataFrame:
    names = [name.casefold() for name in header]
    known = set(names) - {""}
    hits = sum(
        column.isin([cell for cell in column.cat.categories if cell.casefold() in known]).to_numpy(int)
        for _, column in body.items()
    )
    repeated = np.asarray(hits) > max(1, len(known) / 2)
    for row, *cells in body[repeated].itertuples():
        if [cell.casefold() for cell in cells] != names:
            raise DataError(
                f"Row {row} of {file} is a second header, with other columns or another order. "
                "Give the original files, as a list or a folder, instead of joining them."
            )
    return body[~repeated]


def _named_columns(body: pd.DataFrame, header: list[str], file: Path) -> pd.DataFrame:
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise DataError(f"{file} has more than one column named {listed(twice)}. Rename or delete one.")
    columns = {}
    for i, (name, (_, column)) in enumerate(zip(header, body.items(), strict=True)):
        is_filled = column != ""
        if name:
            columns[name] = column
        elif not is_filled.any() or (i == 0 and column.str.isdigit().all()):
            continue  # A trailing separator, or the row numbers that R and pandas write.
        elif any(header[i:]):
            columns[f"column {i + 1}"] = column
        else:
            raise DataError(
                f"Row {column.index[is_filled][0]} of {file} has more cells than the header has names. "
                "Name every column (in R, save with row.names = FALSE). "
                "With decimal commas, separate the columns with semicolons."
            )
    return pd.DataFrame(columns)
