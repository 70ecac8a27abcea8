"""The options that say what a file's columns mean."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import circpymc
from circpymc.cli.options import number, pairs
from circpymc.errors import InputError, check_choice

_SCALE = "COLUMN[,LOW,HIGH[,STEP]]"
_AS_GIVEN = (
    *("choice", "red", "response_time", "time_unit", "sequence", "step", "group", "pair", "visit", "block"),
    *("people", "where", "layout", "encoding", "sheet"),
)


@dataclass
class ColumnOptions:
    """What a file's columns mean."""

    choice: Annotated[str | None, Option(help="The column of choices.")] = None
    red: Annotated[str | None, Option(help="The value that means red, unless choices are 0 and 1.")] = None
    rating: Annotated[
        str | None, Option(metavar=_SCALE, help="Ratings from surely green to surely red; by default 0 to 1.")
    ] = None
    rating_of_choice: Annotated[
        str | None, Option(metavar=_SCALE, help="Ratings of one's own choice, from surely wrong to surely right.")
    ] = None
    confidence: Annotated[
        str | None, Option(metavar=_SCALE, help="Confidence in one's own choice, from least to most sure.")
    ] = None
    response_time: Annotated[str | None, Option(help="A column of response times.")] = None
    time_unit: Annotated[str | None, Option(help="s (the default) or ms.")] = None
    sequence: Annotated[
        list[str] | None, Option(help="A column that tells a person's sequences apart. Repeat it for several.")
    ] = None
    step: Annotated[str | None, Option(help="The column that numbers each sequence's steps.")] = None
    draws_to_decision: Annotated[
        bool, Option("--draws-to-decision", help="Each sequence ends in one choice; an empty one before it is a draw.")
    ] = False
    draw_again: Annotated[str | None, Option(help="In draws to decision, the answer that means another draw.")] = None
    participant: Annotated[str | None, Option(help="The column of participants.")] = None
    no_participants: Annotated[bool, Option("--no-participants", help="No column holds participants' ids.")] = False
    group: Annotated[str | None, Option(help="The column of groups.")] = None
    pair: Annotated[str | None, Option(help="The column of matched pairs.")] = None
    site: Annotated[str | None, Option(help="A column within which participants' ids restart.")] = None
    site_check: Annotated[bool, Option(help="Whether one id at two sites is an error.")] = True
    visit: Annotated[str | None, Option(help="The column of visits, within which trial ids may restart.")] = None
    block: Annotated[str | None, Option(help="The column of blocks or runs, within which trial ids restart.")] = None
    trial: Annotated[str | None, Option(help="The column of trial ids.")] = None
    trial_check: Annotated[bool, Option(help="Whether a repeated trial is an error.")] = True
    people: Annotated[Path | None, Option(help="A file with a row for each person, joined by id.")] = None
    where: Annotated[str | None, Option(help="The rows that are trials, as in \"phase == 'main'\".")] = None
    carried: Annotated[
        str | None,
        Option(metavar="SOURCE[=INITIAL]", help="The last step's belief as a source, from a number or column."),
    ] = None
    counts: Annotated[
        list[str] | None,
        Option(metavar="SOURCE=K,N", help="A source as a column of red items, and a column or number of all items."),
    ] = None
    proportion: Annotated[
        list[str] | None, Option(metavar="SOURCE=COLUMN,N[,TIMES]", help="A source as the share of red among N items.")
    ] = None
    probability: Annotated[
        list[str] | None, Option(metavar="SOURCE=COLUMN", help="A source as a probability of red.")
    ] = None
    log_odds: Annotated[list[str] | None, Option(metavar="SOURCE=COLUMN", help="A source as log-odds for red.")] = None
    vote: Annotated[
        list[str] | None,
        Option(metavar="SOURCE=COLUMN[,CONFIDENCE]", help="A source as a 0/1 vote, with a confidence from 0 to 1."),
    ] = None
    bead: Annotated[
        list[str] | None,
        Option(metavar="SOURCE=COLUMN,RATIO", help="A source as a 0/1 bead, and the jars' ratio or its column."),
    ] = None
    source_red: Annotated[
        list[str] | None, Option(metavar="SOURCE=VALUE", help="The value of a vote or bead that means red.")
    ] = None
    layout: Annotated[
        str | None, Option(help="counts, marbles, log_odds or marble_votes. By default it is recognised.")
    ] = None
    group_label: Annotated[list[str] | None, Option(metavar="GROUP=LABEL", help="What to call a group.")] = None
    source_label: Annotated[list[str] | None, Option(metavar="SOURCE=LABEL", help="What to call a source.")] = None
    option_labels: Annotated[str | None, Option(metavar="GREEN,RED", help="What to call the two options.")] = None
    encoding: Annotated[str, Option(help="The file's text encoding.")] = "utf-8-sig"
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None

    def read(self, path: Path, *, has_responses: bool = True) -> Any:
        """The study in a file."""
        if self.rating and self.rating_of_choice:
            raise InputError("Give --rating or --rating-of-choice, not both.")
        options = self.option_labels and self.option_labels.split(",")
        labels = {
            "groups": dict(pairs(self.group_label)),
            "sources": dict(pairs(self.source_label)),
            "options": options,
        }
        return circpymc.Study(
            path,
            sources=self._sources() or None,
            rating=_scale(self.rating) or _scale(self.rating_of_choice, of_choice=True),
            confidence=_scale(self.confidence),
            draws_to_decision=self.draw_again or self.draws_to_decision,
            participant=False if self.no_participants else self.participant,
            site=self.site if self.site_check else False,
            trial=self.trial if self.trial_check else False,
            labels={kind: names for kind, names in labels.items() if names},
            has_responses=has_responses,
            **{name: getattr(self, name) for name in _AS_GIVEN},
        )

    def read_design(self, path: Path) -> Any:
        """The design in a file, or a saved fit."""
        return circpymc.load(path) if path.suffix == ".nc" else self.read(path, has_responses=False)

    def _sources(self) -> dict[str, Any]:
        from circpymc.data import evidence

        kinds: dict[str, tuple[Any, range]] = {
            "counts": (evidence.Counts, range(2, 3)),
            "proportion": (evidence.Proportion, range(2, 4)),
            "probability": (evidence.Probability, range(1, 2)),
            "log_odds": (evidence.LogOdds, range(1, 2)),
            "vote": (evidence.Vote, range(1, 3)),
            "bead": (evidence.Bead, range(2, 3)),
        }
        sources: dict[str, Any] = {}
        if self.carried:
            name, _, initial = (part.strip() for part in self.carried.partition("="))
            is_number = initial.lstrip("+-").replace(".", "", 1).isdecimal()
            sources[name] = evidence.Carried(number(initial) if is_number else initial or None)
        for option, (kind, lengths) in kinds.items():
            for name, text in pairs(getattr(self, option)):
                first, *rest = parts = [part.strip() for part in text.rsplit(",", lengths[-1] - 1)]
                if len(parts) not in lengths or name in sources:
                    raise InputError(
                        f"--{option.replace('_', '-')} {name}={text} is incomplete, or repeats a source. See --help "
                        "for its form."
                    )
                sources[name] = kind(first, *(int(part) if part.isdecimal() else part for part in rest))
        for name, red in pairs(self.source_red):
            check_choice("vote or bead", name, [each for each, source in sources.items() if hasattr(source, "red")])
            sources[name] = replace(sources[name], red=red)
        return sources


def _scale(text: str | None, *, of_choice: bool = False) -> Any:
    """The `Scale` that COLUMN,LOW,HIGH,STEP states."""
    from circpymc.data.scales import Scale

    if text is None:
        return None
    column, *numbers = (part.strip() for part in text.split(","))
    if len(numbers) not in (0, 2, 3):
        raise InputError(f"{text!r} must have the form {_SCALE}, as in sure,1,6.")
    low, high, step = (*map(number, numbers or ["0", "1"]), None)[:3]
    return Scale(column, low or 0, high or 0, step, of_choice)
