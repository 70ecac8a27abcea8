"""How a fit is sampled."""

import secrets
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any

import joblib
import numpy as np

from circpymc.errors import check_choice, check_count, check_share
from circpymc.sampling.convergence import Convergence

EXTERNAL = "external"
SAMPLERS = ("auto", "nutpie", "pymc", "numpyro", "bambi")
_TARGETS = (0.8, 0.95, 0.99, 0.999)
_MOST_RUNS = 6
_LONGEST = 24


@dataclass(frozen=True)
class Settings:
    """Sampler settings, as `fit` documents them. None leaves a choice to the package."""

    draws: int | None = None
    tune: int | None = None
    chains: int = 4
    cores: int | None = None
    seed: int | None = None
    target_accept: float | None = None
    sampler: str = "auto"

    def __post_init__(self) -> None:
        check_choice("sampler", self.sampler, SAMPLERS)
        bounds = {
            "draws": (10, 10**7),
            "tune": (10, 10**6),
            "chains": (1, 256),
            "cores": (1, np.inf),
            "seed": (0, np.inf),
        }
        for name, (least, most) in bounds.items():
            if (value := getattr(self, name)) is not None or name == "chains":
                check_count(name, value, int(least), most)
                object.__setattr__(self, name, int(value))
        if self.target_accept is not None:
            check_share("target_accept", self.target_accept)
            object.__setattr__(self, "target_accept", float(self.target_accept))

    def first_attempt(self, draws: int) -> "Run":
        """The settings with every choice made."""
        return Run(
            self.draws or draws,
            self.tune or 400,
            self.chains,
            self.cores or min(self.chains, joblib.cpu_count()),
            fresh_seed(self.seed),
            self.target_accept or _TARGETS[0],
            self.sampler,
        )

    def next_attempt(self, last: "Run", convergence: Convergence) -> "Run | None":
        """A longer or more careful run, if the user has left open something that could mend the last."""
        if last.attempt == _MOST_RUNS or last.chains == 1:
            return None
        changes: dict[str, Any] = {}
        if convergence.divergences and self.target_accept is None and last.target_accept < _TARGETS[-1]:
            changes["target_accept"] = _TARGETS[_TARGETS.index(last.target_accept) + 1]
        if (not convergence.is_mixed or convergence.doubts) and self.draws is None and last.thin < _LONGEST:
            changes["thin"] = min(round(last.thin * float(np.clip(_shortfall(convergence), 1.5, 4))), _LONGEST)
        tune = last.tune if convergence.is_only_short else self.tune or 1000
        return replace(last, **changes, tune=tune, attempt=last.attempt + 1) if changes else None


def _shortfall(convergence: Convergence) -> float:
    """How many times as long a run should be. R-hat passes dependably only at over twice the least ESS asked for."""
    bulk, tail = (max(convergence.table[f"ess_{kind}"].fillna(0).min(), 1) for kind in ("bulk", "tail"))
    do_agree = (convergence.table["r_hat"] <= convergence.standard.r_hat).all()
    return convergence.standard.ess * max((1.3 if do_agree else 2.2) / bulk, 1.3 / tail)


SETTING_NAMES = [each.name for each in fields(Settings)]


@dataclass(frozen=True)
class Run:
    """The settings that a fit's draws were made with.

    One draw in every `thin` was kept, and `attempt` counts the runs that it took. `method` names
    the algorithm, and `general` says why the kernel was not used, if it was not.
    """

    draws: int
    tune: int
    chains: int
    cores: int
    seed: int
    target_accept: float
    sampler: str
    thin: int = 1
    attempt: int = 1
    method: str = ""
    general: str = ""

    def __str__(self) -> str:
        retried = f" (after {self.attempt} runs, since fewer failed the checks)" if self.attempt > 1 else ""
        general = f"; on the general path, since {self.general}" if self.general else ""
        if self.sampler == EXTERNAL:
            return f"{self.chains} chains of {self.draws:,} draws, by {self.method}"
        kept = f" (one kept in {self.thin})" if self.thin > 1 else ""
        return (
            f"{self.chains} chains of {self.draws:,} draws{kept} after {self.tune:,} of warm-up, by {self.method}, "
            f"target_accept {self.target_accept:g}, seed {self.seed}{retried}{general}"
        )


def fresh_seed(seed: int | None) -> int:
    """The user's seed, or a new one that can be recorded."""
    if seed is None:
        return secrets.randbits(31)
    check_count("seed", seed, 0)
    return int(seed)


class Stream(IntEnum):
    """The jobs that draw random numbers from a fit's seed, beside its runs, which are numbered from 1."""

    EXPLORING = 0
    REFITS = 100
    INTEGRATION = 101
    NEW_PEOPLE = 102
    PREDICTIVE = 103
    PRIOR = 104
    ARVIZ = 105
    INFLUENCE = 110


def child_seed(seed: int, *path: int) -> int:
    """An independent seed for one part of a job."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0] >> 1)
