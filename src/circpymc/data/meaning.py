"""Checks that the responses mean what the arguments say that they do."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from circpymc.data import layouts, text
from circpymc.data.distinct import distinct
from circpymc.data.selection import selecting_columns
from circpymc.data.table import Table, find_column
from circpymc.errors import DataError, listed

if TYPE_CHECKING:
    from circpymc.data.study import Study

# Nobody's typical response is this slow in seconds, or this fast in milliseconds.
_BETWEEN_UNITS = 50
_MOST_CONTRADICTED = 0.4
_CHANCE = 0.05
_PRACTICE = re.compile(r"practi[cs]e|(^|[^a-z])prac([^a-z]|$)", re.I)


def check_responses(table: Table, study: "Study", stated: Mapping[str, Any]) -> None:
    """Note as problems the responses that would be fitted as something that they are not."""
    if "response_time" in study.observed:
        _check_time_unit(table, study, stated["time_unit"])
    if "rating" in study.observed:
        (_check_low_means_wrong if study.scales["rating"].of_choice else _check_rating_is_of_red)(table, study)
    _check_no_practice(table, study)
    _check_one_task(table, study)
    _note_twin_sources(table, study)


def _check_time_unit(table: Table, study: "Study", stated: str | None) -> None:
    name, unit = study.columns.response_time, study.columns.time_unit
    typical = float(np.median(study.observed["response_time"]))
    if unit == "s" and stated is None and typical > _BETWEEN_UNITS:
        table.problems.append(
            f"Column {name!r} has a median of {typical:,g}, which looks like milliseconds. Pass time_unit='ms' "
            "(--time-unit ms), or time_unit='s' if they really are seconds."
        )
    elif unit == "ms" and 1000 * typical < _BETWEEN_UNITS:
        table.problems.append(
            f"Column {name!r} has a median of {1000 * typical:g}, too fast for milliseconds. Pass time_unit='s'."
        )


def _total(study: "Study") -> np.ndarray:
    return np.round(sum(study.log_odds_by_role().values()), 9)


def _check_rating_is_of_red(table: Table, study: "Study") -> None:
    rating, scale, choice = study.observed["rating"], study.scales["rating"], study.observed.get("choice")
    if choice is None:
        # Choices that were not named say nothing against a rating, unless it rises with the evidence's strength.
        name, own, strength = find_column(study.frame, *layouts.CHOICE_NAMES), Table(study.frame), np.abs(_total(study))
        if name is None or not (np.ptp(rating) and np.ptp(strength)):
            return
        if np.corrcoef(rating, strength)[0, 1] * len(study) ** 0.5 < 4:
            return
        choice = own.binary(name, study.columns.red)
    contradicts = (choice - 0.5) * (rating - 0.5) < 0
    shares = [contradicts[choice == side].mean() for side in (0, 1) if (contradicts & (choice == side)).sum() > 2]
    if max(shares, default=0) > _MOST_CONTRADICTED:
        ends = f"{scale.column!r}, {scale.low:g}, {scale.high:g}"
        table.flag(
            scale.column,
            contradicts,
            "the rating favours the option that was not chosen",
            "A rating runs from surely green to surely red. For confidence in one's own choice, from unsure to "
            f"sure, pass confidence=Scale({ends}) (--confidence). If it runs from surely wrong to surely right, pass "
            f"rating=Scale({ends}, of_choice=True) (--rating-of-choice). If red is at the low end, swap the ends.",
        )


def _check_low_means_wrong(table: Table, study: "Study") -> None:
    choice, scale = study.observed["choice"], study.scales["rating"]
    doubted = ((choice - 0.5) * (study.observed["rating"] - 0.5) < 0) & (_total(study) != 0)
    right = ((choice - 0.5) * _total(study) > 0)[doubted]
    if len(right) and right.mean() > 0.55 and special.bdtrc(right.sum() - 1, len(right), 0.5) < 0.001:
        table.problems.append(
            f"With of_choice, {scale.low:g} in column {scale.column!r} means surely wrong, yet {right.mean():.0%} of "
            f"the choices rated below the middle agree with the evidence. If {scale.low:g} means unsure, pass "
            f"confidence=Scale({scale.column!r}, {scale.low:g}, {scale.high:g}) (--confidence)."
        )


def _check_no_practice(table: Table, study: "Study") -> None:
    selecting = selecting_columns(study.frame, study.columns.where)
    for name in (*study.unused_columns, *filter(None, [study.columns.block, study.columns.visit])):
        column = table.column(name)
        is_named = bool(_PRACTICE.search(str(name)))
        if column is None or name in selecting or not (is_named or column.dtype.kind not in "fiub"):
            continue
        codes, texts = table.texts(name)
        if is_named and {text.answer(each) for each in texts} <= {"", "0.0", "1.0", "yes", "no"} and "." not in name:
            marks = [each for each in texts if text.answer(each) in ("1.0", "yes")]
        elif is_named:  # PsychoPy fills a loop's columns on that loop's rows alone.
            marks = [each for each in texts if not text.is_no_value(each)]
        else:
            marks = [each for each in texts if len(each) < 30 and _PRACTICE.search(each)]
        is_practice = np.isin(texts, marks)[codes]
        varies = distinct([study.participant.codes, is_practice], len(study)).size > len(study.participants)
        if varies:
            shown = name if re.fullmatch(r"[^\W\d][\w.]*", str(name)) else f"`{name}`"
            test = "is None" if is_named and (len(marks) > 1 or "." in name) else f"not in {marks!r}"
            table.flag(
                name,
                is_practice,
                "these look like practice trials",
                f'Leave them out with where="{shown} {test}" (--where). To keep them, name the column in a '
                "condition that they meet, or drop it.",
            )
            return


def _check_one_task(table: Table, study: "Study") -> None:
    if find_column(study.frame, layouts.FILE_COLUMN) is not None and "task" in study.unused_columns:
        tasks = [each for each in table.texts("task")[1] if each]
        if len(tasks) > 1:
            table.problems.append(
                f'The files hold the tasks {listed(tasks, 5)}. Choose with where="task in {tasks[:1]}" (--where).'
            )


def _note_twin_sources(table: Table, study: "Study") -> None:
    shown = [role for role in study.roles if not any(e.is_carried for e in study.sources.values() if e.role == role)]
    sources = study.steps.sources.values()
    totals = {role: sum(each.log_odds for each in sources if each.role == role) for role in shown}
    for i, first in enumerate(shown):
        for second in shown[:i]:
            cells = distinct([np.round(totals[first], 9), np.round(totals[second], 9)], study.steps.cells.size)
            pair = np.array([totals[first], totals[second]])[:, cells.example]
            if cells.size > 1 and pair.any(axis=1).all() and np.linalg.matrix_rank(pair, rtol=1e-6) == 1:
                table.notes.append(
                    f"The sources {second!r} and {first!r} always give the same evidence, but for its scale, so "
                    "their parameters cannot be told apart: only what they add up to is known."
                )


def agreement(study: "Study") -> tuple[np.ndarray, np.ndarray]:
    """Whether each participant (rows) follows each role or their sum (columns), and whether they go against it."""
    people, roles = distinct([study.participant.codes], len(study)), study.log_odds_by_role()
    said = np.sign(study.observed.get("rating", study.observed.get("choice", np.full(len(study), 0.5))) - 0.5)
    sides = [said * np.sign(values) for values in (*roles.values(), _total(study))]
    right, wrong = (np.transpose([people.total(sign * each > 0) for each in sides]).astype(int) for sign in (1, -1))
    follows = special.bdtrc(right - 1, right + wrong, 0.5) < _CHANCE
    return follows, special.bdtr(right, right + wrong, 0.5) < _CHANCE


def goes_against(study: "Study") -> np.ndarray:
    """Whether each participant goes against the summed evidence, and follows no source."""
    follows, opposes = agreement(study)
    return opposes[:, -1] & ~follows.any(axis=1)


def check_keys(study: "Study") -> None:
    """Raise where most of a group goes against all the evidence, as they would with their keys swapped."""
    if not {"choice", "rating"} & set(study.observed):
        return
    against, groups = goes_against(study), study.group_of_participant
    counts, sizes = np.bincount(groups, against), np.bincount(groups)
    # One guesser in twenty seems to go against the evidence, so a small group needs more to go by.
    for i in np.flatnonzero(2 * counts > sizes):
        is_own = study.group.codes == i
        said = study.observed.get("rating", study.observed.get("choice"))
        sides = (np.sign(np.asarray(said) - 0.5) * np.sign(_total(study)))[is_own]
        if special.bdtr((sides > 0).sum(), (sides != 0).sum(), 0.5) < 1e-6:
            who = f"in {study.labels.group(study.groups[i])}" if len(sizes) > 1 else "in the study"
            raise DataError(
                f"{counts[i]:.0f} of the {sizes[i]} participants {who} go against all the evidence, so their "
                "answers may be coded the other way round. If everyone's are, say which value is red with red= "
                "(--red), or swap the ends of the rating's Scale. If the keys differed between people, recode "
                "those people's answers. describe() lists who they are."
            )
