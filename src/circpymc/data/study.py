"""`Study`: checked trials, and what their columns mean."""

import copy
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from circpymc import limits
from circpymc.data import layouts, people, responses
from circpymc.data.evidence import ENCODINGS, Encoding, Evidence
from circpymc.data.layouts import Columns
from circpymc.data.reading import FILE_ROW, Files, read_rows
from circpymc.data.sources import read_sources
from circpymc.data.table import READING, Table, find_column
from circpymc.data.text import header_key
from circpymc.errors import DataError, InputError, check_choice, counted, listed

type Data = pd.DataFrame | Files | Study


class Study:
    """Trials, checked, with the meaning of their columns.

    Every problem is reported in one `DataError`. The caller's frame is never changed.

    Parameters
    ----------
    data : DataFrame, path or list of paths
        One row for each trial.
    sources : dict, optional
        Each source's name and encoding: `Counts`, `Proportion`, `Probability`, `LogOdds`,
        `Vote` or `Panel`. By default, those of the layout that the columns match.
    layout : {"counts", "marbles", "log_odds", "marble_votes"}, optional
        A ready set of sources.
    choice : str, optional
        The column of choices. Trials with no response are left out, and counted.
    red : optional
        The value that means red, where choices are not 0 and 1.
    rating : str, optional
        A column of confidence ratings, as probabilities of red.
    response_time : str, optional
        A column of response times in seconds, to be modelled with the choices.
    participant, group, pair : str, optional
        By default, the columns of those names. One id in two groups is two people.
    trial : str or False, optional
        The trials' ids, by which repeats are found. False turns that check off.
    has_responses : bool
        False for a design: trials to predict or simulate.
    encoding, sheet : str, optional
        As in `read_trials`.

    Attributes
    ----------
    frame : DataFrame
        The rows that are trials with a response, in the user's order.
    columns : Columns
    sources : dict of str to Evidence
        Each source's evidence in each cell: each combination of evidence that occurs.
    cells : Distinct
        Each trial's cell.
    observed : dict of str to ndarray
        ``"choice"`` (1 for red), ``"rating"`` and ``"response_time"``, where given.
    participant, group : Categorical
        Each trial's labels.
    rows : ndarray
        Each trial's position among the user's rows.
    left_out : int
        The number of trials that had no response.
    notes : list of str
        What was left out or reinterpreted.
    """

    def __init__(
        self,
        data: pd.DataFrame | Files,
        *,
        sources: Mapping[str, Encoding] | None = None,
        layout: str | None = None,
        choice: str | None = None,
        red: str | float | None = None,
        rating: str | None = None,
        response_time: str | None = None,
        participant: str | None = None,
        group: str | None = None,
        pair: str | None = None,
        trial: str | bool | None = None,
        has_responses: bool = True,
        encoding: str = "utf-8-sig",
        sheet: str | None = None,
    ) -> None:
        frame = as_frame(data, encoding, sheet)
        if choice is None and rating is None:
            choice = find_column(frame, *layouts.CHOICE_NAMES) or _usual_choice_column(frame)
        columns = Columns(
            _sources(frame, sources, layout),
            choice,
            red.item() if isinstance(red, np.generic) else red,
            rating,
            response_time,
            participant or find_column(frame, *layouts.PARTICIPANT_NAMES),
            group or find_column(frame, *layouts.GROUP_NAMES),
            pair or find_column(frame, *layouts.PAIR_NAMES),
            trial if isinstance(trial, str) else None if trial is False else find_column(frame, *layouts.TRIAL_NAMES),
        )
        self._read(frame, columns, has_responses)

    @classmethod
    def from_columns(cls, frame: pd.DataFrame, columns: Columns, has_responses: bool = True) -> "Study":
        """Read a frame whose columns' meaning is already settled."""
        study = cls.__new__(cls)
        study._read(frame, columns, has_responses)
        return study

    def _read(self, frame: pd.DataFrame, columns: Columns, has_responses: bool) -> None:
        table, reading = Table(frame.copy(deep=False)), frame.attrs.get(READING, {})
        table.frame.attrs = {}
        table.notes += reading.get("notes", [])
        for name in columns.responses.values() if has_responses and frame.index.name == FILE_ROW else ():
            if file := reading.get("lacking", {}).get(header_key(name)):
                table.problems.append(f"Column {name!r} is missing from {file}. Rename it there, or remove that file.")
        self.rows: np.ndarray
        self.rows, self.left_out = (
            responses.keep_answered_trials(table, columns) if has_responses else (np.arange(len(frame)), 0)
        )
        self.observed = responses.read_responses(table, columns) if has_responses else {}
        self.sources, self.cells = read_sources(table, columns)
        self._people = people.read_people(table, columns, has_responses)
        self.participant, self.group = self._people.participant, self._people.group
        table.raise_problems()
        self.frame, self.columns, self.notes = table.frame, columns, table.notes

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        sources = [f"{name}: {source}" for name, source in self.columns.sources.items()]
        return "\n  ".join([f"Study of {self.description}", *sources, *self.notes])

    @property
    def index(self) -> pd.Index:
        """The trials' labels in the caller's frame, or in the one that `read_trials` would give."""
        return pd.Index(self.rows) if self.frame.index.name == FILE_ROW else self.frame.index

    @property
    def participants(self) -> pd.Index:
        """The participants' labels, group by group."""
        return self.participant.categories

    @property
    def groups(self) -> pd.Index:
        """The groups' labels."""
        return self.group.categories

    @property
    def roles(self) -> list[str]:
        """The names under which sources have parameters."""
        return list(dict.fromkeys(source.role for source in self.sources.values()))

    @cached_property
    def group_of_participant(self) -> np.ndarray:
        """Each participant's position in `groups`."""
        codes = np.zeros(len(self.participants), dtype=np.int64)
        codes[self.participant.codes] = self.group.codes
        return codes

    @cached_property
    def evidence(self) -> dict[str, Evidence]:
        """Each source's evidence on each trial."""
        return {name: source.take(self.cells.code) for name, source in self.sources.items()}

    @property
    def description(self) -> str:
        """The study's size, in words."""
        sizes = np.bincount(self.group_of_participant)
        groups = ", ".join(f"{label}: {size}" for label, size in zip(self.groups, sizes, strict=True))
        split = f" in {len(sizes)} groups ({groups})" if len(sizes) > 1 else ""
        return f"{counted(len(self), 'trial')} by {counted(len(self.participants), 'participant')}{split}"

    def log_odds_by_role(self) -> dict[str, np.ndarray]:
        """Each role's evidence on each trial, summed over the sources that share it."""
        totals = {
            role: sum(each.log_odds for each in self.sources.values() if each.role == role) for role in self.roles
        }
        return {role: (np.round(total, 10) + 0.0)[self.cells.code] for role, total in totals.items()}

    def read(self, data: pd.DataFrame | Files, *, has_responses: bool = True) -> "Study":
        """Read other trials whose columns mean what this study's do.

        Parameters
        ----------
        data : DataFrame or path
        has_responses : bool
            False for a design, which may also lack the participant and group columns.

        Returns
        -------
        Study
        """
        frame, columns = as_frame(data), self.columns
        if not has_responses:

            def present(name: str | None, usual: str) -> str | None:
                return find_column(frame, name or usual, usual)

            columns = replace(
                columns,
                participant=present(columns.participant, "participant"),
                group=present(columns.group, "group"),
                pair=present(columns.pair, "pair"),
            )
        return Study.from_columns(frame, columns, has_responses)

    def among(self, known: "Study", *, by_participant: bool) -> "Study":
        """The same trials, with groups and perhaps participants labelled as `known` labels them."""
        study = copy.copy(self)
        vars(study).pop("group_of_participant", None)
        study.participant, study.group = people.match_people(self._people, known._people, by_participant)
        return study

    def with_responses(self, observed: Mapping[str, np.ndarray]) -> "Study":
        """The same trials with other responses, written into the frame in the user's coding."""
        study = copy.copy(self)
        study.observed = dict(observed)
        study.frame, study.columns = responses.write_responses(self.frame, self.columns, observed)
        return study


def as_study(data: Data, *, has_responses: bool = True) -> Study:
    """Take whatever a public function accepts as data."""
    if not isinstance(data, Study):
        return Study(data, has_responses=has_responses)
    if has_responses and not data.observed:
        raise DataError("This is a design, with no responses. Simulate some with simulate(), or give real trials.")
    return data


def as_frame(data: object, encoding: str = "utf-8-sig", sheet: str | None = None) -> pd.DataFrame:
    """A frame with at least one row, and no more than the limit."""
    if isinstance(data, str | os.PathLike | list | tuple):
        data = read_rows(data, encoding, sheet)
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"Give the trials as a DataFrame, a path or a Study, not {type(data).__name__}.")
    limits.check_limit("rows", len(data), limits.ROWS, "Split the study.")
    if data.empty:
        raise DataError("The table is empty. Give one row for each trial.")
    # Ids moved into the index would otherwise go unseen, and everyone be taken for one person.
    hidden = [name for name in data.index.names if name not in (None, FILE_ROW, *data.columns)]
    return data.assign(**{str(name): data.index.get_level_values(name) for name in hidden}) if hidden else data


def _usual_choice_column(frame: pd.DataFrame) -> str:
    return "choice" if find_column(frame, "Self", "lSelf") is None else "RedChoice"


def _sources(frame: pd.DataFrame, sources: Mapping[str, Encoding] | None, layout: str | None) -> Mapping[str, Encoding]:
    if layout is not None:
        if sources is not None:
            raise InputError("Give sources or layout, not both.")
        check_choice("layout", layout, layouts.LAYOUTS)
        return layouts.LAYOUTS[layout]
    if sources is None:
        return layouts.recognise_layout(frame)
    if not isinstance(sources, Mapping) or not sources:
        raise InputError("sources must map names to encodings, as in {'self': Counts('reds', 8)}.")
    for name, source in sources.items():
        if not isinstance(source, tuple(ENCODINGS.values())):
            raise InputError(f"Source {name!r} must be one of {listed(ENCODINGS)}, not {source!r}.")
        for word in (name, getattr(source, "role", None) or name):
            if not re.fullmatch(r"[^\W\d_]\w*", str(word)) or re.search(
                r"(^|_)(sd|participant|group|link|slope)$", word
            ):
                raise InputError(
                    f"{word!r} cannot name a source or role, since it becomes part of parameters' names. "
                    "Use a word such as 'self', 'social' or 'adviser_1'."
                )
    # `p` and `rho` weigh the first source, which users expect to be their own evidence.
    return dict(sorted(sources.items(), key=lambda source: source[0] != "self"))
