"""What a frame's columns mean, and the layouts that need no arguments."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from circpymc.data.evidence import ENCODINGS, Counts, Encoding, LogOdds, Panel, Proportion
from circpymc.data.table import find_column
from circpymc.errors import DataError, listed

CHOICE_NAMES = ("choice", "choice_red", "redchoice")
PARTICIPANT_NAMES = ("participant", "participant_id", "subject", "subject_id", "subjid", "subjectpair")
GROUP_NAMES = ("group_label", "group")
PAIR_NAMES = ("pair", "subjectpair")
TRIAL_NAMES = ("trial",)

LAYOUTS: dict[str, Mapping[str, Encoding]] = {
    "counts": {"self": Counts("k_self", "n_self"), "social": Counts("k_social", "n_social")},
    "marbles": {"self": Proportion("Self", 8), "social": Proportion("Others", 4, times=2)},
    "log_odds": {"self": LogOdds("lSelf"), "social": LogOdds("lOthers")},
    "marble_votes": {
        "self": Proportion("Self", 8),
        "social": Panel("Others", 4, "OthersConfidenceRed", "OthersConfidenceGreen", scale=(0.5, 1)),
    },
}


@dataclass(frozen=True)
class Columns:
    """The meaning of a study's columns. `Study` documents each field."""

    sources: Mapping[str, Encoding]
    choice: str | None = None
    red: str | float | None = None
    rating: str | None = None
    response_time: str | None = None
    participant: str | None = None
    group: str | None = None
    pair: str | None = None
    trial: str | None = None

    @property
    def responses(self) -> dict[str, str]:
        """The response columns, by what they hold."""
        named = {"choice": self.choice, "rating": self.rating, "response_time": self.response_time}
        return {kind: column for kind, column in named.items() if column is not None}

    @property
    def evidence(self) -> list[str]:
        """The columns that hold evidence."""
        return list(dict.fromkeys(name for source in self.sources.values() for name in source.columns))

    def to_json(self) -> dict[str, Any]:
        """A form that `json.dumps` takes."""
        sources = {name: [type(each).__name__, asdict(each)] for name, each in self.sources.items()}
        return {**vars(self), "sources": sources}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Columns":
        """The inverse of `to_json`."""
        sources = {name: ENCODINGS[kind](**fields) for name, (kind, fields) in stored["sources"].items()}
        return cls(**{**stored, "sources": sources})


def recognise_layout(frame: pd.DataFrame) -> Mapping[str, Encoding]:
    """The sources of the layout that the frame has, or comes closest to having."""

    def share_present(sources: Mapping[str, Encoding]) -> float:
        needed = Columns(sources).evidence
        return sum(find_column(frame, name) is not None for name in needed) / len(needed)

    closest = max(LAYOUTS.values(), key=share_present)
    if share_present(closest) == 0:
        raise DataError(
            f"No evidence was found among the columns {listed(frame.columns)}. Use the columns choice, "
            "k_self, n_self, k_social, n_social, or RedChoice, Self, Others; or say what yours mean, as in "
            "Study(data, choice='answer', sources={'self': Counts('reds', 8), 'social': Probability('advice')})."
        )
    return closest
