"""The columns that a formula's terms make from a study's variables."""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from formulae.environment import Environment
from formulae.matrices import DesignMatrices
from formulae.terms import Intercept, Model

from circpymc import limits
from circpymc.data.distinct import distinct
from circpymc.errors import DataError, InputError, listed
from circpymc.formulas.parsing import NAMESPACE, variables_of


def is_categorical(column: pd.Series) -> bool:
    """Whether a variable holds labels."""
    return isinstance(column.dtype, pd.CategoricalDtype)


class Categories:
    """The combinations of some categorical variables that a study has."""

    def __init__(self, variables: Sequence[str], frame: pd.DataFrame) -> None:
        self.variables = tuple(variables)
        found = distinct((frame[name].array.codes for name in variables), len(frame))
        self.examples = frame.iloc[found.example]

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def labels(self) -> list[Any]:
        """Each level's name."""
        if len(self.variables) == 1:
            return self.examples[self.variables[0]].tolist()
        return [", ".join(map(str, row)) for row in self.examples[list(self.variables)].to_numpy()]

    def find(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's level, or -1 where the study did not have it."""
        known = len(self)
        columns = []
        for name in self.variables:
            own, given = self.examples[name].array, frame[name].array
            recoded = (
                given.codes if given.dtype == own.dtype else own.categories.get_indexer(given.categories)[given.codes]
            )
            columns.append(np.concatenate([own.codes, recoded]).astype(np.int64) + 1)
        both = distinct(columns, known + len(frame))
        level = np.full(both.size, -1)
        level[both.code[:known]] = np.arange(known)
        return level[both.code[known:]]

    def index(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's level, which the study must have had."""
        level = self.find(frame)
        if (level < 0).any():
            unknown = Categories(self.variables, frame[level < 0]).labels
            raise DataError(
                f"The fit has no {' and '.join(self.variables)} {listed(unknown, 5)}. It has {listed(self.labels, 10)}."
            )
        return level


class Terms:
    """A baseline with one value for each level of some factors, and slopes on further columns.

    Numeric columns are centred and scaled. Centring stays within the lower terms' span, so it changes
    what those mean (the value at average covariates) and not what the model can express.

    Attributes
    ----------
    baseline : Categories or None
    columns : dict
        For each term with slopes, the positions of its columns.
    labels : list of str
    scale : ndarray
        Each column's spread, by which it is divided.
    """

    def __init__(
        self,
        terms: Sequence[Any],
        frame: pd.DataFrame,
        trials: np.ndarray,
        *,
        is_varying: bool,
        unscaled: Collection[str],
    ) -> None:
        """`frame` holds the distinct rows of the variables, and `trials` how often each occurs."""
        self.variables = {name for term in terms for name in variables_of(term)}
        base = _baseline_term(terms, frame, is_varying)
        self.baseline = None if base is None else Categories(_variables_in_order(base), frame)
        self.columns: dict[str, np.ndarray] = {}
        self.labels: list[str] = []
        self.scale = np.ones(0)
        if all(term is base for term in terms):
            return
        self._design = _evaluate(terms, frame, trials)
        self._kept: list[int] = []
        numerics: list[frozenset[str]] = []
        for name, term in self._design.terms.items():
            if base is None or name != base.name:
                place = self._design.slices[name]
                self.columns[name] = len(self._kept) + np.arange(place.stop - place.start)
                self._kept += range(place.start, place.stop)
                self.labels += term.labels
                numerics += [frozenset(v for v in variables_of(term) if not is_categorical(frame[v]))] * len(
                    term.labels
                )
        self._factors = [Categories([name], frame) for name in sorted(self.variables) if is_categorical(frame[name])]
        self._standardise(frame, trials, numerics)
        for name in self.columns.keys() & set(unscaled):
            self.scale[self.columns[name]] = 1
        self._check_rank(frame)

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """The slopes' columns for some rows, centred and scaled."""
        if not self.labels:
            return np.zeros((len(frame), 0))
        offset = 0 if self.baseline is None else self._offset[self.baseline.find(frame)]
        return (self._raw(frame) @ self._mixing - offset) / self.scale

    def express(self, values: np.ndarray, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The baselines and slopes that give each column of `values` on the rows of `frame`."""
        return self._regress(values, self.matrix(frame), frame, np.ones(len(frame)))

    def _raw(self, frame: pd.DataFrame) -> np.ndarray:
        # formulae's C() insists on seeing every level, so a row of each goes along.
        known = {each.variables[0]: each.examples[each.variables[0]].array[each.index(frame)] for each in self._factors}
        rows = pd.concat([frame.assign(**known), *(each.examples for each in self._factors)], ignore_index=True)
        try:
            with np.errstate(all="ignore"):
                raw = np.asarray(self._design.evaluate_new_data(rows).design_matrix, float)[: len(frame), self._kept]
        except (ValueError, TypeError) as error:
            raise DataError(f"The formula cannot be computed on these trials: {error}") from error
        if bad := [label for label, column in zip(self.labels, raw.T, strict=True) if not np.isfinite(column).all()]:
            raise DataError(
                f"The term {listed(bad)} is not a finite number on every trial. Check the values that it is given."
            )
        return raw

    def _standardise(self, frame: pd.DataFrame, trials: np.ndarray, numerics: list[frozenset[str]]) -> None:
        """Centre each column on its numeric variables' means, as far as lower terms can make up for it."""
        means = numeric_means(frame, trials)
        at_means = cache(lambda names: self._raw(frame.assign(**{name: means[name] for name in names})))
        raw, width = at_means(()), len(numerics)
        self.scale, self._mixing, self._offset = (
            np.ones(width),
            np.eye(width),
            np.zeros((len(self.baseline or ()), width)),
        )
        for j, names in enumerate(numerics):
            if not names:
                continue
            # By inclusion and exclusion, x·z becomes (x − mean x)(z − mean z).
            subsets = [each for size in range(len(names) + 1) for each in combinations(sorted(names), size)]
            centred = sum((-1) ** len(each) * at_means(each)[:, j] for each in subsets)
            lower = [i for i, other in enumerate(numerics) if other < names]
            offset, slopes = self._regress((raw[:, j] - centred)[:, None], raw[:, lower], frame, trials)
            self._offset[:, j], self._mixing[lower, j] = offset[:, 0], -slopes[:, 0]
            applies = trials * ((raw[:, j] != 0) | (centred != 0))
            spread = np.sqrt(applies @ centred**2 / max(applies.sum(), 1))
            self.scale[j] = spread if spread > 1e-12 * np.abs(raw[:, j]).max() else 1

    def _regress(
        self, values: np.ndarray, columns: np.ndarray, frame: pd.DataFrame, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weighted least squares on the baseline's levels and some columns."""
        root = np.sqrt(weights)[:, None]
        slopes = np.linalg.lstsq(
            root * self._within_levels(columns, frame, weights), root * self._within_levels(values, frame, weights)
        )[0]
        rest = values - columns @ slopes
        return rest[:0] if self.baseline is None else self._level_means(rest, frame, weights), slopes

    def _within_levels(self, values: np.ndarray, frame: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
        if self.baseline is None:
            return values
        return values - self._level_means(values, frame, weights)[self.baseline.index(frame)]

    def _level_means(self, values: np.ndarray, frame: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
        assert self.baseline is not None
        level = self.baseline.index(frame)
        totals = np.zeros((len(self.baseline), values.shape[1]))
        np.add.at(totals, level, values * weights[:, None])
        return totals / np.bincount(level, weights)[:, None]

    def _check_rank(self, frame: pd.DataFrame) -> None:
        columns = self.matrix(frame)
        size = np.maximum(np.linalg.norm(columns, axis=0), 1.0)
        columns = self._within_levels(columns, frame, np.ones(len(frame)))
        remaining = np.zeros(len(self.labels))
        diagonal = np.abs(np.diag(np.linalg.qr(columns / size, mode="r")))
        remaining[: len(diagonal)] = diagonal
        if (remaining < 1e-8).any():
            raise InputError(
                f"Nothing can be learned about {self.labels[np.argmax(remaining < 1e-8)]!r}: it never varies in "
                "this study, or it follows from the formula's other terms. Remove it from the formula."
            )


def numeric_means(frame: pd.DataFrame, trials: np.ndarray) -> dict[str, float]:
    """Each numeric variable's mean over the trials."""
    return {
        str(name): float(np.average(column, weights=trials))
        for name, column in frame.items()
        if not is_categorical(column)
    }


def _baseline_term(terms: Sequence[Any], frame: pd.DataFrame, is_varying: bool) -> Any:
    for term in terms:
        if isinstance(term, Intercept):
            return term
    if is_varying:
        return None
    for term in terms:
        if all(is_categorical(frame[name]) for name in variables_of(term)):
            return term
    raise InputError("A formula needs an intercept, or a factor such as '0 + group', to carry the typical value.")


def _variables_in_order(term: Any) -> list[str]:
    return [name for part in getattr(term, "components", []) for name in variables_of(part)]


def _evaluate(terms: Sequence[Any], frame: pd.DataFrame, trials: np.ndarray) -> Any:
    """formulae's design, learned on every trial so that scale() and the like match Bambi's."""

    def width(term: Any) -> int:
        return int(np.prod([len(frame[v].cat.categories) for v in variables_of(term) if is_categorical(frame[v])]))

    entries = int(trials.sum()) * sum(map(width, terms))
    limits.check_limit("entries of a design matrix", entries, limits.DESIGN_ENTRIES, "Use fewer terms or levels.")
    every_trial = frame.iloc[np.repeat(np.arange(len(frame)), trials.astype(int))].reset_index(drop=True)
    try:
        with np.errstate(all="ignore"):
            return DesignMatrices(Model(*terms), every_trial, Environment([NAMESPACE])).common
    except Exception as error:  # formulae lets through whatever a term's function raises
        raise InputError(f"The terms {listed(term.name for term in terms)} cannot be computed: {error}") from error
