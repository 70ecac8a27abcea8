"""Finding the real study, which is not part of the project, and writing Markdown tables."""

import os
from pathlib import Path

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("CIRCPYMC_SHARED", ROOT.parent / "shared"))
MARBLES = SHARED / "data" / "marbles.csv"


def require(path):
    """Return a path, or stop with the reason that it is missing."""
    if not path.exists():
        raise SystemExit(f"{path} is missing. Set CIRCPYMC_SHARED to the folder that holds it.")
    return path


def print_row(*cells):
    """Print one row of a Markdown table at once, so that a long run can be watched."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    """Begin a Markdown table."""
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
