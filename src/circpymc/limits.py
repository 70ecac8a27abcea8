"""Sizes past which a request is refused at once. The data guide lists them."""

from circpymc.errors import InputError

ROWS = 5_000_000
COLUMNS = 2_000
FILE_BYTES = 1_000_000_000
PARTICIPANTS = 20_000
GROUPS = 100
SOURCES = 32
PARAMETERS = 100_000
CORRELATED_EFFECTS = 16
DESIGN_ENTRIES = 50_000_000
STORED_VALUES = 400_000_000
REPLICATES = 100_000


def check_limit(what: str, size: int, limit: int, remedy: str) -> None:
    """Raise if `size` is past `limit`."""
    if size > limit:
        raise InputError(f"{size:,} {what} are past the limit of {limit:,}. {remedy}")
