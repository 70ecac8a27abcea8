"""The columns that a formula names."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from circpymc.data import text
from circpymc.data.study import Study
from circpymc.data.table import Table

_MISSING = (
    "A formula needs it on every trial. If it exists for patients alone, either fit the patients "
    "alone, or subtract the patients' mean from it and give the controls 0. Otherwise fill it in, "
    "or remove those participants."
)


def column_of(study: Study, variable: str) -> str:
    """The column that a formula's variable stands for."""
    return study.columns.pair or variable if variable == "pair" else variable


def read_variables(study: Study, names: Collection[str], factors: Collection[str]) -> pd.DataFrame:
    """One float or categorical column for each variable. Those in `factors` are always labels."""
    table = Table(study.frame)
    people = {"participant": study.participant, "group": study.group}
    variables = {
        name: people[name] if name in people else _read(table, column_of(study, name), name in factors)
        for name in names
    }
    table.raise_problems()
    return pd.DataFrame(variables, index=pd.RangeIndex(len(study)), copy=False)


def _read(table: Table, name: str, is_factor: bool) -> np.ndarray | pd.Categorical:
    column = table.column(name)
    if column is None or is_factor or isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b":
        return table.labels(name, merge_case=True, if_missing=_MISSING)
    if column.dtype.kind not in "fiu":
        cells = [each for each in table.texts(name)[1] if not text.is_no_value(each)]
        # One mistyped score must not turn a covariate into dozens of categories.
        if 2 * sum(not np.isnan(text.to_number(each)) for each in cells) <= len(cells):
            return table.labels(name, merge_case=True, if_missing=_MISSING)
    return table.numbers(name, _MISSING)
