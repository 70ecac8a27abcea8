"""Parsing formulas, and making sure that they can only compute columns."""

import copy
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulae import expr, model_description
from formulae.parser import Parser
from formulae.scanner import Scanner

from circpymc.data.layouts import Columns
from circpymc.data.text import header_key
from circpymc.errors import InputError, listed

CATEGORICAL_CALLS = ("C", "T", "S")
FUNCTIONS = {"log": np.log, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
_CALLS = (*CATEGORICAL_CALLS, "I", "center", "scale", "standardize", "poly", "bs", *FUNCTIONS)
NAMESPACE = {**FUNCTIONS, "np": type("np", (), FUNCTIONS)}
_LONGEST = 500
_MOST_OPERATORS = 8
_LARGEST_NUMBER_IN_A_BASIS = 20


@dataclass(frozen=True)
class Formula:
    """A parsed formula.

    Attributes
    ----------
    common : list
        formulae's terms outside parentheses.
    varying : dict
        For each grouping factor, as a tuple of variables, the terms that vary over it.
    variables : set of str
    factors : set of str
        The variables that are labels even if they are numbers.
    """

    common: list[Any]
    varying: dict[tuple[str, ...], list[Any]]
    variables: set[str]
    factors: set[str]


def parse(parameter: str, text: object) -> Formula:
    """Parse the right-hand side of a formula in Bambi's syntax."""
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise InputError(f"The formula of {parameter} must be text, of at most {_LONGEST} characters.")
    left, tilde, right = text.rpartition("~")
    if tilde and left.strip() not in ("", parameter):
        raise InputError(f"The formula of {parameter} has {left.strip()!r} before its '~'. Give the right side alone.")
    factors: set[str] = set()
    try:
        if right.count("*") > _MOST_OPERATORS:
            raise InputError("it expands into too many terms")
        _check(Parser(Scanner(right).scan()).parse(), factors, in_call=False)
        description = model_description(right)
        varying: dict[tuple[str, ...], list[Any]] = {}
        for term in description.group_terms:
            varying.setdefault(tuple(variables_of(term.factor)), []).append(copy.deepcopy(term.expr))
    except Exception as error:  # formulae's own errors derive from Exception alone
        raise InputError(f"The formula {text!r} of {parameter} cannot be used: {error}") from error
    factors.update(name for factor in varying for name in factor)
    return Formula(list(description.common_terms), varying, set(variables_of(description)), factors)


def variables_of(term: Any) -> list[str]:
    """The columns that a term reads. formulae lists an empty name for each literal in a call."""
    return sorted(set(term.var_names) - {""})


def with_usual_names(text: object, columns: Columns) -> object:
    """A formula in which the study's own group and participant columns are called just that."""
    usual = {columns.participant: "participant", columns.group: "group", columns.pair: "pair"}
    names = {header_key(column): name for column, name in usual.items() if column is not None}

    def renamed(word: re.Match[str]) -> str:
        return names.get(header_key(word[0].strip("`")), word[0])

    return re.sub(r"""`[^`]*`|'[^']*'|"[^"]*"|[^\W\d][\w.]*""", renamed, text) if isinstance(text, str) else text


def _check(node: Any, factors: set[str], *, in_call: bool) -> None:
    """Allow only names, numbers, operators and a few pure functions: formulae evaluates calls."""
    if isinstance(node, expr.Call):
        callee = node.callee.name.lexeme if isinstance(node.callee, expr.Variable) else "that"
        if callee not in _CALLS and callee not in [f"np.{name}" for name in FUNCTIONS]:
            raise InputError(f"{callee}() is not one of {listed(_CALLS)}. Compute the column beforehand.")
        if callee in ("poly", "bs"):
            _check_basis(node.args[1:])
        if callee in CATEGORICAL_CALLS:
            factors.add(_name(node.args[0]))
        children, in_call = node.args, True
    elif isinstance(node, expr.Binary):
        has_text = any(isinstance(getattr(side, "value", 0), str) for side in (node.left, node.right))
        if in_call and has_text and node.operator.lexeme not in ("==", "!="):
            raise InputError("text can only be compared with == or !=.")
        if node.operator.lexeme == "**" and not (_is_small(node.right) and _has_no_power(node.left)):
            raise InputError("a power must be one small number.")
        children = [node.left, node.right]
    elif isinstance(node, expr.Variable | expr.QuotedName | expr.Literal):
        children = []
    else:
        children = [next(getattr(node, part) for part in ("expression", "right", "value") if hasattr(node, part))]
    for child in children:
        _check(child, factors, in_call=in_call)


def _name(node: Any) -> str:
    if isinstance(node, expr.QuotedName):
        return str(node.expression.lexeme[1:-1])
    if isinstance(node, expr.Variable):
        return str(node.name.lexeme)
    raise InputError(f"{listed(CATEGORICAL_CALLS)} take a column's name.")


def _is_small(node: Any) -> bool:
    value = node.value if isinstance(node, expr.Literal) else None
    return isinstance(value, int | float) and value <= _LARGEST_NUMBER_IN_A_BASIS


def _has_no_power(node: Any) -> bool:
    return "op=**" not in str(node)


def _check_basis(arguments: list[Any]) -> None:
    if not all(_is_small(each.value if isinstance(each, expr.Assign) else each) for each in arguments):
        raise InputError(f"poly() and bs() take plain numbers of at most {_LARGEST_NUMBER_IN_A_BASIS}.")
