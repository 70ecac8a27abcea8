"""Run benchmarks, and print their ratios as a Markdown table."""

import os
import platform
import warnings

from benchmarks.rows import Benchmarks
from studies.shared import print_header, print_row, read_command, watched

command = read_command(
    __doc__,
    Benchmarks.PARTS,
    seeds=(3, "runs of circpymc"),
    peers=(1, "runs of each peer"),
    length=(1.0, "a factor on the peers' draws"),
)
# A peer's run is only as long as its rate needs, and need not converge.
warnings.simplefilter("ignore")
benchmarks = Benchmarks(command.seeds, command.peers, command.length)
print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
print_header("Work", "Against", "circpymc", "Other", "Ratio", "Target")
for name in watched(command.parts):
    for row in getattr(benchmarks, name)():
        print_row(*row.cells)
        if row.remark:
            print(f"<!-- {row.remark} -->", flush=True)
