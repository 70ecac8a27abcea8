"""Run the benchmarks and print their ratios as a Markdown table."""

import argparse
import os
import platform
import warnings

from benchmarks.rows import Benchmarks
from studies.shared import print_header, print_row

QUICK = ("stan", "stan_pooled", "loo", "scale")
SLOW = ("stan_trials", "pymc", "sbc", "extensions", "simonsen")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="one seed, and none of the slowest baselines")
parser.add_argument("--only", nargs="+", choices=QUICK + SLOW)
arguments = parser.parse_args()

# Both sides are held to the same number of draws, at which neither need converge.
warnings.simplefilter("ignore")
benchmarks = Benchmarks(seeds=1 if arguments.quick else 3)
print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
print_header("Work", "Against", "circpymc", "Other", "Ratio", "Target")
for name in arguments.only or QUICK + SLOW * (not arguments.quick):
    for row in getattr(benchmarks, name)():
        is_met = row.fits_memory and (row.ratio >= row.target if row.target > 0 else row.ratio <= -row.target)
        target = f"{'≥' if row.target > 0 else '≤'} {abs(row.target):g}×{'' if is_met else ' (missed)'}"
        print_row(*row[:4], f"{row.ratio:,.1f}×", target)
