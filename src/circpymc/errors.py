"""The package's own exceptions, and checks of arguments that raise them."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, SupportsInt


class InputError(ValueError):
    """An argument, a file or a model that cannot be used. The message says what to do."""


class DataError(InputError):
    """Trials that cannot be used. The message lists every problem, with its column and rows."""


class SamplingError(InputError):
    """The sampler could not run on this model and these trials."""


class ConvergenceWarning(UserWarning):
    """A fit's draws cannot be trusted."""


class GeneralPathWarning(UserWarning):
    """The fast kernel cannot be used for a model, so PyTensor compiles it instead."""


def listed(values: Iterable[object], most: int = 30) -> str:
    """Join values for a message, cutting a long list short."""
    texts = [repr(value[:60]) if isinstance(value, str) else str(value) for value in values]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(number: SupportsInt, noun: str) -> str:
    """Write a count with its noun: '1 trial', '2,000 trials'."""
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"


def check_choice(kind: str, value: object, choices: Collection[Any]) -> None:
    """Raise, naming the choices, unless `value` is one of them."""
    if any(value == choice for choice in choices):
        return
    close = get_close_matches(str(value).lower(), [str(choice) for choice in choices], n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    known = f"Choose from {listed(choices, 40)}." if len(choices) else "There is none to choose."
    raise InputError(f"Unknown {kind} {value!r}.{hint} {known}")


def check_count(name: str, value: object, least: int = 1, most: float = float("inf")) -> None:
    """Raise unless `value` is a whole number within the bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise InputError(f"{name} is {value:,}, past the limit of {most:,}. Ask for fewer.")


def check_share(name: str, value: object, below: float = 1.0) -> None:
    """Raise unless `value` lies strictly between 0 and `below`."""
    if not isinstance(value, Real) or not 0 < float(value) < below:
        raise InputError(f"{name} must lie between 0 and {below:g}, not {value!r}.")
