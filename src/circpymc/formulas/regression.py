"""The regression on the link scale that every level and formula comes down to."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from circpymc import limits
from circpymc.accelerator.inputs import Key
from circpymc.data.covariates import column_of, read_variables
from circpymc.data.distinct import Distinct, distinct
from circpymc.data.study import Study
from circpymc.data.table import find_column
from circpymc.errors import DataError, InputError, check_choice, listed
from circpymc.formulas.coefficients import Block, Coefficients, Factor, Predictor, Varying
from circpymc.formulas.parsing import Formula, parse, with_usual_names
from circpymc.formulas.terms import Categories, Terms, is_categorical, numeric_means
from circpymc.models import priors
from circpymc.models.links import IDENTITY, LOG, Link
from circpymc.models.priors import Prior
from circpymc.models.specification import Specification

_LKJ_ETA = 2.0
_LARGEST_GRID = 100_000


class Units(NamedTuple):
    """The kinds of trial that can differ in their parameters: the variables' distinct rows."""

    frame: pd.DataFrame
    trials: Distinct


class Column(NamedTuple):
    """What an effect multiplies: 1, or the column of `terms` at `position`."""

    label: str
    prior_key: str
    terms: Terms
    position: int | None

    @property
    def scale(self) -> float:
        """What the column was divided by."""
        return 1.0 if self.position is None else float(self.terms.scale[self.position])

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        """The column on some rows."""
        return np.ones(len(frame)) if self.position is None else self.terms.matrix(frame)[:, self.position]


@dataclass
class Grouping:
    """A grouping factor in one study."""

    levels: Categories
    has_spread_by_group: bool
    columns: dict[Varying, Column] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """The factor as a formula writes it."""
        return ":".join(self.levels.variables)


class Regression:
    """Formulas, resolved against a study.

    Attributes
    ----------
    predictors, factors : tuple
        The data-free description that graphs are built from.
    terms : dict
        Each free parameter's common terms.
    groupings : dict
        Each factor's levels and columns, by its axis.
    units : Units
    priors : dict
        Each prior, under the key by which a user would replace it.
    """

    def __init__(self, specification: Specification, study: Study) -> None:
        self._specification = specification
        parameters = specification.parameters(study)
        formulas = {
            name: parse(name, with_usual_names(text, study.columns))
            for name, text in specification.formulas(study).items()
        }
        names = {name for formula in formulas.values() for name in formula.variables}
        if any(formula.varying for formula in formulas.values()):
            names.add("participant")
        self.variables = ["group", *sorted(names - {"group"}, key=lambda name: (name != "participant", name))]
        self._label_variables = {name for formula in formulas.values() for name in formula.factors}
        _check_one_meaning(formulas.values(), self._label_variables, study)
        self._is_grouped = "group" in names or "participant" in names
        self.units = self._distinct_rows(read_variables(study, self.variables, self._label_variables))
        self.priors: dict[str, Prior] = {}
        self.terms: dict[str, Terms] = {}
        self.groupings: dict[str, Grouping] = {}
        predictors = []
        for name, formula in formulas.items():
            typical = self._prior(
                name, parameters[name].default_prior(specification.prior_set), parameters[name].link, natural=True
            )
            predictors.append(self._predictor(name, formula.common, typical))
            for variables, terms in formula.varying.items():
                self._add_effects(name, variables, terms, has_log_link=parameters[name].link.is_log)
        self.predictors = tuple(predictors)
        self.factors = tuple(self._factor(axis, tuple(each.columns)) for axis, each in self.groupings.items())
        self.coefficients = Coefficients(
            tuple((name, each.link) for name, each in parameters.items()),
            tuple(specification.options.fixed.items()),
            tuple(specification.options.tied.items()),
            self.predictors,
            self.factors,
            specification.agent.derived,
            tuple(study.sources),
        )
        for key in specification.priors:
            check_choice("prior", key, list(self.priors))
        limits.check_limit("parameters", sum(self.sizes.values()), limits.PARAMETERS, "Use a simpler formula or level.")

    @cached_property
    def sizes(self) -> dict[Key, int]:
        """The length of each vector of the state."""
        sizes = {}
        for predictor in self.predictors:
            terms = self.terms[predictor.parameter]
            sizes[predictor.baseline.key] = len(self.baseline(predictor.parameter))
            sizes |= {
                block.key: len(place) for block, place in zip(predictor.slopes, terms.columns.values(), strict=True)
            }
        for factor in self.factors:
            grouping = self.groupings[factor.axis]
            spreads = len(self.units.frame["group"].cat.categories) if grouping.has_spread_by_group else 1
            sizes |= {effect.spread.key: spreads for effect in factor.effects}
            sizes |= {block.key: len(factor.effects) - 1 - j for j, block in enumerate(factor.partials)}
            sizes |= {effect.key: len(grouping.levels) for effect in factor.effects}
        return sizes

    @cached_property
    def scales(self) -> dict[Key, np.ndarray]:
        """For slopes and spreads, what turns the covariate's own units into those of the state."""
        scales: dict[Key, np.ndarray] = {}
        for predictor in self.predictors:
            terms = self.terms[predictor.parameter]
            scales |= {
                block.key: terms.scale[place]
                for block, place in zip(predictor.slopes, terms.columns.values(), strict=True)
            }
        for grouping in self.groupings.values():
            scales |= {
                effect.spread.key: np.full(self.sizes[effect.spread.key], column.scale)
                for effect, column in grouping.columns.items()
            }
        return scales

    def pair_labels(self, factor: Factor) -> list[str]:
        """A name for each pair of a factor's effects, if they are correlated."""
        grouping = self.groupings[factor.axis]
        names = [
            e.parameter if e.is_intercept else f"{e.parameter}:{grouping.columns[e].label}" for e in factor.effects
        ]
        suffix = "" if grouping.label == "participant" else f" | {grouping.label}"
        return [f"{names[i]} ~ {names[j]}{suffix}" for i, j in factor.pairs]

    @property
    def is_unpooled(self) -> bool:
        """Whether participants share no parameter at all."""
        return not self.groupings and all(
            self.baseline(name).variables == ("participant",) and not terms.labels for name, terms in self.terms.items()
        )

    def depends_on(self, variable: str) -> bool:
        """Whether any parameter's common part has a variable in it."""
        return any(variable in terms.variables for terms in self.terms.values())

    def baseline(self, parameter: str) -> Categories:
        """The levels that have a typical value of their own."""
        levels = self.terms[parameter].baseline
        assert levels is not None
        return levels

    def varies_by_participant(self, parameter: str) -> bool:
        """Whether participants have values of their own."""
        has_effects = any(effect.parameter == parameter for each in self.groupings.values() for effect in each.columns)
        return has_effects or "participant" in self.terms[parameter].variables

    def read_units(self, study: Study, *, with_factors: bool = True) -> Units:
        """The units of other trials. Without factors, what only groups effects need not be there."""
        used = self._in_terms
        names = [name for name in self.variables if with_factors or name in used or name == "group"]
        own = self.units.frame
        frame = read_variables(study, names, [name for name in names if is_categorical(own[name])])
        if words := [name for name in names if is_categorical(frame[name]) and not is_categorical(own[name])]:
            raise DataError(f"The column {listed(words)} must hold numbers, as it did in the fitted study.")
        return self._distinct_rows(frame)

    def with_new_levels(self, units: Units, study: Study, *, one_level: bool) -> Units:
        """Give units the grouping factors that they lack: one level in all, or else the study's own.

        A factor that the study lacks too, such as the pair, gets a level for each participant.
        """
        lacking = [name for name in self.variables if name not in units.frame]
        if one_level:
            return units._replace(frame=units.frame.assign(**dict.fromkeys(lacking, units.frame["group"])))
        present = [
            name for name in lacking if name == "participant" or find_column(study.frame, column_of(study, name))
        ]
        frame = units.frame.iloc[units.trials.code].reset_index(drop=True).join(read_variables(study, present, present))
        return self._distinct_rows(frame.assign(**{name: study.participant for name in lacking if name not in present}))

    def reference_grid(self, at: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Every group crossed with every other factor's levels, with covariates at their means."""
        frame, at = self.units.frame, at or {}
        used = self._in_terms - {"participant"}
        factors = [name for name in self.variables if is_categorical(frame[name]) and (name in used or name == "group")]
        levels = [[at[name]] if name in at else frame[name].cat.categories for name in factors]
        limits.check_limit(
            "combinations of factors",
            int(np.prod([float(len(each)) for each in levels])),
            _LARGEST_GRID,
            "Move a factor with many levels into a term such as (1 | factor).",
        )
        grid = pd.MultiIndex.from_product(levels, names=factors).to_frame(index=False)
        means = numeric_means(frame, self.units.trials.total())
        return grid.astype({name: frame[name].dtype for name in factors}).assign(
            **{name: at.get(name, mean) for name, mean in means.items()}
        )

    def unit_arrays(self, units: Units, *, as_new: bool = False) -> dict[Key, np.ndarray]:
        """The arrays that give some units their parameters."""
        return self.common_arrays(units.frame, "unit") | self.effect_arrays(units.frame, as_new=as_new)

    def common_arrays(self, frame: pd.DataFrame, axis: str, *, strict: bool = True) -> dict[Key, np.ndarray]:
        """What `population.common_part` reads, for the rows of `frame`."""
        arrays = {}
        for predictor in self.predictors:
            terms, baseline = self.terms[predictor.parameter], self.baseline(predictor.parameter)
            if not terms.variables <= set(frame.columns):
                continue
            arrays[Key(axis, predictor.baseline.name)] = (
                baseline.index(frame) if strict else np.maximum(baseline.find(frame), 0)
            )
            matrix = terms.matrix(frame)
            for block, place in zip(predictor.slopes, terms.columns.values(), strict=True):
                row, column = np.nonzero(matrix[:, place])
                entries = f"{axis}.{block.name}"
                arrays |= {
                    Key(entries, "row"): row,
                    Key(entries, "column"): column,
                    Key(entries, "value"): matrix[row, place[column]],
                }
        return arrays

    def effect_arrays(self, frame: pd.DataFrame, *, as_new: bool = False) -> dict[Key, np.ndarray]:
        """What `population.link_values` reads. With `as_new`, levels are numbered afresh."""
        arrays = {}
        for axis, grouping in self.groupings.items():
            levels = Categories(grouping.levels.variables, frame) if as_new else grouping.levels
            arrays[Key("unit", axis)] = levels.index(frame)
            by_group = (
                Categories(["group"], self.units.frame).index(levels.examples) if grouping.has_spread_by_group else None
            )
            arrays[Key(axis, "spread")] = np.zeros(len(levels), int) if by_group is None else by_group
            arrays |= {
                Key("unit", effect.key.name): column.values(frame) for effect, column in grouping.columns.items()
            }
        return arrays

    @property
    def _in_terms(self) -> set[str]:
        """The variables that make columns, as against those that only group effects."""
        varying = [column.terms for grouping in self.groupings.values() for column in grouping.columns.values()]
        return {name for terms in (*self.terms.values(), *varying) for name in terms.variables}

    def _distinct_rows(self, variables: pd.DataFrame) -> Units:
        # The group is always carried, but it splits trials only where a formula can tell.
        columns = [column for name, column in variables.items() if name != "group" or self._is_grouped]
        trials = distinct(
            (each.array.codes if is_categorical(each) else each.to_numpy() for each in columns), len(variables)
        )
        return Units(variables.iloc[trials.example].reset_index(drop=True), trials)

    def _prior(self, key: str, default: Prior, allowed: Link, *, natural: bool = False) -> Prior:
        own = self._specification.priors.get(key)
        self.priors[key] = (
            default if own is None else priors.user_prior(key, own, allowed, allowed if natural else IDENTITY)
        )
        return self.priors[key]

    def _terms(self, prefix: str, terms: list[Any], *, is_varying: bool) -> Terms:
        """A user's prior is for a slope in the covariate's own units, so that column is not scaled."""
        own = [key.removeprefix(f"{prefix}:") for key in self._specification.priors]
        return Terms(terms, self.units.frame, self.units.trials.total(), is_varying=is_varying, unscaled=own)

    def _predictor(self, name: str, common: list[Any], typical: Prior) -> Predictor:
        terms = self.terms[name] = self._terms(name, common, is_varying=False)
        slopes = (
            Block(f"{name}_term{i}", self._prior(f"{name}:{term}", priors.normal(0, 1), IDENTITY))
            for i, term in enumerate(terms.columns)
        )
        return Predictor(name, Block(f"{name}_link", typical), tuple(slopes))

    def _add_effects(self, name: str, variables: tuple[str, ...], given: list[Any], *, has_log_link: bool) -> None:
        grouping = next((each for each in self.groupings.values() if each.levels.variables == variables), None)
        if grouping is None:
            levels = Categories(variables, self.units.frame)
            if len(levels) < 2:
                raise InputError(
                    f"The spread over {':'.join(variables)} cannot be learned from only one. Use level='pooled' or, if "
                    "the study has more, name their column: Study(data, participant=...)."
                )
            is_nested = len(Categories(["group", *variables], self.units.frame)) == len(levels)
            grouping = Grouping(levels, self._specification.options.spread_by_group and is_nested)
            word = re.sub(r"\W", "_", "_".join(variables))
            self.groupings[f"by_{word}" + "_" * sum(axis.startswith(f"by_{word}") for axis in self.groupings)] = (
                grouping
            )
        axis = next(axis for axis, each in self.groupings.items() if each is grouping)
        terms = self._terms(f"{name}_sd", given, is_varying=True)
        columns = [Column("1", f"{name}_sd", terms, None)] if terms.baseline is not None else []
        columns += [
            Column(terms.labels[i], f"{name}_sd:{term}", terms, i)
            for term, place in terms.columns.items()
            for i in place
        ]
        for column in columns:
            stem = f"{name}_{axis}" + ("" if column.position is None else f"_{column.position}")
            spread = Block(f"{stem}_spread", self._prior(column.prior_key, priors.HALF_NORMAL, LOG))
            is_intercept = column.position is None
            grouping.columns[
                Varying(name, Key(axis, f"{stem}_z"), spread, is_intercept, is_intercept and has_log_link)
            ] = column

    def _factor(self, axis: str, given: tuple[Varying, ...]) -> Factor:
        size, effects = len(given), tuple(sorted(given, key=lambda each: not each.leads))
        if not self._specification.options.correlated or size < 2:
            return Factor(axis, effects)
        limits.check_limit("correlated effects", size, limits.CORRELATED_EFFECTS, "Pass correlated=False.")
        eta = self._lkj_eta()
        # Under LKJ(η) the partial correlations of a C-vine are independent betas on (-1, 1).
        shapes = [eta + (size - 2 - j) / 2 for j in range(size - 1)]
        partials = tuple(Block(f"{axis}_partial{j}", priors.beta(b)) for j, b in enumerate(shapes))
        return Factor(axis, effects, partials, tuple(combinations(map(effects.index, given), 2)))

    def _lkj_eta(self) -> float:
        lkj = self._specification.priors.get("correlation", priors.Distribution("LKJ", (("eta", _LKJ_ETA),)))
        eta = dict(lkj.arguments).get("eta", 0)
        if lkj.family not in ("LKJ", "LKJCorr") or len(lkj.arguments) != 1 or not 0 < eta < np.inf:
            raise InputError("The prior of 'correlation' must be Prior('LKJ', eta=...), with eta above 0.")
        self.priors["correlation"] = Prior(lkj)
        return eta


def _check_one_meaning(formulas: Iterable[Formula], labels: set[str], study: Study) -> None:
    """A number that groups effects is read as a label everywhere, which would undo a slope on it."""
    plain = {
        part.name
        for formula in formulas
        for term in (*formula.common, *(each for terms in formula.varying.values() for each in terms))
        for part in getattr(term, "components", [])
    }
    for name, column in read_variables(study, plain & labels, []).items():
        if not is_categorical(column):
            raise InputError(
                f"{name!r} is used both as a number and as a label. Write C({name}) for its levels, or copy the "
                "column under a second name for its slope."
            )
