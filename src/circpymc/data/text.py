"""Numbers and labels as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, time
from functools import lru_cache

import numpy as np

_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?)\s*(%?)", re.ASCII)
_FRACTION = re.compile(r"(\d{1,4})/([1-9]\d{0,3})", re.ASCII)
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SPACED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?", re.ASCII)
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "<na>"}
# PsychoPy writes None and jsPsych null for no response; as a label, "none" can be a real group.
_NO_VALUE = _BLANKS | {"none", "null", "undefined", "."}
_TRUTH = {"true": 1.0, "false": 0.0}


def tidy(value: object) -> str:
    """The text of a cell, without stray spaces, invisible marks or a float's '.0'."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    text = unicodedata.normalize("NFC", str(value))
    return " ".join(re.sub("[\ufeff\u200b\x00-\x08\x0e-\x1f\x7f]", "", text).split())


def plain(value: object) -> str | float:
    """A cell as a number or text that JSON can hold."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, int | float) else tidy(value)


def without_digits(label: str) -> str:
    """What is left of a label besides its numbers."""
    return re.sub(r"[0-9]+", "", label)


def folded(value: object) -> str:
    """The text by which labels are matched, whatever their case, letter width or closing full stop."""
    return unicodedata.normalize("NFKC", tidy(value)).casefold().rstrip(".")


@lru_cache(maxsize=4096, typed=True)
def header_key(name: object) -> str:
    """The text by which a header is matched: 'Red Choice', 'red_choice' and R's 'Red.Choice' are one."""
    return re.sub(r"[ _.-]", "", folded(name))


def is_blank(text: str) -> bool:
    """Whether a tidy cell marks a missing label."""
    return text.casefold() in _BLANKS


def is_no_value(text: str) -> bool:
    """Whether a tidy cell marks a missing number or response."""
    return text.casefold() in _NO_VALUE


def has_ambiguous_commas(texts: Sequence[str]) -> bool:
    """Whether every comma in a column could as well mark thousands as decimals."""
    with_comma = [text for text in texts if "," in text]
    return bool(with_comma) and all(map(_THOUSANDS_OR_DECIMAL.fullmatch, with_comma))


def to_number(text: str) -> float:
    """Read '0.5', '0,5' or '50%' as a number; anything else is NaN."""
    match = _NUMBER.fullmatch(text.replace("\u2212", "-"))
    if match is None:
        return np.nan
    return float(match[1].replace(",", ".")) / (100 if match[2] else 1)


def to_quantity(text: str) -> float:
    """Read a cell that must hold a number, and so may also be '5/8', '1 250' or 'TRUE'."""
    if fraction := _FRACTION.fullmatch(text):
        return int(fraction[1]) / int(fraction[2])
    if _SPACED_THOUSANDS.fullmatch(text):
        return to_number(text.replace(" ", ""))
    return _TRUTH.get(text.casefold(), to_number(text))


def answer(cell: str) -> str:
    """One spelling for each answer: 'Left' is 'left', and '2.0' is '2'."""
    number = to_quantity(cell)
    return "" if is_no_value(cell) else cell.casefold() if np.isnan(number) else repr(number)


def group_name(label: object) -> str:
    """A group's label, with a word before it if it is only a number."""
    return f"group {label}" if str(label).isdigit() else str(label)


def natural_order(label: object) -> list[tuple[int, str]]:
    """A sort key that puts 'p2' before 'p10'."""
    parts = re.split(r"([0-9]{1,18})", str(label))
    key = [(int(part), "") if i % 2 else (-1, part.casefold()) for i, part in enumerate(parts)]
    return [*key, (-2, str(label))]
