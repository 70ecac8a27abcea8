"""Whether a fit's draws can be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special

from circpymc.errors import counted


class Standard(NamedTuple):
    """The thresholds that a fit must meet."""

    r_hat: float
    ess: int
    bfmi: float = 0.3


FOR_FITS = Standard(r_hat=1.01, ess=400)
# One of hundreds of simulated fits adds only a rank or an interval to a total.
FOR_REPLICATES = Standard(r_hat=1.05, ess=100)


@dataclass(frozen=True, eq=False)
class Convergence:
    """A fit's diagnostics.

    Attributes
    ----------
    table : DataFrame
        ``r_hat``, ``ess_bulk`` and ``ess_tail`` for each reported value, participants' included.
    divergences : int
    bfmi : float
        The least E-BFMI of any chain.
    """

    table: pd.DataFrame
    divergences: int
    bfmi: float
    standard: Standard

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return not self.problems

    @property
    def is_mixed(self) -> bool:
        """Whether R-hat and the effective sample sizes passed."""
        return not self._mixing_problems()

    @property
    def is_only_short(self) -> bool:
        """Whether the chains roughly agree and nothing else is wrong, so that more draws would do."""
        is_close = (self.table["r_hat"] <= FOR_REPLICATES.r_hat).all()
        return bool(is_close and not self.divergences and self.bfmi >= self.standard.bfmi)

    @property
    def problems(self) -> list[str]:
        """Each failed check, with what to do about it."""
        problems = self._mixing_problems()
        if self.divergences:
            problems.append(
                f"{counted(self.divergences, 'draw')} diverged, so part of the posterior may be missed. Raise "
                "target_accept (to 0.99 or more), or use tighter priors or a simpler model."
            )
        if self.bfmi < self.standard.bfmi:
            problems.append(
                f"E-BFMI is {self.bfmi:.2f}, under {self.standard.bfmi}, so the tails are poorly explored. "
                "Raise tune, or use tighter priors on the spreads."
            )
        return problems

    def _mixing_problems(self) -> list[str]:
        if self.table.empty:
            return []
        problems = []
        r_hat = self.table["r_hat"]
        if r_hat.isna().any():
            problems.append(
                "R-hat cannot be computed. Run at least two chains; if you did, a chain is stuck, so raise tune."
            )
        elif r_hat.max() > self.standard.r_hat:
            problems.append(
                f"The chains disagree: R-hat is {r_hat.max():.3f} for {r_hat.idxmax()}, over {self.standard.r_hat}. "
                "Raise draws and tune."
            )
        for kind in ("bulk", "tail"):
            ess = self.table[f"ess_{kind}"].fillna(0)
            if ess.min() < self.standard.ess:
                problems.append(
                    f"Too few effective draws: {kind} ESS is {ess.min():.0f} for {ess.idxmin()}, under "
                    f"{self.standard.ess}. Raise draws."
                )
        return problems

    def __str__(self) -> str:
        if self.table.empty:
            return "exact: there are no parameters to sample"
        if not self.ok:
            return "NOT CONVERGED. Do not report these numbers." + "".join(f"\n- {each}" for each in self.problems)
        least = self.table.min()
        return (
            f"converged: R-hat at most {self.table['r_hat'].max():.3f}, bulk ESS at least {least['ess_bulk']:,.0f}, "
            f"tail ESS at least {least['ess_tail']:,.0f}, no divergences, E-BFMI at least {self.bfmi:.2f}"
        )

    __repr__ = __str__


def diagnose(values: Mapping[str, np.ndarray], statistics: Mapping[str, np.ndarray], standard: Standard) -> Convergence:
    """Check the draws of each labelled value, which have the shape (chains, draws)."""
    with np.errstate(all="ignore"):
        rows = [_mixing(draws) for draws in values.values()]
        bfmi = float(np.min(array_stats.bfmi(statistics["energy"]))) if values else np.nan
    table = pd.DataFrame(rows, index=list(values), columns=["r_hat", "ess_bulk", "ess_tail"], dtype=float)
    return Convergence(table, int(np.sum(statistics.get("diverging", 0))), bfmi, standard)


def _mixing(draws: np.ndarray) -> tuple[float, float, float]:
    """ArviZ's rank-normalised R-hat, and its bulk and tail ESS, with the ranking done once for all."""
    half = draws.shape[1] // 2
    whole, draws = draws, np.hstack([draws[:, :half], draws[:, -half:]])
    low, median, high = np.quantile(np.sort(whole, axis=None), [0.05, 0.5, 0.95])
    scores, folded = _normal_scores(draws), _normal_scores(np.abs(draws - median))
    r_hat = max(array_stats.rhat(each, method="split") for each in (scores, folded)) if len(draws) > 1 else np.nan
    bulk, *tails = (array_stats.ess(each, method="mean") for each in (scores, draws <= low, draws <= high))
    return r_hat, bulk, min(tails)


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(draws, return_inverse=True, return_counts=True)
    return _scores_of_half_ranks(draws.size)[2 * np.cumsum(counts) - counts + 1][inverse]


@lru_cache(maxsize=8)
def _scores_of_half_ranks(size: int) -> np.ndarray:
    """Tied draws share their mean rank, which may end in a half."""
    return special.ndtri((np.arange(2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
