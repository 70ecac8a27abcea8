"""Finding the real studies, which are not part of the project; running named parts; and Markdown tables."""

import argparse
import os
import sys
import time
from pathlib import Path

import pandas as pd

import circpymc as cp

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("CIRCPYMC_SHARED", ROOT.parent / "shared"))
MARBLES, REVERSALS, DOTS, FACES = (
    SHARED / "data" / f"{name}.csv" for name in ("marbles", "reversals", "dots", "faces")
)
QUIET = {"progressbar": False}


def require(path):
    """Return a path, or stop with the reason that it is missing."""
    if not path.exists():
        raise SystemExit(f"{path} is missing. Set CIRCPYMC_SHARED to the folder that holds it.")
    return path


def marbles(**columns):
    """The marble study of Simonsen et al. (2021)."""
    return cp.Study(require(MARBLES), **columns)


def reversals(**columns):
    """Experiment 1 of Rouault et al. (2022)."""
    sources = {"prior": cp.Carried(), "evidence": cp.LogOdds("evidence")}
    return cp.Study(require(REVERSALS), sequence=["condition", "block"], step="step", sources=sources, **columns)


def dots(**columns):
    """The study of Fleming, van der Putten & Daw (2018), with each coherence standing for log-odds."""
    sources = {name: cp.LogOdds(name) for name in ("before", "after")}
    return cp.Study(require(DOTS), sources=sources, choice="choice", **columns)


def faces(people=None, **columns):
    """The first people of experiment 1 of Rossi-Goldthorpe et al. (2021), or all."""
    frame = pd.read_csv(require(FACES))
    frame = frame[frame["id"].isin(frame["id"].unique()[:people])]
    sources = {"self": cp.Probability("scene"), "social": cp.Vote("bet")}
    return cp.Study(frame, participant="id", sources=sources, **columns)


def read_command(description, names, **options):
    """A script's command line: the `parts` to run, by default all, and options given as (default, help)."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {' '.join(names)}")
    for name, (default, text) in options.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help=f"{text} (default: {default})")
    command = parser.parse_args()
    if unknown := set(command.parts) - set(names):
        parser.error(f"unknown part {', '.join(sorted(unknown))}; choose from: {' '.join(names)}")
    command.parts = command.parts or list(names)
    return command


def watched(parts):
    """Go through the parts, and tell the standard error stream how long each took."""
    for name in parts:
        start = time.perf_counter()
        yield name
        print(f"[{name}: {time.perf_counter() - start:.0f} s]", file=sys.stderr, flush=True)


def print_row(*cells):
    """Print one row of a Markdown table at once, so that a long run can be watched."""
    print("| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |", flush=True)


def print_header(*names):
    """Begin a Markdown table."""
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
