"""Which variables a study lacks somewhere: for whole groups, or for some people."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from circpymc.data.study import Study
from circpymc.errors import DataError, counted, listed
from circpymc.formulas.categories import distinct_rows, is_categorical, varies_within_people

# Where fewer of a group have a score, those few are more likely slips than a sample of it.
_LEAST_SHARE = 0.25


@dataclass(frozen=True)
class Missing:
    """What is missing, and what is done about it.

    Attributes
    ----------
    absent : dict
        For a variable that only some groups have, the other groups. Its terms do not apply to them.
    estimated : dict
        For a score that some people lack, how many do. Theirs are estimated with the model.
    """

    absent: Mapping[str, list[Any]]
    estimated: Mapping[str, int]

    @classmethod
    def of(cls, variables: pd.DataFrame, study: Study, grouping: Collection[str]) -> "Missing":
        """Sort out the empty cells of each trial's variables, and refuse those that cannot be dealt with."""
        absent, estimated = {}, {}
        for name in variables.columns[variables.isna().any()]:
            frame = pd.DataFrame({"participant": study.participant, "group": study.group, name: variables[name]})
            is_empty = frame[name].isna().to_numpy()
            has_it = np.bincount(study.group.codes, ~is_empty, len(study.groups)) > 0
            is_gap = is_empty & has_it[study.group.codes]
            if name in grouping or is_empty.all():
                raise _refusal(study, name, is_empty, "Fill it in, or take it out of the formula.")
            if not has_it.all():
                absent[name] = study.groups[~has_it].tolist()
            if is_gap.any():
                estimated[name] = _count_people(frame, study, name, is_gap)
        return cls(absent, estimated)

    @property
    def notes(self) -> list[str]:
        """What was done, in plain sentences."""
        return [
            *(
                f"Nobody in group {listed(groups)} has {name!r}, so it applies to the others alone."
                for name, groups in self.absent.items()
            ),
            *(
                f"{name!r} is missing for {counted(people, 'participant')}. They stay in, and it is estimated with "
                "the model."
                for name, people in self.estimated.items()
            ),
        ]

    def applies(self, frame: pd.DataFrame, name: str) -> np.ndarray:
        """Whether each row is of a group that has a variable."""
        return ~frame["group"].isin(self.absent.get(name, [])).to_numpy()

    def is_gap(self, frame: pd.DataFrame, name: str) -> np.ndarray:
        """Whether each row lacks a variable that its group has."""
        return frame[name].isna().to_numpy() & self.applies(frame, name)

    def masked(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Some rows, with each variable blank in the groups that were fitted without it."""
        return frame.assign(
            **{name: frame[name].where(self.applies(frame, name)) for name in self.absent if name in frame}
        )

    def check(self, variables: pd.DataFrame, study: Study) -> None:
        """Refuse other trials that lack what the fit has no way to estimate."""
        for name in variables.columns.difference(list(self.estimated)):
            if (is_gap := self.is_gap(variables, name)).any():
                raise _refusal(study, name, is_gap, "The fit had it on every such trial, so fill it in.")


def _count_people(frame: pd.DataFrame, study: Study, name: str, is_gap: np.ndarray) -> int:
    if is_categorical(frame[name]):
        raise _refusal(
            study, name, is_gap, "A label cannot be estimated. Fill it in, or give it a level such as 'unknown'."
        )
    if varies_within_people(frame, name):
        raise _refusal(
            study,
            name,
            is_gap,
            "Only a score with one value for each participant can be estimated. Put such a score on each of the "
            "person's rows; otherwise fill it in, or remove those trials.",
        )
    people = distinct_rows(frame, ["participant"]).example
    lacking = np.bincount(study.group.codes[people], is_gap[people], len(study.groups))
    size = np.bincount(study.group_of_participant)
    for group, without, everyone in zip(study.groups, lacking, size, strict=True):
        if without > (1 - _LEAST_SHARE) * everyone:
            raise DataError(
                f"Only {everyone - without:.0f} of the {everyone} participants in group {group!r} have {name!r}, too "
                "few to estimate it for the rest. Blank it for that whole group, and it applies to the others alone."
            )
    return int(lacking.sum())


def _refusal(study: Study, name: str, is_missing: np.ndarray, remedy: str) -> DataError:
    return DataError(f"Column {name!r} is empty in row {listed(study.frame.index[is_missing], 5)}. {remedy}")
