"""The variables that a model's formulas read, and the kinds of trial that they tell apart."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from circpymc.data.covariates import column_of, read_variables
from circpymc.data.distinct import Distinct
from circpymc.data.study import Study
from circpymc.data.table import find_column
from circpymc.errors import DataError, InputError, listed
from circpymc.formulas.categories import crossed, distinct_rows, is_categorical, levels_of, numeric_means
from circpymc.formulas.missing import Missing
from circpymc.formulas.parsing import Formula, variables_of


class Units(NamedTuple):
    """The kinds of trial that can differ in their parameters: the variables' distinct rows."""

    frame: pd.DataFrame
    trials: Distinct


class Variables:
    """What some formulas read of a study.

    Attributes
    ----------
    names : list of str
        The group, the participant if anything depends on it, and then the rest.
    in_terms : set of str
        Those that make columns, as against those that only group effects.
    missing : Missing
    units : Units
    """

    def __init__(self, formulas: Collection[Formula], study: Study, *, by_participant: bool) -> None:
        names = {name for formula in formulas for name in formula.variables}
        labels = {name for formula in formulas for name in formula.label_variables}
        _check_one_meaning(formulas, labels, study)
        frame = read_variables(study, ["group", "participant", *sorted(names - {"group", "participant"})], labels)
        self.in_terms = variables_of(part for formula in formulas for part in formula.parts)
        self.missing = Missing.of(frame, study, {name for each in formulas for name in each.grouping_variables})
        if not (by_participant or "participant" in names or self.missing.estimated):
            frame = frame.drop(columns="participant")
        self.names: list[str] = list(frame)
        self._is_grouped = "group" in names or "participant" in frame or bool(self.missing.absent)
        self.units = self.distinct(frame)

    def distinct(self, variables: pd.DataFrame) -> Units:
        """Some variables' distinct rows. The group is always carried, but splits only where a formula can tell."""
        trials = distinct_rows(variables, [name for name in variables if name != "group" or self._is_grouped])
        return Units(variables.iloc[trials.example].reset_index(drop=True), trials)

    def read(self, study: Study, *, with_factors: bool = True) -> Units:
        """The units of other trials. Without factors, what only groups effects need not be there."""
        names = [name for name in self.names if with_factors or name in self.in_terms or name == "group"]
        own = self.units.frame
        frame = read_variables(study, names, [name for name in names if is_categorical(own[name])])
        if words := [name for name in names if is_categorical(frame[name]) and not is_categorical(own[name])]:
            raise DataError(f"The column {listed(words)} must hold numbers, as it did in the fitted study.")
        self.missing.check(frame, study)
        return self.distinct(self.missing.masked(frame))

    def with_columns(self, units: Units, study: Study, names: Iterable[str]) -> Units:
        """Give units those of some grouping factors that their study has a column for."""
        present = [
            name
            for name in names
            if name not in units.frame and (name == "participant" or find_column(study.frame, column_of(study, name)))
        ]
        if not present:
            return units
        added = read_variables(study, present, present, if_missing="Fill it in, or leave the column out.")
        return self.distinct(units.frame.iloc[units.trials.code].reset_index(drop=True).join(added))

    def filled(self, units: Units, like: str) -> Units:
        """Give units the grouping factors that they still lack, with the levels of the variable `like`."""
        lacking = [name for name in self.names if name not in units.frame]
        return units._replace(frame=units.frame.assign(**dict.fromkeys(lacking, units.frame[like])))

    def grid(self, at: Mapping[str, Any] | None = None, among: Collection[str] | None = None) -> pd.DataFrame:
        """Every group crossed with every other factor's levels, with covariates at their means.

        `at` holds some variables at one value, and `among` leaves out all others but the group.
        """
        frame, at = self.units.frame, at or {}
        used = (self.in_terms if among is None else set(among)) - {"participant"}
        own = [name for name in self.names if name in used and name != "group"]
        levels = {"group": pd.Categorical(frame["group"].cat.categories, dtype=frame["group"].dtype)}
        levels |= {name: levels_of(frame[name]) for name in own if is_categorical(frame[name])}
        levels |= {name: pd.Categorical([at[name]], dtype=frame[name].dtype) for name in levels.keys() & at.keys()}
        means = numeric_means(frame[own], self.units.trials.total())
        grid = crossed(pd.DataFrame(index=[0]), levels)
        return self.missing.masked(grid.assign(**{name: float(at.get(name, mean)) for name, mean in means.items()}))


def _check_one_meaning(formulas: Iterable[Formula], labels: set[str], study: Study) -> None:
    """A number that groups effects is read as a label everywhere, which would undo a slope on it."""
    plain = {part.name for formula in formulas for part in formula.parts if not part.function}
    for name, column in read_variables(study, sorted(plain & labels), []).items():
        if not is_categorical(column):
            raise InputError(
                f"{name!r} is used both as a number and as a label. Write C({name}) for its levels, or copy the "
                "column under a second name for its slope."
            )
