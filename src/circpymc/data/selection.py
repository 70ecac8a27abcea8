"""Selecting rows by a condition, which is parsed and never run."""

import ast
import operator
import re
from collections.abc import Mapping
from difflib import get_close_matches

import numpy as np
import pandas as pd

from circpymc.data import text
from circpymc.data.table import Table, find_column
from circpymc.errors import DataError, InputError

_LONGEST = 10_000
_ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_FORM = (
    "Compare columns with values, as in \"phase == 'main' and block > 0\", \"site in ['a', 'b']\" or "
    '"rt is not None". Put text in quotes, and a column with spaces in backticks.'
)


def select_rows(frame: pd.DataFrame, where: str) -> np.ndarray:
    """Which rows meet the condition."""
    node, quoted = _parse(where)
    table = Table(frame)
    is_kept = _holds(node, table, quoted)
    table.raise_problems()
    if not is_kept.any():
        raise DataError(f"No row meets where={where!r}. Check its values against the file's.")
    return is_kept


def selecting_columns(frame: pd.DataFrame, where: str | None) -> list[str | None]:
    """The frame's spelling of each column that a condition names, or None for one that it lacks."""
    if where is None:
        return []
    node, quoted = _parse(where)
    comparisons = (each for each in ast.walk(node) if isinstance(each, ast.Compare))
    names = (_column(side, quoted) for each in comparisons for side in (each.left, *each.comparators))
    return [find_column(frame, name) for name in names if name is not None]


def _parse(where: object) -> tuple[ast.expr, dict[str, str]]:
    if not isinstance(where, str) or len(where) > _LONGEST:
        raise InputError(f"where must be a condition of at most {_LONGEST:,} characters. {_FORM}")
    quoted: dict[str, str] = {}

    def named(match: re.Match[str]) -> str:
        if not match[0].startswith("`"):
            return match[0]
        quoted[name := f"_quoted{len(quoted)}"] = match[0][1:-1]
        return name

    try:
        node = ast.parse(re.sub(r"""`[^`]*`|'[^']*'|"[^"]*\"""", named, where).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"where={where[:200]!r} cannot be read. {_FORM}") from None
    if sum(1 for each in ast.walk(node) if isinstance(each, ast.UnaryOp | ast.BoolOp | ast.Attribute)) > 200:
        raise InputError("where has more than 200 parts. Select the rows beforehand.")
    return node, quoted


def _column(node: ast.expr, quoted: Mapping[str, str]) -> str | None:
    if isinstance(node, ast.Attribute):  # PsychoPy's names have dots.
        owner = _column(node.value, quoted)
        return owner and f"{owner}.{node.attr}"
    return quoted.get(node.id, node.id) if isinstance(node, ast.Name) else None


def _holds(node: ast.expr, table: Table, quoted: Mapping[str, str]) -> np.ndarray:
    match node:
        case ast.BoolOp(op=joiner, values=parts):
            join = np.all if isinstance(joiner, ast.And) else np.any
            return join([_holds(part, table, quoted) for part in parts], axis=0)
        case ast.UnaryOp(op=ast.Not(), operand=part):
            return ~_holds(part, table, quoted)
        case ast.Compare(left=left, ops=ops, comparators=rest):
            sides = [left, *rest]
            return np.all([_compare(sides[i], op, sides[i + 1], table, quoted) for i, op in enumerate(ops)], axis=0)
    raise InputError(f"where cannot hold this part: {type(node).__name__.lower()}. {_FORM}")


def _compare(left: ast.expr, op: ast.cmpop, right: ast.expr, table: Table, quoted: Mapping[str, str]) -> np.ndarray:
    is_flipped = _column(left, quoted) is None
    name, value = _column(right if is_flipped else left, quoted), _value(left if is_flipped else right)
    is_among = isinstance(op, ast.In | ast.NotIn)
    if name is None or is_among != isinstance(value, list) or (is_among and is_flipped):
        raise InputError(f"Each comparison in where needs a column and a value. {_FORM}")
    if table.column(name) is None:
        table.raise_problems()
    if type(op) in _ORDERINGS:
        if not isinstance(value, int | float):
            raise InputError(f"In where, {name!r} can be above or below a number only, not {value!r}.")
        codes, texts = table.texts(name)
        numbers = np.array([text.to_quantity(each) for each in texts])[codes]
        return _ORDERINGS[type(op)](*((value, numbers) if is_flipped else (numbers, value)))
    found = np.zeros(len(table.frame), bool)
    for each in value if isinstance(value, list) else [value]:
        matches = table.is_empty(name) if each is None else _equals(table, name, each)
        # A misspelt 'practise' would otherwise leave every practice trial in.
        if isinstance(each, str) and not matches.any() and (near := get_close_matches(each, table.texts(name)[1], 1)):
            raise DataError(f"In where, column {name!r} never holds {each!r}. Did you mean {near[0]!r}?")
        found |= matches
    return ~found if isinstance(op, ast.NotEq | ast.NotIn | ast.IsNot) else found


def _equals(table: Table, name: str, value: object) -> np.ndarray:
    codes, texts = table.texts(name)
    if isinstance(value, str) and text.tidy(value) in texts:  # The id '007' is not 7.
        return (np.array(texts, dtype=object) == text.tidy(value))[codes]
    return table.equals(name, value)


def _value(node: ast.expr) -> object:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return [_value(part) for part in parts]
    raise InputError(f"Each comparison in where needs a column and a value. {_FORM}")
