"""The rows of the benchmarks' table."""

from typing import NamedTuple

import numpy as np


class Row(NamedTuple):
    """One line of the table. `ratio` must reach `target`, or stay under it if that is negative."""

    work: str
    against: str
    ours: str
    theirs: str
    ratio: float
    target: float | None
    fits_memory: bool = True
    remark: str = ""

    @property
    def cells(self):
        """What is printed."""
        target = ""
        if self.target is not None:
            is_met = self.fits_memory and (self.ratio >= self.target if self.target > 0 else self.ratio <= -self.target)
            target = f"{'≥' if self.target > 0 else '≤'} {abs(self.target):g}×{'' if is_met else ' (missed)'}"
        return *self[:4], f"{self.ratio:,.{1 + (self.ratio < 1)}f}×", target


def by_rate(work, against, ours, theirs, target, **how):
    """A row of effective samples a second. Its remark says whether both sides found one posterior."""
    sizes = [[run.ess(**how) for run in runs] for runs in (ours, theirs)]
    seconds = [[run.seconds for run in runs] for runs in (ours, theirs)]
    rates = [sum(ess) / sum(times) for ess, times in zip(sizes, seconds, strict=True)]
    sides = (f"ESS {np.mean(ess):,.0f} in {np.mean(times):.3g} s" for ess, times in zip(sizes, seconds, strict=True))
    remark = f"{' against '.join(sides)}; means differ by at most {ours[0].gap(theirs[0]):.1f} Monte Carlo errors"
    shown = (f"{rate:,.0f} /s" if rate >= 100 else f"{rate:.3g} /s" for rate in rates)
    return Row(f"{work}, ESS a second", against, *shown, rates[0] / rates[1], target, remark=remark)


def by_time(work, against, ours, theirs, target):
    """A row of median times."""
    ours, theirs = np.median(ours), np.median(theirs)
    return Row(work, against, f"{ours:,.3g} s", f"{theirs:,.4g} s", theirs / ours, target)
