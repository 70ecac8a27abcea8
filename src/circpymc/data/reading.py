"""Reading files as labs save them."""

import csv
import glob
import io
import os
import re
import statistics
import zipfile
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from circpymc import limits
from circpymc.data import text
from circpymc.data.layouts import PARTICIPANT_NAMES
from circpymc.data.table import READING, find_column
from circpymc.errors import DataError, check_choice, listed
from circpymc.files import PathLike

type Files = PathLike | Sequence[PathLike]
type Trials = pd.DataFrame | Files

FILE_ROW = "row in the file"

_SUFFIXES = {".csv", ".tsv", ".xlsx", ".parquet"}
_SEPARATORS = ",;\t|"
_ROWS_SEARCHED = 50
_TOO_MANY_ROWS = "Split the study, or leave out rows that are not trials."


def read_trials(path: Files, *, encoding: str = "utf-8-sig", sheet: str | None = None) -> pd.DataFrame:
    """Read a table of trials from one file, or from one file for each participant.

    The separator, decimal commas, percentages, a title above the header, empty rows and
    repeated headers are all dealt with. Ids such as ``007`` stay text.

    Parameters
    ----------
    path : path or list of paths
        A CSV, TSV, ``.xlsx`` or Parquet file; or a folder, pattern or list of them. Where
        several files have no participant column, each file's name becomes its participant.
    encoding : str
        The encoding of text files, such as ``"cp1252"`` or ``"utf-16"``. UTF-8 by default.
    sheet : str, optional
        The sheet to read from a workbook that has several.

    Returns
    -------
    pandas.DataFrame
    """
    return read_rows(path, encoding, sheet).reset_index(drop=True)


def as_frame(data: object, encoding: str = "utf-8-sig", sheet: str | None = None) -> pd.DataFrame:
    """A pandas frame with at least one row, and no more than the limit."""
    if isinstance(data, str | os.PathLike | list | tuple):
        data = read_rows(data, encoding, sheet)
    elif not isinstance(data, pd.DataFrame | pd.Series) and hasattr(data, "__arrow_c_stream__"):
        data = pd.DataFrame.from_arrow(data)  # type: ignore[arg-type]
    if not isinstance(data, pd.DataFrame):
        kind = f"{type(data).__module__.partition('.')[0]}.{type(data).__name__}".removeprefix("builtins.")
        raise DataError(f"Give the trials as a pandas, polars or Arrow table, a path or a Study, not {kind}.")
    limits.check_limit("rows", len(data), limits.ROWS, "Split the study.")
    if data.empty:
        raise DataError("The table is empty. Give one row for each trial.")
    # Ids moved into the index would otherwise go unseen, and everyone be taken for one person.
    hidden = [name for name in data.index.names if name not in (None, FILE_ROW, *data.columns)]
    return data.assign(**{str(name): data.index.get_level_values(name) for name in hidden}) if hidden else data


def read_rows(path: Files, encoding: str, sheet: str | None) -> pd.DataFrame:
    """Read trials, indexed by the row numbers that a spreadsheet would show."""
    files = _find_files(path)
    size = sum(file.stat().st_size for file in files)
    limits.check_limit("bytes", size, limits.FILE_BYTES, _TOO_MANY_ROWS)
    tables = [_read_file(file, encoding, sheet) for file in files]
    table, notes = (tables[0], []) if len(tables) == 1 else _join(files, tables)
    if not all(file.suffix.lower() == ".parquet" for file in files):
        table = pd.DataFrame({name: _typed(column) for name, column in table.items()}, index=table.index)
    table = table.rename_axis(FILE_ROW)
    notes += _passed_over(path, files)
    lacking = {
        text.header_key(column): file.name
        for file, own in zip(files, tables, strict=True)
        if len(tables) > 1
        for column in set(map(text.header_key, table.columns)) - set(map(text.header_key, own.columns))
    }
    if notes or lacking:
        table.attrs[READING] = {"notes": notes, "lacking": lacking}
    return table


def _passed_over(path: Files, files: list[Path]) -> list[str]:
    if not isinstance(path, str | os.PathLike) or not os.path.isdir(os.path.expanduser(path)):
        return []
    others = sorted(
        each.name for each in set(files[0].parent.iterdir()) - set(files) if not each.name.startswith((".", "~$"))
    )
    return (
        [f"Passed over {listed(others, 5)}: only CSV, TSV, .xlsx and Parquet files in the folder are read."]
        if others
        else []
    )


def _find_files(path: Files) -> list[Path]:
    if not isinstance(path, str | os.PathLike):
        if not path or not all(isinstance(each, str | os.PathLike) for each in path):
            raise DataError("Give the trials as a DataFrame, a path, a list of paths or a Study.")
        files = [file for each in path for file in _find_files(each)]
        if len({file.resolve() for file in files}) < len(files):
            raise DataError("The same file is given twice. Give each file once.")
        return files
    place = Path(os.path.expanduser(path))
    if os.path.isfile(place):
        return [place]
    if os.path.isdir(place):
        files = [file for file in place.iterdir() if file.suffix.lower() in _SUFFIXES]
    else:
        files = [Path(match) for match in glob.glob(str(place))]
    # Excel's lock files and macOS's companions lie beside the real ones.
    files = [file for file in files if file.is_file() and not file.name.startswith(("~$", "."))]
    if not files:
        raise DataError(f"No file of trials was found at {place}. Check the path.")
    return sorted(files)


def _read_file(file: Path, encoding: str, sheet: str | None) -> pd.DataFrame:
    suffix = file.suffix.lower()
    if suffix in {".xls", ".ods", ".sav", ".mat", ".rds", ".rdata", ".pkl", ".json", ".nc"}:
        raise DataError(f"{file} is a {suffix} file. Save the trials as CSV, .xlsx or Parquet.")
    try:
        if suffix == ".parquet":
            return _read_parquet(file)
        grid = _read_workbook(file, sheet) if suffix == ".xlsx" else _read_text(file, encoding)
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"{file} cannot be read as {encoding.removesuffix('-sig')} text. Save it as 'CSV UTF-8', or "
            "name its encoding: encoding='cp1252' (--encoding cp1252) for Excel on Windows, or 'utf-16'."
        ) from error
    except OSError as error:
        raise DataError(f"{file} cannot be read: {error.strerror or error}.") from error
    return _under_header(grid, file)


def _read_parquet(file: Path) -> pd.DataFrame:
    import pyarrow
    import pyarrow.parquet

    try:
        rows = pyarrow.parquet.read_metadata(file).num_rows
        limits.check_limit("rows", rows, limits.ROWS, _TOO_MANY_ROWS)
        table = pd.read_parquet(file)
    except pyarrow.ArrowException as error:
        raise DataError(f"{file} is not a sound Parquet file. Export it again.") from error
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _read_workbook(file: Path, sheet: str | None) -> pd.DataFrame:
    damaged = DataError(f"{file} is not a sound .xlsx workbook. Save it again, or as CSV.")
    if not zipfile.is_zipfile(file):
        raise damaged
    with zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.check_limit("bytes in the workbook", size, limits.FILE_BYTES, "Save the trials as CSV.")
    try:
        sheets = pd.read_excel(file, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except Exception as error:  # openpyxl lets through whatever its XML and zip readers raise
        raise damaged from error
    filled = [name for name, grid in sheets.items() if not grid.empty] or list(sheets)[:1]
    if sheet is None and len(filled) > 1:
        raise DataError(f"{file} has the sheets {listed(filled)}. Name one with sheet= (--sheet).")
    check_choice("sheet", sheet or filled[0], list(sheets))
    return sheets[sheet or filled[0]].fillna("").map(text.tidy).astype("category")


def _read_text(file: Path, encoding: str) -> pd.DataFrame:
    content = file.read_text(encoding=encoding)
    if "\0" in content:
        raise UnicodeError
    limits.check_limit("rows", content.count("\n") - _ROWS_SEARCHED, limits.ROWS, _TOO_MANY_ROWS)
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


def _under_header(grid: pd.DataFrame, file: Path) -> pd.DataFrame:
    """Turn a grid of cells into the named columns beneath its header."""
    grid = pd.DataFrame({i: column.map(text.tidy).astype("category") for i, column in grid.items()})
    grid.index += 1
    grid = grid[(grid != "").any(axis=1)]
    if grid.empty:
        raise DataError(f"{file} is empty.")
    start = grid.head(_ROWS_SEARCHED).to_numpy().tolist()
    position = max(range(len(start)), key=lambda i: _names_in(start[i]))
    header = start[position]
    if _names_in(header) < 2:
        raise DataError(
            f"{file} has no header row that names its columns. Add one, and separate the columns "
            "with commas, semicolons or tabs."
        )
    for row, cells in zip(grid.index, start[:position], strict=False):
        if sum(not np.isnan(text.to_number(cell)) for cell in cells) > _names_in(header) / 2:
            raise DataError(f"Row {row} of {file} holds numbers above the header. Put the header first.")
    body = _without_repeated_headers(grid.iloc[position + 1 :], header, file)
    return _named_columns(body, header, file)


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


def _join(files: list[Path], tables: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[str]]:
    limits.check_limit("rows", sum(map(len, tables)), limits.ROWS, _TOO_MANY_ROWS)
    common = os.path.commonpath([file.absolute().parent for file in files])
    spelling: dict[str, str] = {}
    parts, notes = [], []
    for file, table in zip(files, tables, strict=True):
        name = file.absolute().relative_to(common)
        part = table.rename(columns=lambda column: spelling.setdefault(text.header_key(column), column))
        if not part.columns.is_unique:
            raise DataError(f"{file} has columns that differ only by case or spacing. Rename or delete one.")
        if find_column(part, *PARTICIPANT_NAMES) is None:
            part = part.assign(participant=name.with_suffix("").as_posix())
            notes.append("Files with no participant column were each taken for one person, named after the file.")
        if part.empty:
            notes.append(f"{name} has a header and no trials.")
        parts.append(part.set_axis([f"{row} of {name}" for row in part.index]))
    return pd.concat(parts), list(dict.fromkeys(notes))


def _typed(column: pd.Series) -> pd.Series:
    """Turn text into numbers wherever that loses nothing."""
    is_text = isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype) or column.dtype == object
    if not is_text:
        return column
    codes, values = pd.factorize(column)
    texts = [str(value) for value in values]
    present = [each for each in texts if not text.is_blank(each)]
    numbers = np.array([text.to_number(each) for each in texts] + [np.nan])
    read = numbers[np.abs(numbers) < 2**53]
    keeps_ids = len(set(read)) == len(present) and not any(re.match(r"0\d", each) for each in present)
    if not keeps_ids or text.has_ambiguous_commas(present):
        labels = np.array([None if text.is_blank(each) else each for each in texts] + [None])
        return pd.Series(labels[codes], index=column.index, dtype="str")
    cells = numbers[codes]
    is_whole = not np.isnan(cells).any() and (read == np.round(read)).all()
    return pd.Series(cells.astype(np.int64) if is_whole else cells, index=column.index)
