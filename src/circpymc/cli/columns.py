"""The options that say what a file's columns mean."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import circpymc
from circpymc.cli.options import pairs
from circpymc.errors import InputError


@dataclass
class ColumnOptions:
    """What a file's columns mean."""

    choice: Annotated[str | None, Option(help="The column of choices.")] = None
    red: Annotated[str | None, Option(help="The value that means red, unless choices are 0 and 1.")] = None
    rating: Annotated[str | None, Option(help="A column of ratings from 0 to 1.")] = None
    response_time: Annotated[str | None, Option(help="A column of response times in seconds.")] = None
    participant: Annotated[str | None, Option(help="The column of participants.")] = None
    group: Annotated[str | None, Option(help="The column of groups.")] = None
    pair: Annotated[str | None, Option(help="The column of matched pairs.")] = None
    trial: Annotated[str | None, Option(help="The column of trial ids.")] = None
    trial_check: Annotated[bool, Option(help="Whether a repeated trial id is an error.")] = True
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
    layout: Annotated[
        str | None, Option(help="counts, marbles, log_odds or marble_votes. By default it is recognised.")
    ] = None
    encoding: Annotated[str, Option(help="The file's text encoding.")] = "utf-8-sig"
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None

    def read(self, path: Path, *, has_responses: bool = True) -> Any:
        """The study in a file."""
        names = (
            "choice",
            "red",
            "rating",
            "response_time",
            "participant",
            "group",
            "pair",
            "layout",
            "encoding",
            "sheet",
        )
        trial = self.trial if self.trial_check else False
        return circpymc.Study(
            path,
            sources=self._sources() or None,
            trial=trial,
            has_responses=has_responses,
            **{name: getattr(self, name) for name in names},
        )

    def read_design(self, path: Path) -> Any:
        """The design in a file, or a saved fit."""
        return circpymc.load(path) if path.suffix == ".nc" else self.read(path, has_responses=False)

    def _sources(self) -> dict[str, Any]:
        kinds: dict[str, tuple[Any, range]] = {
            "counts": (circpymc.Counts, range(2, 3)),
            "proportion": (circpymc.Proportion, range(2, 4)),
            "probability": (circpymc.Probability, range(1, 2)),
            "log_odds": (circpymc.LogOdds, range(1, 2)),
            "vote": (circpymc.Vote, range(1, 3)),
        }
        sources = {}
        for option, (kind, lengths) in kinds.items():
            for name, text in pairs(getattr(self, option)):
                first, *rest = parts = [part.strip() for part in text.rsplit(",", lengths[-1] - 1)]
                if len(parts) not in lengths or name in sources:
                    raise InputError(
                        f"--{option.replace('_', '-')} {name}={text} is incomplete, or repeats a source. See --help "
                        "for its form."
                    )
                sources[name] = kind(first, *(int(part) if part.isdecimal() else part for part in rest))
        return sources
